#include "core/cron.hpp"

#include <sakia/error.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <ctime>
#include <random>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

std::tm calendar_of(Cron::Minute minute) {
  const std::time_t seconds = minute.time_since_epoch().count() * 60;
  std::tm shown{};
  ::gmtime_r(&seconds, &shown);
  return shown;
}

/// The first match after Thursday, 1 January 2026, 10:30.
std::string first_match(const char* text) {
  using namespace std::chrono;
  const Cron::Minute start = local_days{year{2026} / January / 1} + minutes{630};
  const std::tm shown = calendar_of(Cron{text}.next(start));
  std::array<char, 32> out{};
  return {out.data(), std::strftime(out.data(), out.size(), "%F %R", &shown)};
}

TEST(Cron, FindsTheNextMatch) {
  for (const auto& [text, expected] : std::initializer_list<std::pair<const char*, const char*>>{
           {"* * * * *", "2026-01-01 10:31"},
           {"30 10 * * *", "2026-01-02 10:30"},
           {" 0\t02  * * * ", "2026-01-02 02:00"},
           {"*/20 * * * *", "2026-01-01 10:40"},
           {"5/20 * * * *", "2026-01-01 10:45"},
           {"0 1-9/4,23 * * *", "2026-01-01 23:00"},
           {"0 0 * * 7", "2026-01-04 00:00"},
           {"0 0 * * SAT-sun", "2026-01-03 00:00"},
           {"0 0 31 feb-Apr *", "2026-03-31 00:00"},
           {"0 0 29 2 *", "2028-02-29 00:00"},
           {"0 0 13 * mon", "2026-01-05 00:00"},
           {"0 0 */10 * mon", "2026-05-11 00:00"},
           {"@hourly", "2026-01-01 11:00"},
           {"@weekly", "2026-01-04 00:00"},
           {"@yearly", "2027-01-01 00:00"}}) {
    EXPECT_EQ(first_match(text), expected) << text;
  }
}

TEST(Cron, SaysWhatIsWrong) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "has 0 fields"},
           {"0 2 * *", "has 4 fields"},
           {"0 0 2 * * *", "for seconds"},
           {"60 * * * *", "minute \"60\" is not a number from 0 to 59"},
           {"0 24 * * *", "hour \"24\""},
           {"0 0 0 * *", "day of the month \"0\""},
           {"0 0 L * *", "day of the month \"L\""},
           {"0 0 * 13 *", "or a name such as \"feb\""},
           {"0 0 * * monday", "or a name such as \"mon\""},
           {"1, * * * *", "minute \"\""},
           {"-1 * * * *", "minute \"\""},
           {"*/0 * * * *", "the step"},
           {"*/90 * * * *", "use \"every\""},
           {"0 22-2 * * *", "runs backwards"},
           {"0 0 30 2 *", "never comes"},
           {"@reboot", "is none of"}}) {
    EXPECT_THAT([&text = text] { Cron{text}; },
                testing::ThrowsMessage<UsageError>(testing::HasSubstr(cause)))
        << text;
  }
}

/// A field's text, and the values that it stands for.
struct DrawnField {
  DrawnField(std::mt19937& random, int least, int most) {
    const auto draw = [&](int from, int to) {
      return std::uniform_int_distribution{from, to}(random);
    };
    for (int parts = draw(1, 2); parts > 0; --parts) {
      const bool is_star = draw(0, 2) == 0;
      const int first = is_star ? least : draw(least, most);
      const int last = is_star ? most : draw(first, most);
      const int step = draw(0, 1) == 0 ? 1 : draw(1, most);
      text += is_star ? "*" : std::to_string(first) + "-" + std::to_string(last);
      text += (step > 1 ? "/" + std::to_string(step) : "") + (parts > 1 ? "," : "");
      for (int value = first; value <= last; value += step) values.insert(value);
    }
  }

  std::string text;
  std::set<int> values;
};

TEST(Cron, AgreesWithAWalkThroughTheCalendar) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random{seed};
    const DrawnField minute{random, 0, 59};
    const DrawnField hour{random, 0, 23};
    const DrawnField day{random, 1, 28};
    const DrawnField month{random, 1, 12};
    const DrawnField weekday{random, 0, 7};
    const std::string text =
        minute.text + " " + hour.text + " " + day.text + " " + month.text + " " + weekday.text;
    const auto is_match = [&](const std::tm& t) {
      const bool by_date = day.values.contains(t.tm_mday);
      const bool by_weekday =
          weekday.values.contains(t.tm_wday) || weekday.values.contains(t.tm_wday + 7);
      const bool needs_both = day.text.starts_with('*') || weekday.text.starts_with('*');
      return minute.values.contains(t.tm_min) && hour.values.contains(t.tm_hour) &&
             month.values.contains(t.tm_mon + 1) &&
             (needs_both ? by_date && by_weekday : by_date || by_weekday);
    };
    const Cron cron{text};
    // It starts shortly before a match, so that the walk has some.
    Cron::Minute time = cron.next(Cron::Minute{std::chrono::minutes{random() % 50'000'000}}) -
                        std::chrono::minutes{1500};
    Cron::Minute expected = cron.next(time);
    for (int step = 0; step < 3000; ++step) {
      time += std::chrono::minutes{1};
      const std::tm shown = calendar_of(time);
      // The model's days end at the 28th, so that every drawn date exists.
      ASSERT_TRUE(shown.tm_mday > 28 || cron.matches(time) == is_match(shown)) << text;
      ASSERT_EQ(cron.matches(time), time == expected) << text;
      if (time == expected) expected = cron.next(time);
    }
  }
}

TEST(Cron, AnyTextIsReadOrRefused) {
  const std::string letters = "0123456789**//--,,@ mon\xff";
  std::mt19937 random{1};
  int read = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = "1 2 3 4 5";
    for (int edit = 0; edit < 2; ++edit) {
      text.insert(random() % (text.size() + 1), 1, letters[random() % letters.size()]);
    }
    try {
      const Cron cron{text};
      ASSERT_TRUE(cron.matches(cron.next({}))) << text;
      ++read;
    } catch (const UsageError&) {
    }
  }
  EXPECT_GT(read, 100);
}

}  // namespace
}  // namespace sakia::impl
