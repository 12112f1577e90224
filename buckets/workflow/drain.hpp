#pragma once

#include "buckets/work.hpp"

#include <algorithm>
#include <map>
#include <memory>

namespace sakia::impl {

/// The callers that wait for an engine to have no request left and no open batch or window.
class Drain {
 public:
  void add(const event::Drain& drain, Time now) {
    ++callers_;
    if (drain.timeout) deadline_ = std::min(deadline_, later(now, *drain.timeout));
  }
  void add(event::Flush& flush, Time now) {
    flushes_.emplace(later(now, flush.timeout), std::move(flush.answer));
  }

  /// Gives up on the flushes that have timed out. Returns whether anybody still waits.
  bool is_awaited(Time now) {
    flushes_.erase(flushes_.begin(), flushes_.upper_bound(now));
    return callers_ > 0 || !flushes_.empty();
  }
  /// What is left must then end as timed out.
  [[nodiscard]] bool is_overdue(Time now) const { return deadline_ <= now; }
  [[nodiscard]] Time next_timer() const {
    return std::min(deadline_, flushes_.empty() ? never : flushes_.begin()->first);
  }

  /// The answer to all its callers.
  news::Drained finish() {
    news::Drained drained{callers_};
    for (auto& [deadline, answer] : flushes_)
      *drained.answers.emplace_back(std::move(answer)) = true;
    return drained;
  }

  bool has_closed_trigger = false;
  /// The firings of a drain share one limit on invocations, so that a cycle of triggers ends.
  std::shared_ptr<std::uint64_t> invocation_count = std::make_shared<std::uint64_t>(0);

 private:
  std::size_t callers_ = 0;
  Time deadline_ = never;
  std::multimap<Time, std::shared_ptr<bool>> flushes_;  ///< By deadline.
};

}  // namespace sakia::impl
