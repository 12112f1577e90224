#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail {

/// Numbers distinct keys from 0, as they first appear, and keeps a copy of each. It is several
/// times as fast as `std::unordered_map`, since it allocates nothing for a key. Holds up to 2^31.
class KeyTable {
 public:
  /// The key's number, which for a new key is the former `size()`.
  std::size_t number_of(std::string_view key) {
    const auto hash = static_cast<std::uint32_t>(std::hash<std::string_view>{}(key));
    std::size_t at = home_of(hash);
    for (; slots_[at].number != vacant; at = home_of(at + 1)) {
      if (slots_[at].hash == hash && (*this)[slots_[at].number] == key) return slots_[at].number;
    }
    slots_[at] = {hash, static_cast<std::uint32_t>(size())};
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
    std::uint32_t hash = 0;
    std::uint32_t number = vacant;
  };

  [[nodiscard]] std::size_t home_of(std::size_t hash) const { return hash & (slots_.size() - 1); }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number == vacant) continue;
      std::size_t at = home_of(slot.hash);
      while (slots_[at].number != vacant) at = home_of(at + 1);
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);  ///< A power of two, at most half full.
  std::string bytes_;
  std::vector<std::size_t> borders_{0};  ///< Of the keys in `bytes_`.
};

}  // namespace sakia::detail
