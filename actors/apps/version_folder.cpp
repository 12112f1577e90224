#include "actors/apps/version_folder.hpp"

#include <sakia/error.hpp>
#include "actors/apps/limits.hpp"
#include "actors/apps/sha256.hpp"
#include "core/backup_format.hpp"
#include "core/fd.hpp"
#include "core/manifest.hpp"
#include "core/text.hpp"
#include "executor/build/compiler.hpp"
#include "executor/build/workflow_import.hpp"
#include "executor/sandbox.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* versions_folder = "versions";

void check_path(std::string_view path) {
  const auto refuse = [&](const std::string& reason) {
    throw UsageError{"cannot take the file " + quote(path) + ": " + reason};
  };
  if (path.size() > limits::path_size) {
    refuse("a path may have " + std::to_string(limits::path_size) + " bytes");
  }
  if (path.find('\0') != std::string_view::npos) refuse("its path has a NUL byte");
  for (std::size_t at = 0; at <= path.size();) {
    const std::string_view part = path.substr(at, path.find('/', at) - at);
    if (part.empty() || part == "." || part == "..") {
      refuse(R"(its key must be a path within the app, such as "lib/a.py", with no "." or "..")");
    }
    if (part.size() > NAME_MAX) refuse("a name may have " + std::to_string(NAME_MAX) + " bytes");
    at += part.size() + 1;
  }
}

bool looks_like_program(const StoredObject& file) {
  const std::string_view bytes = file.payload().bytes();
  return bytes.starts_with("#!") || bytes.starts_with("\177ELF");
}

void sync(const fs::path& path) {
  const std::string failure = "cannot store " + path.string();
  const Fd file = checked_fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC), failure.c_str());
  if (::fsync(file.get()) != 0) throw_errno(failure);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return path.lexically_normal().native().starts_with((folder / "").native());
}

void check_inside(const std::vector<fs::path>& sources, const Origin& origin,
                  const fs::path& folder) {
  for (const fs::path& source : sources) {
    if (lies_in(source, folder)) continue;
    throw UsageError{origin.at("source") + "the source " + printable(source.native()) +
                     " is outside the app's folder, and only that is deployed"};
  }
}

void open_to_all(const fs::path& folder) {
  const auto open = [](const fs::path& path) {
    const bool may_run =
        (fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none;
    fs::permissions(path, static_cast<fs::perms>(may_run ? 0755 : 0644));
  };
  open(folder);
  for (const auto& entry : fs::recursive_directory_iterator{folder}) open(entry.path());
}

/// The cache may drop a library that a long-running server has yet to load again.
void copy_compiled_code(AppSpec& spec, const fs::path& into) {
  fs::create_directories(into);
  std::map<fs::path, fs::path> copies;
  for (FunctionSpec& function : spec.functions) {
    for (fs::path& library : function.libraries) {
      if (lies_in(library, spec.folder)) continue;
      const auto [copy, is_new] =
          copies.try_emplace(library, into / (std::to_string(copies.size()) + ".so"));
      if (is_new) fs::copy_file(library, copy->second, fs::copy_options::overwrite_existing);
      library = copy->second;
    }
  }
}

}  // namespace

std::string check_upload(std::vector<ObjectPtr>& files) {
  std::ranges::sort(
      files, {}, [](const ObjectPtr& file) -> auto& { return file->ref().key; });
  std::set<std::string_view> paths;
  Sha256 hash;
  for (const ObjectPtr& file : files) {
    const std::string_view path = file->ref().key;
    check_path(path);
    if (!paths.insert(path).second) throw UsageError{"the file " + quote(path) + " comes twice"};
    for (auto end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
      if (!paths.contains(path.substr(0, end))) continue;
      throw UsageError{quote(path.substr(0, end)) + " cannot be both a file and a folder"};
    }
    // No path has a NUL. A mode that the bytes imply does not change the version's name.
    if (file->ref().group == executable_group && !looks_like_program(*file)) hash.append({"\0", 1});
    hash.add_field(path);
    hash.add_field(file->payload().bytes());
  }
  if (!paths.contains("sakia.toml")) {
    throw UsageError{R"(the upload has no "sakia.toml"; each file's key is its path in the app)"};
  }
  return hash.finish();
}

VersionFolder::VersionFolder(const fs::path& data_folder, std::uint64_t number)
    : path_{data_folder / versions_folder / std::to_string(number)} {}

void VersionFolder::keep_only(const fs::path& data_folder, const std::set<std::uint64_t>& numbers) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator{data_folder / versions_folder, ignored}) {
    const std::string name = entry.path().filename();
    const std::uint64_t number = std::strtoull(name.c_str(), nullptr, 10);
    if (std::to_string(number) != name || numbers.contains(number)) continue;
    VersionFolder{data_folder, number}.remove();
  }
}

void VersionFolder::write(std::span<const ObjectPtr> files) const {
  const fs::path root = path_ / "files";
  remove();
  for (const ObjectPtr& file : files) {
    const fs::path path = root / file->ref().key;
    fs::create_directories(path.parent_path());
    const bool is_program = file->ref().group == executable_group || looks_like_program(*file);
    const Fd made = checked_fd(
        ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_program ? 0700 : 0600),
        ("cannot store " + path.string()).c_str());
    file->payload().write_to(made.get());
  }
  for (const auto& entry : fs::recursive_directory_iterator{path_}) sync(entry.path());
  for (const fs::path& folder : {path_, path_.parent_path(), path_.parent_path().parent_path()}) {
    sync(folder);
  }
}

std::shared_ptr<const Plan> VersionFolder::build(const std::string& name,
                                                 const TriggerResolver& resolver,
                                                 const Sandbox* sandbox) const {
  const fs::path work = path_ / "work";
  std::error_code ignored;  // Copying says what matters.
  fs::remove_all(work, ignored);
  fs::copy(path_ / "files", work,
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);

  AppSpec spec = read_manifest(work);
  spec.name = name;
  check_inside(spec.sources, spec.origin, spec.folder);
  if (sandbox != nullptr) sandbox->settle(spec);
  // A sandbox's user may be another, and gets past this folder only by its own mounts.
  fs::permissions(path_, fs::perms::owner_all);
  open_to_all(work);
  const auto runner_for = [sandbox](const AppSpec& app) -> CommandRunner {
    if (sandbox == nullptr) return run_command;
    return [sandbox, &app](const Subprocess& command) { return sandbox->run(app, command); };
  };
  import_workflow(spec, runner_for(spec));
  if (sandbox != nullptr) sandbox->settle(spec);  // The workflow may have added sources and sinks.
  for (const FunctionSpec& function : spec.functions) {
    check_inside(function.sources, function.origin, spec.folder);
  }
  return build_plan(std::move(spec), resolver, [&](AppSpec& checked) {
    compile_sources_by(checked, runner_for(checked));
    copy_compiled_code(checked, path_ / "code");
    open_to_all(path_ / "code");
  });
}

std::string VersionFolder::for_author(std::string text) const {
  const std::string prefix = path_ / "work" / "";
  for (auto at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at)) {
    text.erase(at, prefix.size());
  }
  return text;
}

void VersionFolder::remove() const {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace sakia::impl
