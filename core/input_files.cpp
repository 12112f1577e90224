#include "core/input_files.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/text.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <unordered_map>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_files_in_folder = 1'000'000;

[[noreturn]] void refuse_input(const std::string& path, const std::string& cause) {
  throw UsageError{"cannot read " + quote(path) + ": " + cause};
}

/// Follows a link. Most entries need no system call.
fs::file_type type_of_entry(const dirent& entry, const std::string& path) {
  if (entry.d_type == DT_REG) return fs::file_type::regular;
  return entry.d_type == DT_DIR ? fs::file_type::directory : fs::status(path).type();
}

/// `above` has the folders that lead here, and this one.
void add_input_files(std::vector<fs::path> above, const std::string& prefix,
                     std::vector<InputFile>& files) {
  const std::string folder = above.back() / "";
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> listing{::opendir(folder.c_str())};
  if (!listing) throw_unreadable(above.back().native());
  for (;;) {
    errno = 0;
    const dirent* entry = ::readdir(listing.get());  // NOLINT(*-mt-unsafe): the stream is its own
    if (entry == nullptr && errno != 0) throw_unreadable(above.back().native());
    if (entry == nullptr) return;
    const char* name = entry->d_name;
    if (name[0] == '.') continue;
    std::string path = folder + name;
    const fs::file_type type = type_of_entry(*entry, path);
    if (type == fs::file_type::regular) {
      if (files.size() == most_files_in_folder) {
        refuse_input(path, "a folder may hold 1,000,000 inputs");
      }
      files.push_back({std::move(path), prefix + name});
    } else if (type != fs::file_type::directory) {
      refuse_input(
          path, "it is a broken link, or neither a file nor a folder; move it out of the folder");
    } else if (std::ranges::any_of(above, [&](auto& one) { return fs::equivalent(one, path); })) {
      refuse_input(path, "it links to a folder that it lies in; remove the link");
    } else {
      above.emplace_back(path);
      add_input_files(above, prefix + name + "/", files);
      above.pop_back();
    }
  }
}

std::vector<InputFile> files_of_input(const fs::path& path) {
  if (std::error_code absent; !fs::is_directory(path, absent)) return {{path, path.filename()}};
  std::vector<InputFile> files;
  try {
    add_input_files({path}, "", files);
  } catch (const fs::filesystem_error& error) {
    refuse_input(error.path1(), error.code().message());
  }
  if (files.empty()) {
    throw UsageError{"the folder " + quote(path.native()) + " has no files, or only hidden ones"};
  }
  std::ranges::sort(files, {}, &InputFile::key);
  return files;
}

/// Gives one more folder to each key that different paths share. Returns whether there was one.
bool lengthen_shared_keys(std::vector<std::vector<InputFile>>& inputs) {
  std::unordered_map<std::string, std::vector<InputFile*>> by_key;
  for (auto& files : inputs) {
    for (InputFile& file : files) by_key[file.key].push_back(&file);
  }
  const auto whole = [](const InputFile* file) -> std::string {
    return fs::absolute(file->path).lexically_normal();
  };
  bool has_lengthened = false;
  for (const auto& [key, files] : by_key) {
    if (files.size() == 1 || key.empty()) continue;
    const std::string first = whole(files.front());
    if (std::ranges::all_of(files, [&](auto* file) { return whole(file) == first; })) continue;
    for (InputFile* file : files) {
      const std::string path = whole(file);
      if (path.size() <= key.size() + 1) continue;
      file->key = path.substr(path.rfind('/', path.size() - key.size() - 2) + 1);
      has_lengthened = true;
    }
  }
  return has_lengthened;
}

}  // namespace

std::vector<std::vector<InputFile>> find_input_files(std::span<const fs::path> paths) {
  std::vector<std::vector<InputFile>> inputs;
  for (const fs::path& path : paths) inputs.push_back(files_of_input(path));
  while (inputs.size() > 1 && lengthen_shared_keys(inputs)) continue;
  return inputs;
}

}  // namespace sakia::impl
