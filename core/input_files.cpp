#include "core/input_files.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <map>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_files_in_folder = 1'000'000;

/// `above` has the folders that lead here, and this one.
void add_input_files(std::vector<fs::path> above, const std::string& prefix,
                     std::vector<InputFile>& files) {
  for (const fs::directory_entry& entry : fs::directory_iterator{above.back()}) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    const auto refuse = [&](const std::string& cause) {
      throw UsageError{"cannot read " + quote(entry.path().native()) + ": " + cause};
    };
    if (entry.is_regular_file()) {
      files.push_back({entry.path(), prefix + name});
      if (files.size() > most_files_in_folder) refuse("a folder may hold 1,000,000 inputs");
    } else if (!entry.is_directory()) {
      refuse("it is a broken link, or neither a file nor a folder; move it out of the folder");
    } else if (std::ranges::any_of(above, [&](auto& one) { return fs::equivalent(one, entry); })) {
      refuse("it links to a folder that it lies in; remove the link");
    } else {
      above.push_back(entry.path());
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
    throw UsageError{"cannot read " + quote(error.path1().native()) + ": " +
                     error.code().message()};
  }
  if (files.empty()) {
    throw UsageError{"the folder " + quote(path.native()) + " has no files, or only hidden ones"};
  }
  std::ranges::sort(files, {}, &InputFile::key);
  return files;
}

/// Gives one more folder to each key that different paths share. Returns whether there was one.
bool lengthen_shared_keys(std::vector<std::vector<InputFile>>& inputs) {
  std::map<std::string, std::vector<InputFile*>> by_key;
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
  while (lengthen_shared_keys(inputs)) continue;
  return inputs;
}

}  // namespace sakia::impl
