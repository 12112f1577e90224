#include "actors/schedules/tick_tracker.hpp"
#include "actors/schedules/timetable.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Time utc(const std::string& text) {
  absl::Time time;
  EXPECT_TRUE(absl::ParseTime("%Y-%m-%d %H:%M", text, &time, nullptr));
  return absl::ToChronoTime(time);
}

/// In UTC, without the year.
std::vector<std::string> three_ticks(const char* cron, const char* zone, const char* after) {
  const Timetable timetable{{.cron = cron, .zone = zone}};
  std::vector<std::string> ticks;
  for (Time time = utc(after); ticks.size() < 3;) {
    time = timetable.next(time);
    ticks.push_back(format_tick(time).substr(5, 11));
  }
  return ticks;
}

// In 2021, the clocks of Paris went from 2:00 to 3:00 on 28 March, and from 3:00 to 2:00 on 31
// October, both at 1:00 UTC.

TEST(Timetable, ASkippedTimeTicksOnceAsTheClocksJump) {
  EXPECT_THAT(three_ticks("30 2 * * *", "Europe/Paris", "2021-03-27 00:00"),
              ElementsAre("03-27T01:30", "03-28T01:00", "03-29T00:30"));
  EXPECT_THAT(three_ticks("0,30 2,3 * * *", "Europe/Paris", "2021-03-28 00:00"),
              ElementsAre("03-28T01:00", "03-28T01:30", "03-29T00:00"));
}

TEST(Timetable, ARepeatedTimeTicksOnlyTheFirstTime) {
  EXPECT_THAT(three_ticks("30 2 * * *", "Europe/Paris", "2021-10-30 00:00"),
              ElementsAre("10-30T00:30", "10-31T00:30", "11-01T01:30"));
  EXPECT_EQ(three_ticks("30 2 * * *", "Europe/Paris", "2021-10-31 01:10").front(), "11-01T01:30");
}

TEST(Timetable, OneForEveryHourKeepsItsPace) {
  EXPECT_THAT(three_ticks("30 * * * *", "Europe/Paris", "2021-03-28 00:00"),
              ElementsAre("03-28T00:30", "03-28T01:30", "03-28T02:30"));
  EXPECT_THAT(three_ticks("30 * * * *", "Europe/Paris", "2021-10-31 00:00"),
              ElementsAre("10-31T00:30", "10-31T01:30", "10-31T02:30"));
}

TEST(Timetable, EveryCountsFrom1970) {
  const Timetable timetable{{.every = 1500ms}};
  EXPECT_EQ(format_tick(timetable.next(utc("2021-01-01 00:00"))), "2021-01-01T00:00:01.5Z");
  EXPECT_EQ(format_tick(timetable.last(Time{}, utc("2021-01-01 00:00") + 1s)),
            "2021-01-01T00:00:00Z");
}

/// Watches the zone's clock minute by minute, and applies the manual's rule.
std::vector<Time> watched_ticks(const Cron& cron, const absl::TimeZone& zone, Time from, Time to) {
  const auto shown = [&](Time time) {
    const auto civil = absl::ToCivilMinute(absl::FromChrono(time), zone);
    return Cron::Minute{std::chrono::minutes{civil - absl::CivilMinute{1970}}};
  };
  std::vector<Time> ticks;
  Cron::Minute latest = shown(from);
  for (Time time = from + 1min; time <= to; time += 1min) {
    bool has_passed_one = false;
    while (latest < shown(time)) has_passed_one |= cron.matches(latest += 1min);
    if (cron.has_every_hour() ? cron.matches(shown(time)) : has_passed_one) ticks.push_back(time);
  }
  return ticks;
}

TEST(Timetable, FollowsTheRuleThroughAnyChangeOfTheClocks) {
  // They have changes of an hour, of half an hour, at midnight, and of a whole day.
  const std::map<std::string, std::vector<std::string>> changes{
      {"Europe/Paris", {"2021-03-27", "2021-10-30"}},
      {"Australia/Lord_Howe", {"2021-04-03", "2021-10-02"}},
      {"America/Havana", {"2021-03-13", "2021-11-06"}},
      {"Pacific/Apia", {"2011-12-29"}}};
  std::mt19937 random{1};
  for (const auto& [name, days] : changes) {
    absl::TimeZone zone;
    ASSERT_TRUE(absl::LoadTimeZone(name, &zone));
    for (const char* text : {"*/7 * * * *", "0 * * * *", "45 * * * *", "10 * * * 0", "0 0 * * *",
                             "*/20 0-3 * * *", "45 1,2 * * *", "59 23 * * *"}) {
      for (const std::string& day : days) {
        SCOPED_TRACE(name + " " + text + " " + day);
        const Time from = utc(day + " 00:00");
        const std::vector<Time> ticks = watched_ticks(Cron{text}, zone, from, from + 72h);
        const Timetable timetable{{.cron = text, .zone = name}};
        for (Time time = from; !ticks.empty() && time < ticks.back();
             time += std::chrono::seconds{random() % 900}) {
          const auto next = std::ranges::upper_bound(ticks, time);
          ASSERT_EQ(format_tick(timetable.next(time)), format_tick(*next));
          if (next == ticks.begin() || random() % 10 != 0) continue;
          ASSERT_EQ(timetable.last(ticks.front(), time), *(next - 1));
        }
      }
    }
  }
}

/// Plays a server with one schedule, which ticks each second.
struct TickingServer {
  void start() {
    writing.clear();
    tracker = TickTracker{positions};
    deploy(true);
  }
  void deploy(bool has_schedule) {
    tracker.set_schedules(has_schedule ? std::vector{schedule} : std::vector<TimetablePtr>{},
                          deployed_at, now);
  }
  void store(const TickTracker::Write& write) {
    positions.erase(write.key);
    if (write.position) positions[write.key] = *write.position;
    if (write.ticking) ticks.push_back((*write.position - epoch) / 1s);
  }
  void begin_writes() {
    if (tracker.next_timer() > now) return;
    for (const auto& write : tracker.take_due(now)) writing.push_back(write);
  }
  void pass(Duration time) {
    now += time;
    for (begin_writes(); !writing.empty(); begin_writes()) {
      store(writing.front());
      tracker.on_stored(writing.front());
      writing.pop_front();
    }
  }

  const TimetablePtr schedule = std::make_shared<Timetable>(ScheduleSpec{.every = 1s, .run = "f"});
  const Time epoch = utc("2021-01-01 00:00");
  const Time deployed_at = epoch + 100ms;
  Time now = deployed_at;
  TickTracker tracker;
  std::deque<TickTracker::Write> writing;
  std::map<std::string, Time> positions;
  std::vector<std::int64_t> ticks;
};

TEST(TickTracker, ALateServerMakesUpForEachTickAndAFrozenOneForTheLast) {
  TickingServer server;
  server.start();
  for (const Duration time : {0s, 1s, 3s, 60s, 1s}) server.pass(time);
  EXPECT_THAT(server.ticks, ElementsAre(1, 2, 3, 4, 64, 65));
}

TEST(TickTracker, TicksMissedWhileStoppedOrPausedBecomeOne) {
  TickingServer server;
  server.now += 3s;  // It died before it had stored a position.
  server.start();
  server.pass(0s);
  server.start();
  server.pass(3s);
  server.tracker.set_paused(true);
  server.pass(3s);
  EXPECT_EQ(server.tracker.next_timer(), never);
  server.tracker.set_paused(false);
  server.pass(0s);
  EXPECT_THAT(server.ticks, ElementsAre(3, 6, 9));
}

TEST(TickTracker, ARemovedScheduleIsForgotten) {
  TickingServer server;
  server.start();
  server.pass(1s);
  server.deploy(false);
  server.pass(3s);
  EXPECT_TRUE(server.positions.empty());
  server.deploy(true);
  server.pass(0s);
  server.pass(1s);
  EXPECT_THAT(server.ticks, ElementsAre(1, 5));
}

TEST(TickTracker, AClockThatIsSetBackRepeatsNothingUnlessItWasFarOff) {
  TickingServer server;
  server.start();
  for (const Duration time : {0s, 2s, -2s, 2s, 1s}) server.pass(time);
  EXPECT_THAT(server.ticks, ElementsAre(1, 2, 3));
  server.pass(48h);
  server.now -= 48h;
  server.writing.push_back(server.tracker.take_due(server.now).at(0));
  server.pass(0s);
  server.pass(1s);
  EXPECT_EQ(server.ticks.back(), 4);
}

TEST(TickTracker, NoCrashOrRefusalRepeatsATickOrLosesTheLast) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random{seed};
    TickingServer server;
    server.start();
    for (int step = 0; step < 100; ++step) {
      server.now += std::chrono::milliseconds{random() % 1500};
      server.begin_writes();
      const auto fate = random() % 8;
      if (fate == 0 && !server.writing.empty()) server.store(server.writing.front());
      if (fate <= 1) server.start();
      if (fate == 2) server.deploy(true);
      if (fate == 3 && !server.writing.empty()) {
        server.tracker.on_refused(server.writing.front(), random() % 2 == 0, server.now);
        server.writing.clear();
      }
      if (fate > 4) server.pass(0s);
    }
    server.pass(1s);
    ASSERT_EQ(std::ranges::adjacent_find(server.ticks, std::greater_equal{}), server.ticks.end());
    ASSERT_EQ(server.ticks.back(), (server.now - server.epoch) / 1s);
  }
}

}  // namespace
}  // namespace sakia::impl
