#pragma once

#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"

#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// Shared memory of `limits::record_size`. With a `folder`, it is a file with no name there. Throws
/// `Error`.
Fd make_scratch_file(const std::string& folder);

/// An attempt's room for messages, up to `limits::record_size`. What `from` has given stays valid
/// until `clear`.
class Scratch {
 public:
  /// On the heap, which is cheap enough for thousands of attempts at once.
  Scratch() = default;
  /// Mapped twice, so that functions see the small inputs that travel in a message through
  /// read-only pages, like all others. `folder` is as for `make_scratch_file`. Throws `Error`.
  explicit Scratch(const std::string& folder);

  [[nodiscard]] std::size_t size() const { return size_; }
  /// Until the next `extend`.
  [[nodiscard]] char* data() const { return data_; }
  /// Through the read-only mapping, if there is one.
  [[nodiscard]] std::string_view from(std::size_t offset) const {
    return {shown_ + offset, size_ - offset};
  }

  /// Adds bytes for the caller to fill in. Throws `Error` past the limit.
  char* extend(std::size_t size) {
    if (size > capacity_ - size_) grow(size);
    size_ += size;
    return data() + size_ - size;
  }

  void append(const char* bytes, std::size_t size) {
    if (size > 0) std::memcpy(extend(size), bytes, size);
  }

  void clear() {
    if (size_ > kept_size_) shrink();
    size_ = 0;
  }

 private:
  void grow(std::size_t by);
  void shrink();

  char* data_ = nullptr;
  const char* shown_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::size_t kept_size_ = std::size_t{4} << 10;

  Fd memory_;
  std::optional<Mapping> writable_;
  std::optional<Mapping> read_only_;
  std::vector<std::unique_ptr<char[]>> blocks_;  ///< Each is a larger copy of the one before it.
};

}  // namespace sakia::impl
