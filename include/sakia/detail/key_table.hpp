#pragma once

#include <sakia/detail/key_head.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail {

/// Numbers distinct keys from 0, as they first appear, and keeps a copy of each. Unlike
/// `std::unordered_map` it allocates nothing for a key, and finds a short one in one cache line.
/// For up to 2^27 keys.
class KeyTable {
 public:
  /// The key's number, which for a new key is the former `size()`.
  std::size_t number_of(std::string_view key) {
    const std::uint64_t head = head_of(key);
    const std::uint32_t tag = tag_of(key, head);
    std::size_t at = wrap(tag);
    for (; slots_[at].number != vacant; at = wrap(at + 1)) {
      const Slot& slot = slots_[at];
      if (slot.head != head || slot.tag != tag) continue;
      if (key.size() <= head_size || (*this)[slot.number] == key) return slot.number;
    }
    slots_[at] = {head, tag, static_cast<std::uint32_t>(size())};
    bytes_.append(key);
    borders_.push_back(bytes_.size());
    if (2 * size() > slots_.size()) grow();
    return size() - 1;
  }

  /// Valid until a key is added.
  std::string_view operator[](std::size_t number) const {
    return {bytes_.data() + borders_[number], borders_[number + 1] - borders_[number]};
  }

  [[nodiscard]] std::size_t size() const { return borders_.size() - 1; }

  /// Roughly, in bytes.
  [[nodiscard]] std::size_t memory() const {
    return bytes_.size() + borders_.size() * sizeof(std::size_t) + slots_.size() * sizeof(Slot);
  }

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  struct Slot {
    std::uint64_t head = 0;
    std::uint32_t tag = 0;
    std::uint32_t number = vacant;
  };

  /// 28 bits of hash, under the size, so that head and tag tell a short key from all others.
  static std::uint32_t tag_of(std::string_view key, std::uint64_t head) {
    constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
    std::uint64_t hash = key.size() <= head_size ? head : std::hash<std::string_view>{}(key);
    hash = (hash ^ hash >> 32) * odd;
    hash = (hash ^ hash >> 32) * odd;
    return static_cast<std::uint32_t>(std::min(key.size(), head_size + 1) << 28 | hash >> 36);
  }

  [[nodiscard]] std::size_t wrap(std::size_t at) const { return at & (slots_.size() - 1); }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number == vacant) continue;
      std::size_t at = wrap(slot.tag);
      while (slots_[at].number != vacant) at = wrap(at + 1);
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);  ///< A power of two, at most half full.
  std::string bytes_;
  std::vector<std::size_t> borders_{0};  ///< Of the keys in `bytes_`.
};

}  // namespace sakia::detail
