#pragma once

#include "core/clock.hpp"
#include "core/ids.hpp"

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

namespace sakia::impl {

/// How many executors an app has, and which idle one works next. `size` of them work at once.
/// Further ones stand in for those that run a lost attempt or a rival, so neither delays a request.
class ExecutorPool {
 public:
  explicit ExecutorPool(std::size_t size) : size_{size} {}

  [[nodiscard]] std::size_t size() const { return size_; }

  /// The executors to start now, given how many more tasks could run.
  std::vector<ExecutorId> grow(std::size_t wanted, Time now);
  [[nodiscard]] Time next_timer() const { return next_start_; }

  /// It is idle, for the first time or again. Returns an executor to kill, if too many are idle.
  std::optional<ExecutorId> put(ExecutorId executor);
  /// The idle executor that worked last, whose caches are warm and which may still be spinning.
  std::optional<ExecutorId> take();

  /// It is gone. Returns true if executors keep failing to start, and the app has none.
  bool remove(ExecutorId executor, Time now);

 private:
  [[nodiscard]] bool has_given_up(Time now) const;

  std::size_t size_;
  std::uint32_t last_id_ = 0;
  std::size_t count_ = 0;  ///< From their start until they are gone.
  std::set<ExecutorId> starting_;
  std::vector<ExecutorId> idle_;  ///< The warmest last.
  Time failing_since_ = never;    ///< The first failed start since one succeeded.
  Time next_start_ = never;       ///< Set while it waits after a failed start.
};

}  // namespace sakia::impl
