#pragma once

#include "actors/executor/attempt_deadlines.hpp"
#include "actors/scheduler/dispatcher.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <vector>

namespace sakia::impl {

/// Plays the executors of a dispatcher, with their real deadlines. Each begins its first assignment
/// at once.
class Bench {
 public:
  struct Executor {
    AttemptDeadlines deadlines;
    std::deque<Assignment> work{};
    bool is_killed = false;
    std::map<Ticket, Assignment> suspended{};
    std::vector<Ticket> timed_out{};  ///< Those that it has been asked to stop.
  };

  Bench(std::shared_ptr<const Plan> plan, std::size_t size, bool is_service = false)
      : dispatcher{plan, size, 1, is_service}, plan_{std::move(plan)} {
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

  void report(ExecutorId id, Report report) {
    Executor& executor = executors.at(id);
    executor.deadlines.apply(report, now);
    executor.is_killed = executor.deadlines.is_stopping();
    dispatcher.apply(id, std::move(report), now);
  }

  /// The executor's running attempt ends that way.
  void end(ExecutorId id, Report last) {
    executors.at(id).work.pop_front();
    report(id, std::move(last));
    settle();
  }

  /// The executor's running attempt has to wait. Returns its ticket.
  Ticket suspend(ExecutorId id) {
    Executor& executor = executors.at(id);
    const Assignment attempt = executor.suspended[running(id).ticket] = running(id);
    end(id, report::Suspended{attempt.invocation->function, std::chrono::milliseconds{1}});
    return attempt.ticket;
  }

  void resume(ExecutorId id, Ticket ticket, Duration cpu_time = {}) {
    executors.at(id).suspended.erase(ticket);
    report(id, report::Returned{.ticket = ticket, .cpu_time = cpu_time});
    settle();
  }

  /// The executor's process ends, and its actor exits.
  void exit(ExecutorId id, std::string cause) {
    recall(id);
    dispatcher.on_exit(id, executors.at(id).deadlines.exit_reason(std::move(cause)), now);
    executors.erase(id);
    settle();
  }

  void start(ExecutorId id) {
    executors.emplace(id, Executor{AttemptDeadlines{*plan_}});
    report(id, report::Ready{});
  }

  void pass(Duration duration) {
    now += duration;
    settle();
  }

  void settle() {
    for (bool again = true; std::exchange(again, false);) {
      for (auto& [id, executor] : executors) {
        if (executor.deadlines.expire(now)) {
          obey(id, command::Stop{});
        } else if (executor.deadlines.must_drain()) {
          report(id, report::Draining{});
        }
        for (const auto& timeout : executor.deadlines.take_timeouts()) {
          executor.timed_out.push_back(timeout.ticket);
        }
      }
      dispatcher.dispatch(now, store_is_tight);
      Dispatcher::Outbox out = std::exchange(dispatcher.out, {});
      std::move(out.events.begin(), out.events.end(), std::back_inserter(events));
      claims.insert(claims.end(), out.claims.begin(), out.claims.end());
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
  std::vector<PlaceClaim> claims;

 private:
  void obey(ExecutorId id, const Command& command) {
    if (!executors.contains(id)) return;
    Executor& executor = executors.at(id);
    if (const auto* assign = std::get_if<command::Assign>(&command)) {
      EXPECT_TRUE(executor.work.empty() && !executor.is_killed) << "work for a busy executor";
      executor.work.assign(assign->assignments.begin(), assign->assignments.end());
      return executor.deadlines.assign(assign->assignments, now);
    }
    if (std::holds_alternative<command::Preempt>(command)) return;
    if (std::holds_alternative<command::Stop>(command)) report(id, report::Stopping{});
    if (const auto* cancel = std::get_if<command::Cancel>(&command)) {
      executor.deadlines.cancel(cancel->ticket, now);
    }
    recall(id);
  }

  void recall(ExecutorId id) {
    auto& work = executors.at(id).work;
    if (work.size() <= 1) return;
    report(id, report::Recalled{work.size() - 1});
    work.resize(1);
  }

  std::shared_ptr<const Plan> plan_;
  std::uint64_t serial_ = 0;
};

}  // namespace sakia::impl
