// Which files a call's paths stand for, and their keys. sdk/python/sakia/_input_files.py has the
// same rules.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

struct InputFile {
  std::string path;  ///< Not a `path`, which allocates for each of its parts.
  std::string key;
};

/// For each path: that file, keyed by its name; or the files in that folder and below it that are
/// not hidden, keyed and ordered by their paths there. Where different paths would share a key,
/// theirs get as many of the folders above as tell them apart. Throws `UsageError`.
std::vector<std::vector<InputFile>> find_input_files(std::span<const std::filesystem::path> paths);

}  // namespace sakia::impl
