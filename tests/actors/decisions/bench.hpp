#pragma once

#include "actors/scheduler/dispatcher.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <vector>

namespace sakia::impl {

/// Plays the executors of a dispatcher. Each begins its first assignment at once.
class Bench {
 public:
  struct Executor {
    std::deque<Assignment> work;
    bool is_killed = false;
  };

  Bench(std::shared_ptr<const Plan> plan, std::size_t size, bool is_service = false)
      : dispatcher{std::move(plan), size, 1, is_service} {
    settle();
  }

  InvocationKey run(FunctionIndex function, std::uint64_t request = 1,
                    Repeats repeats = Repeats::freely) {
    const auto info =
        std::make_shared<const RequestInfo>(RequestInfo{{0, request}, {}, 0, repeats});
    const auto invocation = std::make_shared<const Invocation>(
        Invocation{info, repeats == Repeats::freely ? ++serial_ : 1, 0, function});
    dispatcher.apply(order::Run{invocation}, now);
    return invocation->key();
  }

  /// The executor's running attempt ends that way.
  void end(ExecutorId id, Report report) {
    if (std::holds_alternative<report::Gone>(report)) {
      recall(id);
      executors.erase(id);
    } else {
      executors.at(id).work.pop_front();
    }
    dispatcher.apply(id, std::move(report), now);
    settle();
  }

  void start(ExecutorId id) {
    executors[id];
    dispatcher.apply(id, report::Ready{}, now);
  }

  void pass(Duration duration) {
    now += duration;
    settle();
  }

  void settle() {
    for (bool again = true; std::exchange(again, false);) {
      dispatcher.dispatch(now, store_is_tight);
      Dispatcher::Outbox out = std::exchange(dispatcher.out, {});
      std::move(out.events.begin(), out.events.end(), std::back_inserter(events));
      for (const ExecutorId id : out.spawns) {
        starts_at_once ? start(id) : starting.push_back(id);
      }
      for (auto& [id, command] : out.commands) obey(id, command);
      again = !out.spawns.empty() || !out.commands.empty();
    }
  }

  [[nodiscard]] std::vector<ExecutorId> busy() const {
    std::vector<ExecutorId> ids;
    for (const auto& [id, executor] : executors) {
      if (!executor.work.empty()) ids.push_back(id);
    }
    return ids;
  }

  [[nodiscard]] const Assignment& running(ExecutorId id) const {
    return executors.at(id).work.front();
  }

  template <class Kind>
  [[nodiscard]] std::vector<Kind> heard() const {
    std::vector<Kind> found;
    for (const Event& event : events) {
      if (const auto* one = std::get_if<Kind>(&event)) found.push_back(*one);
    }
    return found;
  }

  Dispatcher dispatcher;
  Time now{std::chrono::hours{1}};
  bool store_is_tight = false;
  bool starts_at_once = true;
  std::vector<ExecutorId> starting;  ///< Otherwise.
  std::map<ExecutorId, Executor> executors;
  std::vector<Event> events;

 private:
  void obey(ExecutorId id, Command& command) {
    if (!executors.contains(id)) return;
    Executor& executor = executors.at(id);
    if (auto* assign = std::get_if<command::Assign>(&command)) {
      EXPECT_TRUE(executor.work.empty() && !executor.is_killed) << "work for a busy executor";
      executor.work.assign(assign->assignments.begin(), assign->assignments.end());
    } else if (!std::holds_alternative<command::Preempt>(command)) {
      executor.is_killed |= std::holds_alternative<command::Kill>(command);
      recall(id);
    }
  }

  void recall(ExecutorId id) {
    auto& work = executors.at(id).work;
    if (work.size() <= 1) return;
    dispatcher.apply(id, report::Recalled{work.size() - 1}, now);
    work.resize(1);
  }

  std::uint64_t serial_ = 0;
};

}  // namespace sakia::impl
