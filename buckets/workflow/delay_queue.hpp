#pragma once

#include "buckets/store/object.hpp"
#include "core/clock.hpp"
#include "core/plan.hpp"

#include <map>
#include <optional>
#include <utility>

namespace sakia::impl {

/// A request's objects that have not reached their bucket. Those of one time keep their order.
class DelayQueue {
 public:
  struct Item {
    BucketIndex bucket = 0;
    ObjectPtr object;
  };

  void push(Time due, Item item) {
    ++counts_[item.bucket];
    items_.emplace(due, std::move(item));
  }

  std::optional<Item> pop(Time now) {
    if (next_timer() > now) return std::nullopt;
    Item item = std::move(items_.extract(items_.begin()).mapped());
    if (--counts_[item.bucket] == 0) counts_.erase(item.bucket);
    return item;
  }

  [[nodiscard]] Time next_timer() const { return items_.empty() ? never : items_.begin()->first; }
  [[nodiscard]] const std::multimap<Time, Item>& items() const { return items_; }
  /// By bucket. No count is 0.
  [[nodiscard]] const std::map<BucketIndex, std::size_t>& counts() const { return counts_; }

 private:
  std::multimap<Time, Item> items_;
  std::map<BucketIndex, std::size_t> counts_;
};

}  // namespace sakia::impl
