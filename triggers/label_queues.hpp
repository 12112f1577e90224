#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The names by which objects and expectations meet. One that does not count is empty.
struct Label {
  std::string_view group;
  std::string_view key;

  friend bool operator==(const Label&, const Label&) = default;
};

/// Names an item of a `LabelQueues` until that is erased.
using QueuePlace = std::uint32_t;

/// A queue of items for each label, with every call in constant time. It is a flat hash table,
/// since with a million labels each step through a tree or a chain is a cache miss.
template <class Item>
class LabelQueues {
 public:
  /// Keeps the views in `label` until the item is erased.
  QueuePlace push(const Label& label, Item item) {
    if (2 * (labels_ + 1) > slots_.size()) grow();
    const QueuePlace place = vacant_place();
    const std::uint32_t hash = hash_of(label);
    entries_[place] = {label, std::move(item), hash, place, place};
    Slot& slot = slots_[find(label, hash)];
    if (slot.oldest == none) {
      slot = {hash, place};
      ++labels_;
    } else {
      link(entries_[slot.oldest].before, place);
      link(place, slot.oldest);
    }
    return place;
  }

  [[nodiscard]] std::optional<QueuePlace> oldest(const Label& label) const {
    if (labels_ == 0) return std::nullopt;
    const QueuePlace place = slots_[find(label, hash_of(label))].oldest;
    return place == none ? std::nullopt : std::optional{place};
  }

  const Item& operator[](QueuePlace place) const { return entries_[place].item; }

  /// From anywhere in its queue.
  void erase(QueuePlace place) {
    Entry& entry = entries_[place];
    const std::size_t at = find(entry.label, entry.hash);
    if (entry.after == place) {
      vacate(at);
    } else {
      if (slots_[at].oldest == place) slots_[at].oldest = entry.after;
      link(entry.before, entry.after);
    }
    entry.after = std::exchange(first_vacant_, place);
  }

 private:
  static constexpr QueuePlace none = UINT32_MAX;

  /// Those of one label form a ring. The vacant ones form a list, through `after`.
  struct Entry {
    Label label;
    Item item{};
    std::uint32_t hash = 0;
    QueuePlace before = none;
    QueuePlace after = none;
  };

  struct Slot {
    std::uint32_t hash = 0;
    QueuePlace oldest = none;
  };

  static std::uint32_t hash_of(const Label& label) {
    constexpr std::hash<std::string_view> hash;
    return static_cast<std::uint32_t>(31 * hash(label.group) + hash(label.key));
  }

  [[nodiscard]] std::size_t wrap(std::size_t at) const { return at & (slots_.size() - 1); }

  /// The label's slot, or the empty one where it belongs.
  [[nodiscard]] std::size_t find(const Label& label, std::uint32_t hash) const {
    std::size_t at = wrap(hash);
    for (; slots_[at].oldest != none; at = wrap(at + 1)) {
      if (slots_[at].hash == hash && entries_[slots_[at].oldest].label == label) break;
    }
    return at;
  }

  /// Moves later slots back, so that no gap stands between one and its hash's place.
  void vacate(std::size_t gap) {
    for (std::size_t at = wrap(gap + 1); slots_[at].oldest != none; at = wrap(at + 1)) {
      if (wrap(at - slots_[at].hash) >= wrap(at - gap)) slots_[std::exchange(gap, at)] = slots_[at];
    }
    slots_[gap] = {};
    --labels_;
  }

  void grow() {
    const std::size_t size = std::max<std::size_t>(8, 2 * slots_.size());
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.oldest == none) continue;
      std::size_t at = wrap(slot.hash);
      while (slots_[at].oldest != none) at = wrap(at + 1);
      slots_[at] = slot;
    }
  }

  QueuePlace vacant_place() {
    if (first_vacant_ != none) return std::exchange(first_vacant_, entries_[first_vacant_].after);
    entries_.emplace_back();
    return static_cast<QueuePlace>(entries_.size() - 1);
  }

  void link(QueuePlace before, QueuePlace after) {
    entries_[before].after = after;
    entries_[after].before = before;
  }

  std::vector<Slot> slots_;  ///< A power of two, at most half full.
  std::size_t labels_ = 0;
  std::vector<Entry> entries_;
  QueuePlace first_vacant_ = none;
};

}  // namespace sakia::impl
