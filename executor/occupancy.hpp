#pragma once

#include "core/plan.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

namespace sakia::impl {

/// A function's `concurrency`, or its default. It `is_async` if it runs on an event loop.
constexpr std::uint32_t concurrency_of(std::optional<std::uint32_t> setting, bool is_async) {
  constexpr std::uint32_t on_a_loop = 1000;
  return setting.value_or(is_async ? on_a_loop : 1);
}

/// Counts the suspended attempts of one executor, and says what may begin beside them. The executor
/// and the scheduler each keep one. A `limit` is the function's `concurrency`.
class Occupancy {
 public:
  void add(FunctionIndex function, std::uint32_t limit) {
    if (++counts_[function] == limit) ++full_;
    ++size_;
    is_exclusive_ = limit == 1;
  }
  void remove(FunctionIndex function, std::uint32_t limit) {
    const auto count = counts_.find(function);
    if (count->second-- == limit) --full_;
    if (count->second == 0) counts_.erase(count);
    --size_;
    is_exclusive_ = false;
  }

  /// How many more attempts of that function may begin. With a limit of 1, it runs alone.
  [[nodiscard]] std::uint32_t room_for(FunctionIndex function, std::uint32_t limit) const {
    if (counts_.empty()) return limit;
    if (is_exclusive_ || limit == 1) return 0;
    const auto count = counts_.find(function);
    return limit - (count == counts_.end() ? 0 : count->second);
  }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Whether some function has reached its limit.
  [[nodiscard]] bool is_full() const { return full_ > 0; }

 private:
  std::map<FunctionIndex, std::uint32_t> counts_;
  std::size_t size_ = 0;
  std::size_t full_ = 0;
  bool is_exclusive_ = false;
};

}  // namespace sakia::impl
