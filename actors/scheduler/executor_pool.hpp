#pragma once

#include "core/clock.hpp"
#include "core/ids.hpp"

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace sakia::impl {

/// How many executors of one kind an app has, and which idle one works next. `size` of them work at
/// once. Extra ones replace those that run a cancelled or hedged attempt, so that neither delays a
/// request.
class ExecutorPool {
 public:
  struct Rules {
    std::size_t size = 0;
    /// After so long with no work, an executor goes, unless it is one of those that are kept.
    Duration idle_time = Duration::max();
    /// These take long to start, so they start one at a time, and only for a queue that lasts.
    bool is_javascript = false;
    /// A worn executor stays until its successor has worked once, and so is warm.
    bool keeps_reserve = false;
  };
  /// Tasks that could run if there were executors.
  struct Demand {
    std::size_t count = 0;
    Time since;
  };

  explicit ExecutorPool(Rules rules) : rules_{rules} {}

  /// So many stay, with work or without.
  void keep(std::size_t count, Time now);
  /// Other shards have the remaining places, so further idle executors go soon.
  void set_places(std::size_t places, Time now);
  /// The executors to start now.
  std::vector<ExecutorId> grow(Demand demand, Time now);
  /// The idle executors to kill now.
  std::vector<ExecutorId> shrink(Time now);
  [[nodiscard]] Time next_timer() const;

  /// It is idle, for the first time or again.
  void put(ExecutorId executor, Time now);
  /// The idle executor that worked last, whose caches are warm and which may still be spinning.
  std::optional<ExecutorId> take(bool is_for_hedge = false);
  /// It works on until a successor is ready, and then goes.
  void wear_out(ExecutorId executor) { successors_[executor]; }
  /// It gets no more work and no longer counts. `shrink` names it once it is idle.
  void dismiss(ExecutorId executor);
  /// It is gone. Returns true if it never became ready.
  bool remove(ExecutorId executor, Time now);

  /// Whether it will go once it is idle.
  [[nodiscard]] bool is_leaving(ExecutorId executor) const {
    return dismissed_.contains(executor) || is_relieved(executor);
  }
  /// The most processes that it has at once.
  [[nodiscard]] std::size_t capacity() const;
  [[nodiscard]] std::size_t ready() const { return staying() - starting_.size(); }
  /// Whether it has as many ready as it keeps.
  [[nodiscard]] bool is_warm() const { return ready() >= kept_; }
  /// Whether the last start has failed, and it has no executor that works.
  [[nodiscard]] bool is_failing() const {
    return failing_since_ != never && staying() == starting_.size();
  }
  /// Whether starts have failed for long, and it has no executor that works.
  [[nodiscard]] bool is_hopeless(Time now) const { return has_given_up(now) && is_failing(); }

 private:
  struct Idle {
    ExecutorId executor{};
    Time since;
  };

  [[nodiscard]] bool has_given_up(Time now) const;
  [[nodiscard]] std::size_t staying() const { return count_ - dismissed_.size(); }
  [[nodiscard]] bool may_start() const;
  ExecutorId start();
  /// How long an executor may be idle, while `idle` of them are.
  [[nodiscard]] Duration idle_time(std::size_t idle) const;
  [[nodiscard]] bool is_relieved(ExecutorId executor) const;
  [[nodiscard]] bool is_replaced(ExecutorId executor) const;

  Rules rules_;
  std::size_t kept_ = 0;
  std::optional<std::size_t> places_;  ///< Set if other shards run the version too.
  std::uint32_t last_id_ = 0;
  std::size_t count_ = 0;  ///< From their start until they are gone.
  std::set<ExecutorId> starting_;
  std::set<ExecutorId> unused_;  ///< Only with `keeps_reserve`.
  std::set<ExecutorId> dismissed_;
  std::vector<ExecutorId> leaving_;  ///< Dismissed and idle, until the next `shrink`.
  std::vector<Idle> idle_;           ///< The warmest last.
  std::map<ExecutorId, std::optional<ExecutorId>> successors_;  ///< Of those that are worn out.
  Time failing_since_ = never;  ///< The first failed start since one succeeded.
  Time next_start_ = never;     ///< Set while it waits after a failed start.
  Time next_growth_ = never;    ///< When the queue will have lasted.
  Time next_shrink_ = never;
};

}  // namespace sakia::impl
