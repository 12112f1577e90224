#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <string_view>

namespace sakia::impl::remote {

/// Bytes that are too many for memory, in a file with no name in `$TMPDIR`. Not thread-safe.
class Spool {
 public:
  /// The first call makes the file. Throws `Error`.
  void append(std::string_view bytes);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] int fd() const { return file_.get(); }
  Fd release() && { return std::move(file_); }

 private:
  Fd file_;
  std::uint64_t size_ = 0;
};

}  // namespace sakia::impl::remote
