#pragma once

#include "actors/scheduler/task.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace sakia::impl {

/// The tasks that wait for an executor, and which goes next. Hedged attempts go first, and then the
/// suspects of crashes, which queue by group. Then come functions from downstream up, since those
/// free objects and end requests; within a function it is first come, first served. A function that
/// has been passed over for long goes ahead, unless the store is tight. In a tight store, producers
/// wait as long as their consumers are queued.
class ReadyQueue {
 public:
  /// `plan` must outlive it.
  explicit ReadyQueue(const Plan& plan);

  enum class Place { back, front };
  /// Its `suspect_group` must not change while it is queued.
  void push(Task& task, Place place, Time now);
  /// Does nothing if it is not queued.
  void remove(Task& task);

  /// The task that may start next, or null. It stays queued.
  Task* next(Time now, bool store_is_tight);
  /// For the task that `next` gave. It then passes over that task's function, or if the task is a
  /// suspect, only over its group.
  void close(const Task& task);
  /// `next` passes over all the functions of that pool.
  void close(PoolIndex pool) { is_closed_.at(pool) = true; }
  void open_all() {
    is_closed_ = {};
    ++opening_;
    first_open_group_ = 0;
  }
  [[nodiscard]] PoolIndex pool_of(const Task& task) const {
    return lanes_[task.invocation->function].pool;
  }
  /// Removes the task that `next` gave.
  void take(Task& task, Time now);

  /// Of this node's own tasks that have had no attempt. It may miss one behind many others.
  /// It passes over a function if `stays` is true of its oldest such task.
  [[nodiscard]] const Task* longest_waiting(const std::function<bool(const Task&)>& stays) const;

  /// Count a function's attempts on executors, for `max_concurrency`.
  void occupy(FunctionIndex function) { ++lanes_[function].occupied; }
  void vacate(FunctionIndex function) { --lanes_[function].occupied; }

  [[nodiscard]] std::size_t size() const { return pool_sizes_[0] + pool_sizes_[1]; }
  [[nodiscard]] std::size_t size_for(PoolIndex pool) const { return pool_sizes_.at(pool); }
  [[nodiscard]] std::size_t size_of(FunctionIndex function) const;

 private:
  using List = boost::intrusive::list<Task>;

  Task* next_in_tight_store();

  struct Lane : boost::intrusive::list_base_hook<>, boost::intrusive::set_base_hook<> {
    List tasks;
    Time waiting_since;
    const FunctionPlan* function = nullptr;
    std::vector<BucketIndex> fed_by;  ///< The buckets whose triggers run it.
    PoolIndex pool = native_pool;
    std::uint32_t occupied = 0;
    std::uint32_t most_occupied = 0;
    std::uint64_t closed_in = 0;  ///< An `opening_`.

    [[nodiscard]] bool feeds(const Lane& other) const;
    /// Downstream first.
    bool operator<(const Lane& other) const { return function->rank > other.function->rank; }
  };

  [[nodiscard]] bool is_full(const Lane& lane) const {
    return lane.occupied >= lane.most_occupied || is_closed_.at(lane.pool) ||
           lane.closed_in == opening_;
  }

  std::vector<Lane> lanes_;  ///< By function.
  // Those with tasks.
  boost::intrusive::multiset<Lane> in_use_;
  boost::intrusive::list<Lane> by_wait_;  ///< Longest first.
  List hedges_;
  std::map<SuspectGroup, List> suspects_;  ///< None is empty.
  SuspectGroup first_open_group_ = 0;
  std::array<std::size_t, 2> pool_sizes_{};
  std::array<bool, 2> is_closed_{};
  std::uint64_t opening_ = 1;
};

}  // namespace sakia::impl
