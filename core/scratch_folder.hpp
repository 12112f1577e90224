#pragma once

#include "core/fd.hpp"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace sakia::impl {

/// A new temporary folder for this user alone, which is removed with all that is in it.
class ScratchFolder {
 public:
  /// Its name starts with `name`. Throws `Error`.
  explicit ScratchFolder(const std::string& name)
      : path_{std::filesystem::temp_directory_path() / (name + "-XXXXXX")} {
    if (mkdtemp(path_.data()) == nullptr) throw_errno("cannot make the folder " + path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::filesystem::path path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace sakia::impl
