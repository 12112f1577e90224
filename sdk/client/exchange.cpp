#include "sdk/client/exchange.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <memory>

namespace sakia::impl::remote {
namespace {

std::string escaped(std::string_view text) {
  if (text.empty()) return "";
  if (text == "." || text == "..") return text == "." ? "%2E" : "%2E%2E";
  const std::unique_ptr<char, void (*)(void*)> result{
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free};
  if (!result) throw UsageError{"a name or a parameter is too long for a URL"};
  return result.get();
}

}  // namespace

Target::Target(std::initializer_list<std::string_view> segments) : text_{"/v1"} {
  for (const std::string_view segment : segments) text_ += "/" + escaped(segment);
}

Target& Target::with(std::string_view name, std::string_view value) {
  if (!value.empty()) add(name, value);
  return *this;
}

Target& Target::with(std::string_view name, std::optional<Duration> value) {
  if (!value) return *this;
  const Duration valid = std::clamp(*value, Duration{1}, limits::duration);
  add(name, std::to_string(std::chrono::ceil<std::chrono::microseconds>(valid).count()) + "us");
  return *this;
}

Target& Target::with_param(std::string_view name, std::string_view value) {
  add("param." + std::string{name}, value);
  return *this;
}

void Target::add(std::string_view name, std::string_view value) {
  text_ += text_.find('?') == std::string::npos ? '?' : '&';
  text_ += escaped(name) + "=" + escaped(value);
}

Json Response::checked() const {
  if (status / 100 == 2) return json;
  constexpr std::array wrong_calls{400L, 404L, 413L, 414L, 415L, 422L, 431L};
  const std::string detail = json["detail"].text();
  if (std::ranges::count(wrong_calls, status) > 0) throw UsageError{detail};
  throw Error{detail};
}

}  // namespace sakia::impl::remote
