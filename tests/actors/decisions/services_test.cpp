// The scheduler's decisions on a server, and those that keep failures from spreading.
#include "actors/remote/circuit_breaker.hpp"
#include "tests/actors/decisions/bench.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

Bench service_of(std::vector<FunctionSpec> functions, ServiceSpec service = {}) {
  AppSpec spec{.name = "test", .entry = "f", .functions = std::move(functions), .service = service};
  return {std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{})), 4, true};
}

void run_to_end(Bench& bench, Duration took = 1ms) {
  bench.run(0);
  bench.settle();
  bench.end(bench.busy().front(), report::Returned{.took = took});
}

TEST(Service, AWornExecutorWorksUntilItsSuccessorIsReady) {
  Bench bench = service_of({{.name = "f"}}, {.retire_after = 2});
  run_to_end(bench);
  const ExecutorId worn = bench.executors.begin()->first;
  bench.starts_at_once = false;
  for (int i = 0; i < 5; ++i) run_to_end(bench);
  ASSERT_THAT(bench.starting, SizeIs(1));
  EXPECT_FALSE(bench.executors.at(worn).is_killed);

  bench.run(0);
  bench.settle();
  bench.start(bench.starting.front());
  bench.settle();
  EXPECT_FALSE(bench.executors.at(worn).is_killed);
  bench.end(worn, report::Returned{});
  EXPECT_TRUE(bench.executors.at(worn).is_killed);
}

TEST(Service, ACallDoesNotWaitForAnExecutorThatIsSlowToStart) {
  Bench bench = service_of({{.name = "f"}}, {.warm = 1});
  bench.starts_at_once = false;
  bench.run(0);
  bench.run(0);
  bench.settle();
  const ExecutorId warm = bench.busy().front();
  ASSERT_THAT(bench.starting, SizeIs(1));
  bench.end(warm, report::Returned{});
  EXPECT_THAT(bench.busy(), ElementsAre(warm));
}

TEST(Service, JavaScriptThatWaitsHoldsUpNoOtherLanguage) {
  Bench bench = service_of({{.name = "f"}, {.name = "g", .libraries = {"g.js"}}});
  for (const FunctionIndex function : {1, 1, 1, 0}) bench.run(function);
  bench.settle();
  const auto busy_kinds = [&] {
    std::vector<bool> kinds;
    for (const ExecutorId id : bench.busy()) {
      EXPECT_EQ(bench.running(id).invocation->function == 1, runs_javascript(id));
      kinds.push_back(runs_javascript(id));
    }
    return kinds;
  };
  EXPECT_THAT(busy_kinds(), ElementsAre(false, true));
  bench.pass(bench.dispatcher.next_timer() - bench.now + 1ms);
  EXPECT_THAT(busy_kinds(), ElementsAre(false, true, true, true));
}

TEST(Service, AnAutomaticTimeoutFollowsWhatIsUsual) {
  Bench bench = service_of({{.name = "f", .has_auto_timeout = true}});
  for (const Duration took : {5000ms, 100ms, 110ms, 90ms, 4000ms, 100ms}) run_to_end(bench, took);
  bench.run(0);
  bench.settle();
  bench.pass(200ms);
  EXPECT_THAT(bench.busy(), SizeIs(1));
  bench.pass(300ms);
  EXPECT_THAT(bench.busy(), SizeIs(2));
}

TEST(Service, AHedgeWaitsALittleForAWarmExecutor) {
  for (const bool does_warm_one_end : {true, false}) {
    Bench bench = service_of({{.name = "f", .has_auto_timeout = true}});
    for (int i = 0; i < 20; ++i) run_to_end(bench, 100ms);
    bench.run(0);
    bench.settle();
    const ExecutorId warm = bench.busy().at(0);
    const InvocationKey cold = bench.run(0);
    bench.settle();
    bench.pass(150ms);
    bench.end(warm, report::Returned{.took = 100ms});
    bench.run(0);
    bench.settle();
    bench.pass(100ms);
    ASSERT_THAT(bench.busy(), SizeIs(2));
    if (does_warm_one_end) {
      bench.end(warm, report::Returned{.took = 100ms});
      EXPECT_EQ(bench.running(warm).invocation->key(), cold);
    } else {
      bench.pass(250ms);
      EXPECT_THAT(bench.busy(), SizeIs(4));
    }
  }
}

TEST(Service, AWornExecutorStaysForHedgesUntilItsSuccessorIsWarm) {
  Bench bench = service_of({{.name = "f", .has_auto_timeout = true}}, {.retire_after = 2});
  run_to_end(bench);
  const ExecutorId worn = bench.executors.begin()->first;
  run_to_end(bench);
  bench.run(0);
  bench.settle();
  const ExecutorId cold = bench.busy().at(0);
  ASSERT_NE(cold, worn);
  bench.pass(20ms);
  ASSERT_THAT(bench.busy(), ElementsAre(worn, cold));
  bench.end(worn, report::Returned{});
  EXPECT_FALSE(bench.executors.at(worn).is_killed);
  bench.end(cold, report::Returned{});
  EXPECT_TRUE(bench.executors.at(worn).is_killed);
}

TEST(Service, ARouteThatIsNotIdempotentRunsOnce) {
  for (const bool crashes : {false, true}) {
    Bench bench = service_of({{.name = "f", .has_auto_timeout = true}});
    bench.run(0, 1, Repeats::not_at_all);
    bench.settle();
    bench.pass(1min);
    ASSERT_THAT(bench.busy(), SizeIs(1));
    const ExecutorId id = bench.busy().front();
    crashes ? bench.exit(id, "no") : bench.end(id, report::Failed{"no"});
    EXPECT_THAT(bench.heard<event::GaveUp>().at(0).error, HasSubstr("not idempotent: no"));
  }
}

/// Ends every attempt that is handed out, as `end` says, and counts them.
template <class End>
int end_all(Bench& bench, End end) {
  int count = 0;
  for (bench.settle(); !bench.busy().empty(); ++count) {
    const ExecutorId id = bench.busy().front();
    bench.end(id, end(bench.running(id)));
  }
  return count;
}

TEST(Service, RetriesThatFailAreAFifthOfTheLoadAndNoWorkflowLosesAnAttempt) {
  for (const Repeats repeats : {Repeats::freely, Repeats::sparingly}) {
    Bench bench = service_of({{.name = "f", .backoff = 0s}});
    const auto fail = [](const Assignment&) { return report::Failed{"no"}; };
    int attempts = 0;
    for (int i = 1; i <= 1000; ++i) {
      bench.run(0, i, repeats);
      attempts += end_all(bench, fail);
    }
    EXPECT_NEAR(attempts, 1200 + RetryBudget::burst, 2);
    if (repeats == Repeats::freely) {
      while (bench.dispatcher.next_retry() != never) {
        bench.now = bench.dispatcher.next_retry();
        attempts += end_all(bench, fail);
      }
      EXPECT_EQ(attempts, 3000);
    }
    EXPECT_THAT(bench.heard<event::GaveUp>(), SizeIs(1000));
  }
}

TEST(Service, RetriesThatSucceedAreNotHeldBack) {
  Bench bench = service_of({{.name = "f", .backoff = 0s}});
  for (int i = 0; i < 1000; ++i) bench.run(0);
  end_all(bench, [](const Assignment& work) {
    return work.attempt == 1 ? Report{report::Failed{"no"}} : Report{report::Returned{.took = 1ms}};
  });
  EXPECT_THAT(bench.heard<event::Committed>(), SizeIs(1000));
  EXPECT_THAT(bench.heard<event::GaveUp>(), IsEmpty());
}

TEST(BreakerTest, OpensAfterFailuresInARowAndOutlivesProbesThatNeverEnd) {
  CircuitBreaker breaker;
  Time now{1h};
  for (int i = 0; i < 20; ++i) i % 5 == 0 ? breaker.on_success() : void(breaker.on_failure(now));
  EXPECT_TRUE(breaker.admits(now));
  EXPECT_TRUE(breaker.on_failure(now));

  int probes = 0;
  for (const Time end = now + 10min; now < end; now += 100ms) {
    if (!breaker.admits(now)) continue;
    breaker.on_use(now);
    EXPECT_FALSE(breaker.admits(now));
    ++probes;
  }
  EXPECT_EQ(probes, 23);  // After 1, 3, 7, 15 and 31 s, and then every 30 s.
  breaker.on_success();
  EXPECT_FALSE(breaker.is_open());
}

}  // namespace
}  // namespace sakia::impl
