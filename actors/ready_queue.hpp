#pragma once

#include "buckets/work.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {

/// An unfinished invocation, as the scheduler knows it.
struct Task : boost::intrusive::list_base_hook<> {
  InvocationPtr invocation;
  std::uint32_t attempts = 0;                               ///< Handed out so far.
  boost::container::small_vector<ExecutorId, 1> executors;  ///< That have an attempt of it.
  bool is_rival = false;  ///< It is queued to run beside another attempt.
  Time queued_at;         ///< For its first attempt.
  /// Its entries in the dispatcher's maps.
  std::map<InvocationKey, Task>::iterator place;
  std::optional<std::multimap<Time, Task*>::iterator> backoff;
};

/// The tasks that wait for an executor, and which of them goes next: rivals of slow attempts, then
/// functions from downstream up, since they free objects and end requests; first come, first
/// served within a function. A function that has been passed over for long goes first, unless the
/// store is tight. Then producers wait for as long as their consumers are queued.
class ReadyQueue {
 public:
  /// `plan` must outlive it.
  explicit ReadyQueue(const Plan& plan);

  enum class Place { back, front };
  void push(Task& task, Place place, Time now);
  /// Does nothing if it is not queued.
  void remove(Task& task);

  /// The task that may start next, or null. It stays queued.
  Task* next(Time now, bool store_is_tight);
  /// Removes the task that `next` gave.
  void take(Task& task, Time now);

  /// Of this node's own tasks that have had no attempt. It may miss one behind many others.
  [[nodiscard]] const Task* longest_waiting() const;

  /// Count a function's attempts on executors, for `max_concurrency`.
  void occupy(FunctionIndex function) { ++lanes_[function].occupied; }
  void vacate(FunctionIndex function) { --lanes_[function].occupied; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t size_of(FunctionIndex function) const {
    return lanes_[function].tasks.size();
  }

 private:
  using List = boost::intrusive::list<Task>;

  Task* next_in_tight_store();

  struct Lane {
    List tasks;
    Time waiting_since;
    const FunctionPlan* function = nullptr;
    std::vector<BucketIndex> fed_by;  ///< The buckets whose triggers run it.
    std::uint32_t occupied = 0;
    std::uint32_t most_occupied = 0;

    [[nodiscard]] bool is_full() const { return occupied >= most_occupied; }
    [[nodiscard]] bool feeds(const Lane& other) const;
  };

  std::vector<Lane> lanes_;    ///< By function.
  std::vector<Lane*> in_use_;  ///< Those with tasks, downstream first.
  List rivals_;
  std::size_t size_ = 0;
};

}  // namespace sakia::impl
