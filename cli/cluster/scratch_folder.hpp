#pragma once

#include "core/fd.hpp"

#include <filesystem>

namespace sakia::impl {

/// A private folder that starts empty and goes with this object. It takes over one that a killed
/// process has left.
class ScratchFolder {
 public:
  /// Throws if a live process has it.
  explicit ScratchFolder(std::filesystem::path path);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_;
  Fd lock_;
};

}  // namespace sakia::impl
