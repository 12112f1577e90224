#include "server/api/static_files.hpp"

#include "core/file.hpp"
#include "core/text.hpp"
#include "server/api/json.hpp"

namespace sakia::impl {
namespace {

constexpr std::string_view content_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

}  // namespace

StaticFiles::StaticFiles(const std::filesystem::path& folder) {
  const std::map<std::string, std::string_view> types{{".html", "text/html; charset=utf-8"},
                                                      {".css", "text/css; charset=utf-8"},
                                                      {".js", "text/javascript; charset=utf-8"},
                                                      {".svg", "image/svg+xml"}};
  files_["openapi.json"] = {"application/json", read_file(folder / "openapi.json")};
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator{folder / "dashboard", absent}) {
    const auto type = types.find(entry.path().extension());
    if (type == types.end()) continue;
    files_["dashboard" / entry.path().filename()] = {type->second, read_file(entry.path())};
  }
}

HttpResponse StaticFiles::response(const std::string& name) const {
  const auto file = files_.find(name);
  if (file == files_.end()) return problem(404, "there is no file " + quote(name));
  HttpResponse response = typed_response(200, file->second.type, file->second.bytes);
  response.add_field("Content-Security-Policy", content_policy);
  response.add_field("Referrer-Policy", "no-referrer");
  response.add_field("Cache-Control", "no-cache");
  return response;
}

}  // namespace sakia::impl
