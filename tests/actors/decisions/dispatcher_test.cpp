#include "actors/scheduler/dispatcher.hpp"
#include "tests/actors/decisions/bench.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// Teaches the dispatcher that a function is short, then gives it `count` more invocations.
ExecutorId start_batch(Bench& bench, int count) {
  for (int i = 0; i < 8; ++i) {
    bench.run(0);
    bench.settle();
    bench.end(bench.busy().front(), report::Returned{.took = 1us});
  }
  bench.events.clear();
  for (int i = 0; i < count; ++i) bench.run(0);
  bench.settle();
  return bench.busy().front();
}

TEST(Dispatcher, TheExecutorThatWorkedLastWorksNext) {
  Bench bench{plan_of({{.name = "f"}}), 4};
  for (int i = 0; i < 3; ++i) bench.run(0);
  bench.settle();
  const auto busy = bench.busy();
  ASSERT_THAT(busy, SizeIs(3));
  for (const int i : {2, 0, 1}) bench.end(busy[i], report::Returned{.took = 1s});
  bench.run(0);
  bench.settle();
  EXPECT_THAT(bench.busy(), ElementsAre(busy[1]));
}

TEST(Dispatcher, BackoffDoublesWithJitterUntilTheAttemptsAreUsedUp) {
  Bench bench{plan_of({{.name = "f", .attempts = 4, .backoff = 1s}}), 1};
  bench.run(0);
  bench.settle();
  for (const Duration delay : {1s, 2s, 4s}) {
    bench.end(bench.busy().front(), report::Failed{"no"});
    const Duration wait = bench.dispatcher.next_timer() - bench.now;
    EXPECT_GT(wait, delay);
    EXPECT_LT(wait, delay * 5 / 4);
    bench.pass(wait - 1ns);
    ASSERT_THAT(bench.busy(), IsEmpty());
    bench.pass(1ns);
  }
  bench.end(bench.busy().front(), report::Failed{"still no"});
  EXPECT_EQ(bench.heard<event::GaveUp>().at(0).error,
            "function \"f\" failed after 4 attempts: still no");
}

TEST(Dispatcher, ACrashChargesOnlyTheRunningInvocationOfABatch) {
  Bench bench{plan_of({{.name = "f", .attempts = 1}}), 1};
  const ExecutorId first = start_batch(bench, 5);
  ASSERT_THAT(bench.executors.at(first).work, SizeIs(5));
  bench.exit(first, "crashed");
  EXPECT_THAT(bench.heard<event::GaveUp>(), SizeIs(1));
  const auto& rest = bench.executors.at(bench.busy().at(0)).work;
  ASSERT_THAT(rest, SizeIs(4));
  for (const Assignment& assignment : rest) EXPECT_EQ(assignment.attempt, 1);
}

TEST(Dispatcher, AnExecutorThatRetiresCommitsAndChargesNobody) {
  Bench bench{plan_of({{.name = "f", .attempts = 1}}), 1};
  const ExecutorId first = start_batch(bench, 3);
  bench.report(first, report::Stopping{});
  bench.end(first, report::Returned{});
  EXPECT_THAT(bench.heard<event::Committed>(), SizeIs(1));
  ASSERT_TRUE(bench.executors.at(first).is_killed);
  bench.exit(first, "was killed");
  EXPECT_THAT(bench.heard<event::GaveUp>(), IsEmpty());
  while (!bench.busy().empty()) {
    EXPECT_EQ(bench.running(bench.busy().front()).attempt, 1);
    bench.end(bench.busy().front(), report::Returned{});
  }
  EXPECT_THAT(bench.heard<event::Committed>(), SizeIs(3));
}

TEST(Dispatcher, ShortInvocationsAreSharedAmongCoresOnceThatIsWorthAWaking) {
  for (const auto& [count, shares] : {std::pair{6, 1}, {60, 2}}) {
    Bench bench{plan_of({{.name = "f"}}), 4};
    bench.dispatcher.use_cores(2);
    const ExecutorId first = start_batch(bench, count);
    EXPECT_THAT(bench.busy(), SizeIs(shares));
    EXPECT_THAT(bench.executors.at(first).work, SizeIs(count / shares));
  }
}

TEST(Dispatcher, NothingStaysBehindASlowInvocation) {
  Bench bench{plan_of({{.name = "f"}}), 4};
  start_batch(bench, 4);
  EXPECT_THAT(bench.busy(), SizeIs(1));
  bench.pass(1ms);
  EXPECT_THAT(bench.busy(), SizeIs(4));
}

TEST(Dispatcher, ARetryAfterATimeoutWaitsUntilTheExecutorIsGone) {
  Bench bench{plan_of({{.name = "f", .timeout = 1s, .attempts = 2, .backoff = 0s}}), 2};
  bench.run(0);
  bench.settle();
  for (int attempt = 1; attempt <= 2; ++attempt) {
    bench.pass(1h);
    const auto busy = bench.busy();
    ASSERT_THAT(busy, SizeIs(1));
    EXPECT_TRUE(bench.executors.at(busy[0]).is_killed);
    bench.exit(busy[0], "was killed");
  }
  EXPECT_THAT(bench.heard<event::GaveUp>().at(0).error, HasSubstr("timed out after 1s"));
}

TEST(Dispatcher, AnAttemptThatTimesOutBeforeItBeginsIsCharged) {
  Bench bench{plan_of({{.name = "f", .timeout = 1us, .attempts = 1}}), 1};
  bench.run(0);
  bench.settle();
  bench.pass(1us);
  const ExecutorId id = bench.busy().front();
  bench.report(id, report::Recalled{1});
  bench.exit(id, "was killed");
  EXPECT_THAT(bench.heard<event::GaveUp>().at(0).error, HasSubstr("timed out"));
}

TEST(Dispatcher, AKillForOneHopDoesNotChargeTheNext) {
  Bench bench{plan_of({{.name = "f", .timeout = 1s, .attempts = 1}}), 1};
  bench.run(0);
  bench.settle();
  bench.pass(1s);
  const ExecutorId id = bench.busy().front();
  Invocation next = *bench.running(id).invocation;
  next.hop = 1;
  bench.report(id, report::Continued{std::make_shared<Invocation>(next), 1});
  bench.exit(id, "was killed");
  EXPECT_THAT(bench.heard<event::GaveUp>(), IsEmpty());
  EXPECT_EQ(bench.running(bench.busy().at(0)).invocation->hop, 1);
}

TEST(Dispatcher, AnAttemptThatBeginsAfterTheKillIsChargedOnlyIfItMayNotRepeat) {
  for (const Repeats repeats : {Repeats::freely, Repeats::not_at_all}) {
    Bench bench{plan_of({{.name = "f", .attempts = 1}}), 1};
    bench.end(start_batch(bench, 1), report::Returned{.took = 1us});
    bench.run(0, 2);
    bench.run(0, 3, repeats);
    bench.settle();
    const ExecutorId id = bench.busy().front();
    ASSERT_THAT(bench.executors.at(id).work, SizeIs(2));
    bench.report(id, report::Stopping{});
    bench.end(id, report::Returned{});
    bench.exit(id, "was killed");
    EXPECT_THAT(bench.heard<event::GaveUp>(), SizeIs(repeats == Repeats::freely ? 0 : 1));
    EXPECT_THAT(bench.busy(), SizeIs(repeats == Repeats::freely ? 1 : 0));
  }
}

TEST(Dispatcher, WorkThatNeverReachedACrashedExecutorIsNotCharged) {
  Bench bench{plan_of({{.name = "f", .attempts = 1}}), 1};
  const ExecutorId id = bench.executors.begin()->first;
  const ExecutorExit exit = bench.executors.at(id).deadlines.exit_reason("crashed");
  bench.executors.erase(id);
  bench.run(0, 1, Repeats::not_at_all);
  bench.settle();
  ASSERT_EQ(bench.dispatcher.running(), 1);
  bench.dispatcher.on_exit(id, exit, bench.now);
  bench.settle();
  EXPECT_EQ(bench.running(bench.busy().at(0)).attempt, 1);
}

TEST(Dispatcher, AHedgeStartsEvenInAFullPoolAndTheLoserHasASecond) {
  Bench bench{plan_of({{.name = "f"}}), 1};
  const InvocationKey key = bench.run(0);
  bench.settle();
  bench.dispatcher.apply(order::Rerun{key}, bench.now);
  bench.settle();
  const auto busy = bench.busy();
  ASSERT_THAT(busy, SizeIs(2));
  bench.end(busy[1], report::Returned{});
  bench.pass(999ms);
  EXPECT_FALSE(bench.executors.at(busy[0]).is_killed);
  bench.pass(1ms);
  EXPECT_TRUE(bench.executors.at(busy[0]).is_killed);
  bench.end(busy[0], report::Returned{});
  EXPECT_THAT(bench.heard<event::Committed>(), SizeIs(1));
}

TEST(Dispatcher, ALostAttemptDoesNotDelayOtherWork) {
  Bench bench{plan_of({{.name = "f"}}), 1};
  const InvocationKey key = bench.run(0, 1);
  bench.run(0, 2);
  bench.settle();
  bench.dispatcher.apply(order::Cancel{key.request, {}}, bench.now);
  bench.settle();
  EXPECT_THAT(bench.busy(), SizeIs(2));
}

TEST(Dispatcher, InATightStoreProducersWaitForTheirConsumers) {
  Bench bench{plan_of({{.name = "make", .sends = {"made"}}, {.name = "use", .max_concurrency = 1}},
                      {{"made", "immediate", "use"}}),
              4};
  bench.store_is_tight = true;
  for (const FunctionIndex function : {0, 1, 1}) bench.run(function);
  bench.pass(1min);
  ASSERT_THAT(bench.busy(), SizeIs(1));
  EXPECT_EQ(bench.running(bench.busy()[0]).invocation->function, 1);
  bench.end(bench.busy()[0], report::Returned{.took = 1s});
  EXPECT_THAT(bench.busy(), SizeIs(2));
}

TEST(Dispatcher, InATightStoreWhatFeedsNoWaitingConsumerRuns) {
  for (const FunctionIndex limited : {0, 1}) {
    std::vector<FunctionSpec> functions{{.name = "a"}, {.name = "b"}};
    functions[limited].max_concurrency = 1;
    Bench bench{plan_of(functions), 4};
    bench.store_is_tight = true;
    for (const FunctionIndex function : {0, 0, 1, 1}) bench.run(function);
    bench.settle();
    EXPECT_THAT(bench.busy(), SizeIs(3));
  }
}

TEST(Dispatcher, WorkFailsWithTheCauseWhenNoExecutorStarts) {
  Dispatcher dispatcher{plan_of({{.name = "f"}}), 2, 1};
  Time now{1h};
  const auto info = std::make_shared<const RequestInfo>();
  dispatcher.apply(order::Run{std::make_shared<Invocation>(Invocation{info})}, now);
  for (int round = 0; round < 20 && dispatcher.out.events.empty(); ++round) {
    dispatcher.dispatch(now += 2s, false);
    for (const ExecutorId id : std::exchange(dispatcher.out.spawns, {})) {
      dispatcher.on_exit(id, {"cannot fork"}, now);
    }
  }
  EXPECT_THAT(std::get<event::GaveUp>(dispatcher.out.events.at(0)).error, HasSubstr("cannot fork"));
}

TEST(Dispatcher, WorkFailsTooWhenFailingStartsOverlap) {
  Dispatcher dispatcher{plan_of({{.name = "f"}}), 2, 1};
  Time now{1h};
  const auto info = std::make_shared<const RequestInfo>();
  for (const std::uint64_t serial : {1, 2}) {
    dispatcher.apply(order::Run{std::make_shared<Invocation>(Invocation{info, serial})}, now);
  }
  std::vector<ExecutorId>& starting = dispatcher.out.spawns;
  for (int round = 0; round < 20 && dispatcher.out.events.empty(); ++round) {
    dispatcher.dispatch(now += 15s, false);
    ASSERT_THAT(starting, SizeIs(2));
    dispatcher.on_exit(starting.front(), {"froze"}, now);
    starting.erase(starting.begin());
  }
  EXPECT_THAT(std::get<event::GaveUp>(dispatcher.out.events.at(0)).error, HasSubstr("froze"));
}

void expect_limits_hold(const Bench& bench) {
  int limited = 0;
  std::set<InvocationKey> with_effects;
  for (const auto& [id, executor] : bench.executors) {
    for (const Assignment& assignment : executor.work) {
      const Invocation& invocation = *assignment.invocation;
      EXPECT_LE(assignment.attempt, 3);
      limited += invocation.function == 1 ? 1 : 0;
      if (invocation.function == 2) {
        EXPECT_TRUE(with_effects.insert(invocation.key()).second);
      }
    }
  }
  EXPECT_LE(limited, 2);
}

void expect_each_ended_once(const Bench& bench, const std::vector<InvocationKey>& keys,
                            const std::set<RequestId>& cancelled) {
  std::multiset<InvocationKey> ended;
  for (const auto& committed : bench.heard<event::Committed>()) ended.insert(committed.key);
  for (const auto& gave_up : bench.heard<event::GaveUp>()) ended.insert(gave_up.invocation->key());
  for (const InvocationKey& key : keys) {
    EXPECT_LE(ended.count(key), 1);
    EXPECT_TRUE(ended.contains(key) || cancelled.contains(key.request));
  }
}

TEST(Dispatcher, ThroughRandomFaultsEachInvocationEndsExactlyOnce) {
  const auto plan = plan_of({{.name = "plain", .timeout = 50ms},
                             {.name = "limited", .max_concurrency = 2},
                             {.name = "effects", .side_effects = true}});
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    Bench bench{plan, 1 + seed % 4};
    std::vector<InvocationKey> keys;
    std::set<RequestId> cancelled;
    for (int step = 0;
         step < 400 || !bench.busy().empty() || bench.dispatcher.next_retry() != never; ++step) {
      const auto busy = bench.busy();
      const unsigned die = random() % 100;
      if (step < 400 && (die < 40 || keys.empty())) {
        keys.push_back(bench.run(random() % 3, step / 20));
      } else if (die < 46) {
        bench.dispatcher.apply(order::Rerun{keys[random() % keys.size()]}, bench.now);
      } else if (die < 47) {
        const RequestId request = *cancelled.insert(keys[random() % keys.size()].request).first;
        bench.dispatcher.apply(order::Cancel{request, {}}, bench.now);
      } else if (die < 55 || busy.empty()) {
        bench.now += 1ms * (random() % 40);
      } else if (const ExecutorId id = busy[random() % busy.size()]; die < 65) {
        bench.exit(id, "crashed");
      } else {
        bench.end(id, die < 75 ? Report{report::Failed{"threw"}} : report::Returned{.took = 1us});
      }
      bench.settle();
      for (const auto& [id, executor] : std::map{bench.executors}) {
        if (executor.is_killed && executor.work.empty()) bench.exit(id, "killed");
      }
      expect_limits_hold(bench);
    }
    expect_each_ended_once(bench, keys, cancelled);
    EXPECT_EQ(bench.dispatcher.queued(), 0);
  }
}

}  // namespace
}  // namespace sakia::impl
