#include <sakia/error.hpp>
#include "actors/executor/suspended_deadlines.hpp"
#include "actors/scheduler/rate_limiter.hpp"
#include "actors/scheduler/serial_groups.hpp"
#include "buckets/workflow/group_turns.hpp"
#include "tests/actors/decisions/bench.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Two versions of an app with a serial function. Invocations go by their request's number, whose
/// last bit is their version.
class SerialTest : public testing::Test {
 protected:
  using Numbers = std::vector<std::uint64_t>;

  static InvocationKey key(std::uint64_t number) { return {{0, number}, 1}; }
  GroupTurns& turns(std::uint64_t number) { return versions.at(number % 2); }

  void fire(std::uint64_t number, const std::string& group, Time fired_at = {}) {
    order::Run run{std::make_shared<const Invocation>(
        Invocation{.request = std::make_shared<const RequestInfo>(RequestInfo{{0, number}}),
                   .serial = 1,
                   .inputs = {store->make_object({.group = group}, {})}})};
    turns(number).join(run.invocation, fired_at, fired_at != Time{}, {}, now += 1us);
    EXPECT_FALSE(turns(number).admit(run));
  }

  /// Those that start.
  Numbers pass(Duration time = {}) {
    for (const Order& order : std::exchange(orders, {})) {
      if (const auto* join = std::get_if<order::JoinGroup>(&order)) {
        groups.join(Incarnation{join->invocation->request->id.serial % 2}, *plan, *join);
      } else if (const auto* stored = std::get_if<order::GroupEndsStored>(&order)) {
        groups.on_stored(storing, *stored);
      } else {
        const auto& leave = std::get<order::LeaveGroup>(order);
        groups.leave(Incarnation{leave.key.request.serial % 2}, leave, now);
      }
    }
    Numbers started;
    for (const NodeInvocation& next : groups.take_turns(now += time)) {
      GroupTurns& own = turns(started.emplace_back(next.key.request.serial));
      auto run = own.on_turn(next.key);
      EXPECT_TRUE(run && own.admit(*run));
    }
    return started;
  }

  std::shared_ptr<const Plan> plan = plan_of({{.name = "f", .is_serial = true}});
  std::shared_ptr<AppStore> store = small_store();
  std::vector<Order> orders;
  std::vector<GroupTurns> versions{{*plan, orders}, {*plan, orders}};
  Incarnation storing{};  ///< The version whose write has ended.
  SerialGroups groups{2s};
  Time now{1000h};
};

class ServedSerialTest : public SerialTest {
 protected:
  ServedSerialTest() {
    versions = std::vector<GroupTurns>{{*plan, orders, true}, {*plan, orders, true}};
  }

  Numbers store_ends_of(std::uint64_t number) {
    storing = Incarnation{number % 2};
    turns(number).on_storing();
    turns(number).on_stored();
    return pass();
  }
};

TEST_F(ServedSerialTest, OnlyAnotherVersionWaitsUntilAnEndWithNoWriteIsStored) {
  for (const std::uint64_t number : {1, 3, 4, 5}) fire(number, "a");
  EXPECT_EQ(pass(), Numbers{1});
  turns(1).finish(key(1), false);
  EXPECT_EQ(pass(), Numbers{3});
  turns(3).finish(key(3), false);
  EXPECT_EQ(pass(1h), Numbers{});
  EXPECT_EQ(store_ends_of(3), Numbers{4});
}

TEST_F(ServedSerialTest, ItAlsoWaitsUntilACancelIsStored) {
  for (const std::uint64_t number : {2, 3, 4}) fire(number, "a");
  EXPECT_EQ(pass(), Numbers{2});
  turns(3).cancel({{0, 3}});
  turns(2).finish(key(2), false);
  EXPECT_EQ(pass(1h), Numbers{});
  EXPECT_EQ(store_ends_of(3), Numbers{4});
}

TEST_F(ServedSerialTest, ALostEngineHasTimeToTakeItsPlacesAgain) {
  for (const std::uint64_t number : {2, 3, 4}) fire(number, "a");
  const Time third_fired_at = now - 1us;
  EXPECT_EQ(pass(), Numbers{2});
  groups.remove(Incarnation{1}, now);
  turns(2).finish(key(2), false);
  EXPECT_EQ(store_ends_of(2), Numbers{});
  fire(3, "a", third_fired_at);
  EXPECT_EQ(pass(2s), Numbers{3});
}

TEST_F(SerialTest, TheNextWaitsUntilWhatTheLastWroteIsStored) {
  fire(1, "a");
  fire(2, "a");
  EXPECT_EQ(pass(), Numbers{1});
  turns(1).on_storing();
  turns(1).finish(key(1), true);
  turns(1).on_stored();  // That write had begun before.
  EXPECT_EQ(pass(), Numbers{});
  turns(1).on_storing();
  turns(1).on_stored();
  EXPECT_EQ(pass(), Numbers{2});
}

TEST_F(SerialTest, OnlyOneThatMayStillRunHoldsItsGroupAfterItsEnd) {
  for (const std::uint64_t number : {1, 2, 3, 4}) fire(number, "a");
  EXPECT_EQ(pass(), Numbers{1});
  turns(2).cancel({{0, 2}});
  turns(1).cancel({{0, 1}});
  EXPECT_EQ(pass(1s), Numbers{});
  EXPECT_EQ(pass(1s), Numbers{3});
  groups.remove(Incarnation{1}, now);
  EXPECT_EQ(pass(1s), Numbers{});
  EXPECT_EQ(pass(1s), Numbers{4});
}

TEST_F(SerialTest, ResumedFiringsTakeTheirOldOrder) {
  fire(1, "a", now - 1s);
  EXPECT_EQ(pass(), Numbers{});
  fire(3, "a");
  fire(2, "a", now - 2s);
  EXPECT_EQ(pass(1s), Numbers{2});
  turns(2).finish(key(2), false);
  EXPECT_EQ(pass(), Numbers{1});
}

TEST_F(SerialTest, ATakeoverHoldsAllGroupsOfItsApp) {
  groups.hold("other", now + 1h, now);
  groups.hold(plan->spec.name, now + 4s, now);
  fire(1, "a");
  fire(2, "b");
  EXPECT_EQ(pass(3s), Numbers{});
  EXPECT_EQ(pass(1s), (Numbers{1, 2}));
  fire(3, "c");
  EXPECT_EQ(pass(), Numbers{3});
}

TEST_F(SerialTest, ACancelledAttemptIsKilledWhateverSharesItsExecutor) {
  SuspendedDeadlines deadlines;
  deadlines.add(1, plan->functions[0].spec, true, now + 1h);
  deadlines.cancel(1, now);
  EXPECT_FALSE(deadlines.must_kill(true, true));
  std::vector<SuspendedDeadlines::Timeout> timeouts;
  deadlines.expire(now + limits::lost_attempt_time, timeouts);
  EXPECT_TRUE(deadlines.must_kill(true, true));
}

TEST_F(SerialTest, ItIsKilledEvenIfItHasNotSuspendedAndOthersHave) {
  AttemptDeadlines deadlines{*plan};
  const auto invocation = std::make_shared<const Invocation>(
      Invocation{.request = std::make_shared<const RequestInfo>(), .serial = 1});
  deadlines.assign({{1, invocation}}, now);
  Report suspended = report::Suspended{};
  deadlines.apply(suspended, now);
  deadlines.assign({{2, invocation}}, now);
  deadlines.cancel(2, now);
  EXPECT_FALSE(deadlines.expire(now));
  EXPECT_TRUE(deadlines.expire(now + limits::lost_attempt_time));
}

TEST_F(SerialTest, ItIsRefusedBesideOneAtATime) {
  EXPECT_THROW(plan_of({{.name = "f", .max_concurrency = 1, .is_serial = true}}), UsageError);
  EXPECT_NO_THROW(plan_of({{.name = "f", .max_concurrency = 2, .is_serial = true}}));
}

TEST_F(SerialTest, EachGroupRunsItsOldestAndNothingStaysBehind) {
  std::mt19937 random{1};
  std::map<std::string, std::deque<std::uint64_t>> lines;
  for (std::uint64_t number = 1; number < 5000; ++number) {
    const std::string group = std::to_string(random() % 5);
    std::deque<std::uint64_t>& line = lines[group];
    Numbers expected;
    if (number < 4000 && random() % 2 == 0) {
      fire(number, group);
      if (line.empty()) expected = {number};
      line.push_back(number);
    } else if (line.size() > 1 && random() % 4 == 0) {
      turns(line.back()).cancel({{0, line.back()}});
      line.pop_back();
    } else if (!line.empty()) {
      turns(line.front()).finish(key(line.front()), false);
      line.pop_front();
      if (!line.empty()) expected = {line.front()};
    }
    ASSERT_EQ(pass(), expected);
  }
  EXPECT_EQ(groups.next_timer(), never);
}

/// Plays a dispatcher whose function has a rate.
struct RatedFunction {
  explicit RatedFunction(Rate rate) : plan{plan_of({{.name = "f", .rate = rate}})} {}

  void tell(Event event) {
    std::vector<Event> events{std::move(event)};
    limiter.sift(Incarnation{1}, *plan, events, now);
  }
  void ask(std::uint64_t serial, bool is_retry = false) {
    tell(event::WantsStart{{{}, serial}, 0, is_retry});
  }
  /// Waits for the next permit, and starts its attempt so much later.
  std::uint64_t start(Duration delay = {}) {
    now = std::max(now, limiter.next_timer());
    const InvocationKey key = limiter.take_permits(now).at(0).key;
    now += delay;
    EXPECT_THAT(limiter.take_permits(now), testing::IsEmpty());
    tell(event::Started{key, 0});
    starts.push_back(now);
    return key.serial;
  }

  std::shared_ptr<const Plan> plan;
  RateLimiter limiter;
  Time now{1000h};
  std::vector<Time> starts;
};

TEST(RateLimiter, NoPeriodHasMoreStartsWhateverDelaysThem) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random{seed};
    const Rate rate{static_cast<std::uint32_t>(1 + random() % 50), 1ms * (1 + random() % 2000)};
    RatedFunction function{rate};
    for (std::uint64_t serial = 0; serial < 200; ++serial) {
      function.ask(serial);
      function.start(random() % 20 == 0 ? 1ms * (random() % 3000) : 1us * (random() % 6000));
    }
    for (std::size_t i = rate.count; i < function.starts.size(); ++i) {
      ASSERT_GE(function.starts[i] - function.starts[i - rate.count], rate.period) << seed;
    }
  }
}

TEST(RateLimiter, ShortDelaysDoNotLowerTheRate) {
  RatedFunction function{{1000, 1s}};
  for (std::uint64_t serial = 0; serial <= 1000; ++serial) function.ask(serial);
  for (std::uint64_t serial = 0; serial <= 1000; ++serial) ASSERT_EQ(function.start(500us), serial);
  EXPECT_LT(function.starts.back() - function.starts.front(), 1010ms);
}

TEST(RateLimiter, AFastRateWaitsOneSpacingFromTheLastAttemptThatMayHaveStarted) {
  RatedFunction function{{10, 1s}};
  const Time until = function.now + 4s;
  function.limiter.add(Incarnation{1}, function.plan, {until}, function.now);
  function.ask(1);
  function.start();
  EXPECT_GE(function.now, until + 100ms);
  EXPECT_THAT(function.limiter.records, testing::IsEmpty());
}

TEST(RateLimiter, ASlowRateKeepsItsSpacingWhereverACrashComes) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random{seed};
    RatedFunction function{{1, 1h}};
    RateLimiter& limiter = function.limiter;
    GateHistory disk;
    bool has_permit = false;
    const auto restart = [&] {
      limiter = {};
      limiter.add(Incarnation{1}, function.plan, disk, function.now);
      function.ask(1);
      has_permit = false;
    };
    restart();
    while (function.starts.size() < 20) {
      const auto dice = random() % 20;
      if (dice == 0) {
        restart();
      } else if (dice < 5) {
        function.now += 1min * (random() % 40);
      } else if (dice < 10 && !limiter.records.empty()) {
        const RateLimiter::Record record = limiter.records.front();
        limiter.records.erase(limiter.records.begin());
        disk.last_starts[record.function] = record.time;
        if (record.is_stored) *record.is_stored = true;
      } else if (std::exchange(has_permit, false)) {
        function.tell(event::Started{{{}, 1}, 0});
        function.starts.push_back(function.now);
        function.ask(1);
      } else {
        has_permit = !limiter.take_permits(function.now).empty();
      }
    }
    for (std::size_t i = 1; i < function.starts.size(); ++i) {
      ASSERT_GE(function.starts[i] - function.starts[i - 1], 1h) << seed;
    }
  }
}

TEST(RateLimiter, ASlowRateWaitsNoLongerForARestart) {
  RatedFunction function{{1, 1h}};
  const Time last = function.now - 50min;
  function.limiter.add(Incarnation{1}, function.plan, {function.now, {{"f", last}}}, function.now);
  function.ask(1);
  EXPECT_GE(function.limiter.next_timer(), last + 1h);
  EXPECT_LT(function.limiter.next_timer(), last + 1h + 1s);
}

TEST(RateLimiter, APermitThatIsLostWithAWorkerCountsAsUsedAndHoldsNobodyUp) {
  RatedFunction function{{2, 1s}};
  function.ask(1);
  function.ask(2);
  ASSERT_THAT(function.limiter.take_permits(function.now), testing::SizeIs(1));
  const Time lost_at = function.now;
  function.tell(event::PermitLost{{{}, 1}});
  EXPECT_EQ(function.start(), 2U);
  EXPECT_GE(function.now, lost_at + 500ms);
  EXPECT_LT(function.now, lost_at + 1s);
}

TEST(RatedRetry, OneThatHasThePermitAndNoExecutorMovesWithItsCount) {
  const auto plan = plan_of({{.name = "f", .rate = Rate{1, 1s}}, {.name = "long"}});
  const auto permit = [](Bench& to, InvocationKey key) {
    to.dispatcher.apply(order::MayStart{key}, to.now);
    to.settle();
  };
  Bench full{plan, 1};
  const InvocationKey key = full.run(0);
  permit(full, key);
  full.end(full.busy().front(), report::Failed{"no"});
  full.run(1);
  full.pass(1s);
  EXPECT_EQ(full.dispatcher.take_back(key), nullptr);  // It has no permit yet.
  permit(full, key);
  const InvocationPtr moved = full.dispatcher.take_back(key);
  ASSERT_NE(moved, nullptr);

  Bench other{plan, 1};
  other.dispatcher.apply(order::Run{moved}, other.now);
  permit(other, key);
  EXPECT_EQ(other.running(other.busy().front()).attempt, 2U);
}

TEST(RateLimiter, ARetryGoesFirstAndAMovedInvocationKeepsItsPermit) {
  RatedFunction function{{1, 1s}};
  function.ask(1);
  function.ask(2);
  EXPECT_EQ(function.limiter.take_permits(function.now).size(), 1U);
  function.ask(1);
  EXPECT_EQ(function.start(), 1U);
  function.ask(1, true);
  EXPECT_EQ(function.start(), 1U);
  function.limiter.cancel(Incarnation{1}, {}, function.now);
  EXPECT_THAT(function.limiter.take_permits(function.now + 2s), testing::IsEmpty());
  EXPECT_EQ(function.limiter.next_timer(), never);
}

}  // namespace
}  // namespace sakia::impl
