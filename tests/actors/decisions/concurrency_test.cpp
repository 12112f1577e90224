#include "tests/actors/decisions/bench.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// Every attempt that is handed out has to wait.
void suspend_all(Bench& bench) {
  for (bench.settle(); !bench.busy().empty();) bench.suspend(bench.busy().front());
}

/// Starts an invocation that waits, and gives its executor and ticket.
std::pair<ExecutorId, Ticket> start_waiting(Bench& bench, std::uint64_t request,
                                            Repeats repeats = Repeats::freely) {
  bench.run(0, request, repeats);
  bench.settle();
  const ExecutorId id = bench.busy().at(0);
  return {id, bench.suspend(id)};
}

/// For each executor that has some.
std::vector<std::size_t> suspended_counts(const Bench& bench) {
  std::vector<std::size_t> counts;
  for (const auto& [id, executor] : bench.executors) {
    if (!executor.suspended.empty()) counts.push_back(executor.suspended.size());
  }
  return counts;
}

TEST(Concurrency, ExecutorsFillUpToTheLimitAndNoFurther) {
  Bench bench{plan_of({{.name = "f", .concurrency = 3}}), 2};
  for (int i = 0; i < 10; ++i) bench.run(0);
  suspend_all(bench);
  EXPECT_THAT(suspended_counts(bench), ElementsAre(3, 3));
  EXPECT_EQ(bench.dispatcher.running(), 6);
  EXPECT_EQ(bench.dispatcher.load(), 4 + 2);
}

TEST(Concurrency, FunctionsThatWaitArePackedAndThoseThatComputeAreSpread) {
  for (const Duration cpu_time : {Duration{50us}, Duration{1s}}) {
    Bench bench{plan_of({{.name = "f", .concurrency = 100}}), 2};
    const auto [id, ticket] = start_waiting(bench, 1);
    bench.resume(id, ticket, cpu_time);
    for (int i = 0; i < 6; ++i) start_waiting(bench, 1);
    const bool computes = cpu_time == 1s;
    EXPECT_EQ(suspended_counts(bench), (computes ? std::vector{3UL, 3UL} : std::vector{6UL}));
    EXPECT_EQ(bench.dispatcher.load(), computes ? 2 : 0);
  }
}

TEST(Concurrency, WorkMovesAwayFromALoopThatIsBlocked) {
  Bench bench{plan_of({{.name = "f", .concurrency = 100}}), 2};
  const auto [first, ticket] = start_waiting(bench, 1);
  bench.resume(first, ticket);
  const ExecutorId blocked = start_waiting(bench, 1).first;
  bench.run(0);
  bench.settle();
  ASSERT_THAT(bench.busy(), ElementsAre(blocked));
  bench.end(blocked, report::Recalled{1});
  EXPECT_THAT(bench.busy(), ElementsAre(testing::Ne(blocked)));
}

TEST(Concurrency, AFunctionThatRunsAloneGetsAnExecutorOfItsOwn) {
  Bench bench{plan_of({{.name = "waits", .concurrency = 100}, {.name = "plain"}}), 1};
  const ExecutorId shared = start_waiting(bench, 1).first;
  bench.run(1);
  bench.settle();
  EXPECT_THAT(bench.busy(), ElementsAre(testing::Ne(shared)));
}

TEST(Concurrency, AnAttemptThatWillNotStopIsKilledOnceThatFailsNoOther) {
  Bench bench{plan_of({{.name = "f", .timeout = 10s, .attempts = 1, .concurrency = 9}}), 1};
  const auto [id, stubborn] = start_waiting(bench, 1);
  bench.pass(5s);
  const Ticket post = start_waiting(bench, 2, Repeats::not_at_all).second;
  start_waiting(bench, 3);
  bench.pass(5s);
  ASSERT_THAT(bench.executors.at(id).timed_out, ElementsAre(stubborn));
  bench.report(id, report::CancelSeen{stubborn});
  bench.pass(2s);
  ASSERT_FALSE(bench.executors.at(id).is_killed);
  EXPECT_NE(start_waiting(bench, 4).first, id);
  bench.resume(id, post);
  ASSERT_TRUE(bench.executors.at(id).is_killed);

  bench.exit(id, "was killed");
  ASSERT_THAT(bench.heard<event::GaveUp>(), SizeIs(1));
  EXPECT_THAT(bench.heard<event::GaveUp>()[0].error, HasSubstr("timed out after 10s"));
  ASSERT_THAT(bench.busy(), SizeIs(1));
  EXPECT_EQ(bench.running(bench.busy()[0]).attempt, 1);
}

TEST(Concurrency, AnAttemptThatTimesOutOnABlockedLoopIsNotBlamed) {
  Bench bench{plan_of({{.name = "f", .timeout = 10s, .attempts = 1, .concurrency = 9}}), 1};
  const ExecutorId id = start_waiting(bench, 1).first;
  start_waiting(bench, 2);
  bench.pass(10s);
  bench.pass(1s);
  ASSERT_TRUE(bench.executors.at(id).is_killed);
  bench.exit(id, "was killed");
  suspend_all(bench);
  EXPECT_THAT(bench.heard<event::GaveUp>(), IsEmpty());
  EXPECT_THAT(suspended_counts(bench), ElementsAre(1, 1));
}

TEST(Concurrency, ALookUpCountsOnlyAgainstTheAttemptThatAsks) {
  Bench bench{plan_of({{.name = "f", .timeout = 10s, .concurrency = 9}}), 1};
  const auto [id, bystander] = start_waiting(bench, 1);
  bench.pass(9s);
  const Ticket asker = start_waiting(bench, 2).second;
  auto& executor = bench.executors.at(id);
  executor.deadlines.begin_look_up(asker, bench.now);
  bench.pass(9s);
  ASSERT_THAT(executor.timed_out, IsEmpty());
  bench.pass(1s);
  ASSERT_THAT(executor.timed_out, ElementsAre(asker));
  executor.deadlines.end_look_up(bench.now);
  bench.resume(id, asker);
  bench.pass(900ms);
  ASSERT_THAT(executor.timed_out, ElementsAre(asker));
  bench.pass(100ms);
  EXPECT_THAT(executor.timed_out, ElementsAre(asker, bystander));
}

TEST(Concurrency, LookUpsAtMostDoubleAnotherAttemptsTimeout) {
  for (const bool is_suspended : {true, false}) {
    Bench bench{plan_of({{.name = "waits", .timeout = 1h, .concurrency = 9},
                         {.name = "f", .timeout = 20s, .concurrency = 9}}),
                1};
    const auto [id, asker] = start_waiting(bench, 1);
    bench.run(1, 2);
    bench.settle();
    if (is_suspended) bench.suspend(id);
    auto& executor = bench.executors.at(id);
    const auto has_timed_out = [&] { return executor.is_killed || !executor.timed_out.empty(); };
    for (int second = 0; second < 40; ++second) {
      ASSERT_FALSE(has_timed_out());
      executor.deadlines.begin_look_up(asker, bench.now);
      bench.pass(1s);
      executor.deadlines.end_look_up(bench.now);
    }
    EXPECT_TRUE(has_timed_out());
  }
}

TEST(Concurrency, ACancelledAttemptIsNotKilledAtTheCostOfOthers) {
  Bench bench{plan_of({{.name = "f", .concurrency = 9}}), 1};
  const ExecutorId id = start_waiting(bench, 1).first;
  const Ticket needed = start_waiting(bench, 2).second;
  bench.dispatcher.apply(order::Cancel{{0, 1}, std::nullopt}, bench.now);
  bench.settle();
  bench.pass(1min);
  ASSERT_FALSE(bench.executors.at(id).is_killed);
  bench.resume(id, needed);
  EXPECT_TRUE(bench.executors.at(id).is_killed);
}

TEST(Concurrency, ACancelledAttemptBlocksTheLoopOnlyUntilItsTimeout) {
  Bench bench{plan_of({{.name = "f", .timeout = 10s, .concurrency = 9},
                       {.name = "waits", .timeout = 1h, .concurrency = 9}}),
              1};
  bench.run(1, 1);
  suspend_all(bench);
  bench.run(0, 2);
  bench.settle();
  const ExecutorId id = bench.busy().at(0);
  ASSERT_THAT(bench.executors.at(id).suspended, SizeIs(1));
  bench.dispatcher.apply(order::Cancel{{0, 2}, std::nullopt}, bench.now);
  bench.settle();
  bench.pass(9500ms);
  ASSERT_FALSE(bench.executors.at(id).is_killed);
  bench.pass(500ms);
  EXPECT_TRUE(bench.executors.at(id).is_killed);
}

TEST(Concurrency, ASingleAttemptWithSideEffectsIsSparedAndNeverRepeated) {
  FunctionSpec once{.name = "once", .timeout = 1h, .attempts = 1, .concurrency = 9};
  once.side_effects = true;
  Bench bench{plan_of({{.name = "f", .timeout = 10s, .attempts = 1, .concurrency = 9}, once}), 1};
  const auto [id, stubborn] = start_waiting(bench, 1);
  bench.run(1, 2);
  suspend_all(bench);
  bench.pass(10s);
  bench.report(id, report::CancelSeen{stubborn});
  bench.pass(2s);
  ASSERT_FALSE(bench.executors.at(id).is_killed);
  bench.exit(id, "crashed");
  EXPECT_THAT(bench.heard<event::GaveUp>(), SizeIs(2));
  EXPECT_THAT(bench.busy(), IsEmpty());
}

TEST(Concurrency, SuspectsThatWaitForAnExecutorHoldUpNoOtherWork) {
  Bench bench{plan_of({{.name = "f", .concurrency = 100}}), 1};
  const ExecutorId crashed = start_waiting(bench, 1).first;
  for (int i = 0; i < 7; ++i) start_waiting(bench, 1);
  bench.exit(crashed, "crashed");
  suspend_all(bench);
  ASSERT_THAT(suspended_counts(bench), ElementsAre(2, 2, 2));
  for (int i = 0; i < 5; ++i) start_waiting(bench, 2);
  EXPECT_THAT(suspended_counts(bench), ElementsAre(2, 2, 2, 5));

  const auto& [id, executor] = *bench.executors.begin();
  while (!executor.suspended.empty()) bench.resume(id, executor.suspended.begin()->first);
  suspend_all(bench);
  EXPECT_EQ(bench.dispatcher.queued(), 0);
}

TEST(Concurrency, AWaitingAttemptIsHedgedOnAnotherExecutor) {
  Bench bench{plan_of({{.name = "f", .has_auto_timeout = true, .concurrency = 9}}), 1};
  const ExecutorId id = start_waiting(bench, 1).first;
  bench.pass(2s);
  EXPECT_THAT(bench.busy(), ElementsAre(testing::Ne(id)));
}

TEST(Concurrency, OnlyTheCulpritsOfCrashesLoseAttempts) {
  constexpr std::uint64_t count = 200;
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::minstd_rand dice{seed};
    const std::uint64_t culprits = 1 + seed % 3;  // The first requests.
    Bench bench{plan_of({{.name = "f", .attempts = 1, .concurrency = 1000}}), 1 + seed % 2};
    for (std::uint64_t request = 1; request <= count; ++request) bench.run(0, request);
    std::size_t crashes = 0;
    for (suspend_all(bench); bench.dispatcher.running() > 0; suspend_all(bench)) {
      const auto& [id, executor] =
          *std::next(bench.executors.begin(), static_cast<int>(dice() % bench.executors.size()));
      if (executor.suspended.empty()) continue;
      const auto& [ticket, attempt] = *std::next(
          executor.suspended.begin(), static_cast<int>(dice() % executor.suspended.size()));
      ASSERT_EQ(attempt.attempt, 1);
      if (attempt.invocation->request->id > RequestId{0, culprits}) {
        bench.resume(id, ticket);
      } else {
        bench.exit(ExecutorId{id}, "crashed");
        ++crashes;
      }
    }
    EXPECT_THAT(bench.heard<event::GaveUp>(), SizeIs(culprits));
    EXPECT_THAT(bench.heard<event::Committed>(), SizeIs(count - culprits));
    EXPECT_LE(crashes, 5 * culprits);
  }
}

}  // namespace
}  // namespace sakia::impl
