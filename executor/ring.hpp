// A byte stream in shared memory, from one process to another, with no lock.
#pragma once

#include <sakia/error.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace sakia::impl {

inline constexpr std::size_t cache_line = 64;

/// The other process broke the rules of the channel, as a stray write by user code may.
class ProtocolError : public Error {
 public:
  using Error::Error;
};

/// Counts of all bytes so far. Each side keeps its own count privately and checks the other's.
struct RingCounts {
  alignas(cache_line) std::atomic<std::uint64_t> written;
  alignas(cache_line) std::atomic<std::uint64_t> read;
};

template <std::size_t Size>
struct Ring {
  static_assert((Size & (Size - 1)) == 0);

  RingCounts counts;
  std::array<char, Size> bytes;
};

class RingWriter {
 public:
  template <std::size_t Size>
  explicit RingWriter(Ring<Size>& ring) : counts_{ring.counts}, bytes_{ring.bytes} {}

  /// Writes as much as fits, and returns how much.
  std::size_t write(std::string_view data) {
    if (room() < data.size()) refresh();
    const std::size_t size = std::min(data.size(), room());
    const std::size_t at = written_ & (bytes_.size() - 1);
    const std::size_t first = std::min(size, bytes_.size() - at);
    std::memcpy(bytes_.data() + at, data.data(), first);
    std::memcpy(bytes_.data(), data.data() + first, size - first);
    written_ += size;
    counts_.written.store(written_, std::memory_order_release);
    return size;
  }

  bool has_room() {
    refresh();
    return room() > 0;
  }

  bool half_full() {
    if (room() <= bytes_.size() / 2) refresh();
    return room() <= bytes_.size() / 2;
  }

 private:
  [[nodiscard]] std::size_t room() const { return bytes_.size() - (written_ - read_); }

  void refresh() {
    const std::uint64_t read = counts_.read.load(std::memory_order_acquire);
    if (written_ - read > bytes_.size()) throw ProtocolError{"a ring's count is out of range"};
    read_ = read;
  }

  RingCounts& counts_;
  std::span<char> bytes_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
};

class RingReader {
 public:
  template <std::size_t Size>
  explicit RingReader(Ring<Size>& ring) : counts_{ring.counts}, bytes_{ring.bytes} {}

  [[nodiscard]] bool has_data() const {
    return written_ != read_ || counts_.written.load(std::memory_order_acquire) != read_;
  }

  /// How much `read` would give now.
  std::size_t available() {
    const std::uint64_t written = counts_.written.load(std::memory_order_acquire);
    if (written - read_ > bytes_.size()) throw ProtocolError{"a ring's count is out of range"};
    written_ = written;
    return written_ - read_;
  }

  /// Reads as much as is there, and returns how much.
  std::size_t read(std::span<char> into) {
    if (written_ - read_ < into.size()) available();
    const std::size_t size = std::min(into.size(), written_ - read_);
    const std::size_t at = read_ & (bytes_.size() - 1);
    const std::size_t first = std::min(size, bytes_.size() - at);
    std::memcpy(into.data(), bytes_.data() + at, first);
    std::memcpy(into.data() + first, bytes_.data(), size - first);
    read_ += size;
    counts_.read.store(read_, std::memory_order_release);
    return size;
  }

 private:
  RingCounts& counts_;
  std::span<const char> bytes_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
};

}  // namespace sakia::impl
