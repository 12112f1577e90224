#pragma once

#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Shared memory of `limits::record_size`. With a `folder`, it is a file with no name there. Throws
/// `Error`.
Fd make_scratch_file(const std::string& folder);

/// An executor's room for messages, up to `limits::record_size`. It is mapped twice, so that
/// functions see the small inputs that travel in a message through read-only pages, like all
/// others.
class Scratch {
 public:
  /// `folder` is as for `make_scratch_file`. Throws `Error`.
  explicit Scratch(const std::string& folder);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] char* data() const { return writable_.data(); }
  /// Through the read-only mapping.
  [[nodiscard]] std::string_view from(std::size_t offset) const {
    return {read_only_.data() + offset, size_ - offset};
  }

  /// Adds bytes for the caller to fill in. Throws `Error` past the limit.
  char* extend(std::size_t size) {
    if (size > writable_.size() - size_) throw_full();
    size_ += size;
    return data() + size_ - size;
  }

  void append(const char* bytes, std::size_t size) {
    if (size > 0) std::memcpy(extend(size), bytes, size);
  }

  void clear() {
    if (size_ > kept_size) punch_hole(memory_.get(), kept_size, size_);
    size_ = 0;
  }

 private:
  static constexpr std::size_t kept_size = std::size_t{1} << 20;

  [[noreturn]] static void throw_full();

  Fd memory_;
  Mapping writable_;
  Mapping read_only_;
  std::size_t size_ = 0;
};

}  // namespace sakia::impl
