#pragma once

#include <sakia/error.hpp>

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <string>

namespace sakia::impl {

/// What was read of a user's file may be a blend of its old and new bytes.
struct FileChanged : Error {
  using Error::Error;
};

/// A user's file as it was at one moment, to tell afterwards whether it has been written to.
/// sdk/python/sakia/_upload.py has the same rule. Immutable.
class InputStamp {
 public:
  /// `name` is for messages. Throws `UsageError`.
  InputStamp(int fd, std::string name);

  /// 0 unless it is a regular file.
  [[nodiscard]] std::uint64_t size() const { return S_ISREG(then_.st_mode) ? then_.st_size : 0; }

  /// Throws `FileChanged` unless `fd` is that file, with those bytes.
  void check(int fd) const;
  /// Some bytes of the file, as they were. Throws `FileChanged` or `UsageError`.
  [[nodiscard]] std::string read(int fd, std::uint64_t offset, std::uint64_t size) const;

 private:
  [[nodiscard]] bool has_changed(int fd) const;
  [[noreturn]] void refuse() const;

  std::string name_;
  std::filesystem::path path_;
  struct stat then_ {};
};

}  // namespace sakia::impl
