#pragma once

#include "core/fd.hpp"

#include <filesystem>

namespace sakia::impl {

/// A private folder that starts empty and goes with this object. It takes over one that a killed
/// process has left.
class DraftFolder {
 public:
  /// Throws if a live process has it.
  explicit DraftFolder(std::filesystem::path path);
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_;
  Fd lock_;
};

}  // namespace sakia::impl
