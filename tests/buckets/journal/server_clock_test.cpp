#include "buckets/journal/server_clock.hpp"

#include "core/units.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr Time noon{std::chrono::days{20'000} + 12h};

Time time_of_clock(const ServerClock& clock, const ClockReading& now) {
  return clock.clock().at(now.uptime);
}

TEST(ServerClock, CountsTheTimeAwayAndNoStepWithinOneStartOfTheMachine) {
  const ClockAnchor stored = ClockAnchor::decode(ClockAnchor{{"boot", 10s, noon}, noon}.encode());
  for (const Duration step : {parse_duration("2d"), -parse_duration("1.5d"), Duration{}}) {
    const ClockReading later{"boot", 70s, noon + 60s + step};
    const ServerClock clock{stored, later};
    EXPECT_EQ(time_of_clock(clock, later), noon + 60s);
    EXPECT_EQ(clock.lag(later), step);
    EXPECT_EQ(stored.is_outdated_by(clock.anchor(later)), step != Duration{});
  }
  EXPECT_EQ(parse_duration("1.5d"), 36h);
}

TEST(ServerClock, GoesByTheSystemClockAcrossARebootButNeverBack) {
  const ClockAnchor stored{{"first", 1h, noon + 48h}, noon};
  EXPECT_EQ(stored.time_at({"second", 2h, noon + 51h}), noon + 3h);
  EXPECT_EQ(stored.time_at({"second", 2h, Time{}}), noon);
}

TEST(ServerClock, CatchingUpMakesNothingExpireSooner) {
  std::mt19937 dice{1};
  const auto some_time = [&] { return Duration{1min} * (1 + dice() % 5000); };
  for (int round = 0; round < 200; ++round) {
    ClockReading now{"boot", 1h, noon};
    ServerClock clock{Clock{now.system - now.uptime}};
    std::vector<std::pair<Time, Duration>> ends;  // By the clock, and by uptime.
    for (int turn = 0; turn < 10; ++turn) {
      ends.emplace_back(time_of_clock(clock, now), now.uptime);
      const Duration passed = some_time() / 10;
      now = {"boot", now.uptime + passed, now.system + passed + some_time() - some_time()};
      clock.catch_up(now);
      const Time time = time_of_clock(clock, now);
      ASSERT_EQ(time, now.system);
      for (const auto& [ended_at, uptime] : ends) {
        if (now.uptime >= uptime + 24h) continue;
        ASSERT_GT(clock.expiry(ended_at, 24h), time) << round;
        ASSERT_GE(ended_at, clock.cutoff(time, 24h)) << round;
      }
    }
    EXPECT_LT(ends.back().first, clock.cutoff(noon + 2400h, 24h));
  }
}

}  // namespace
}  // namespace sakia::impl
