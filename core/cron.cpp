#include "core/cron.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>

#include <array>
#include <charconv>
#include <locale>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

struct CronField {
  const char* name;
  unsigned least;
  unsigned most;
  std::span<const std::string_view> words{};  ///< For the values from `least` on.
};

constexpr std::array<std::string_view, 12> month_words{"jan", "feb", "mar", "apr", "may", "jun",
                                                       "jul", "aug", "sep", "oct", "nov", "dec"};
constexpr std::array<std::string_view, 7> weekday_words{"sun", "mon", "tue", "wed",
                                                        "thu", "fri", "sat"};
constexpr unsigned late_sunday = 7;

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> cron_shorthands{{
    {"@hourly", "0 * * * *"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"},
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
}};

bool is_word(std::string_view text, std::string_view word) {
  return boost::iequals(text, word, std::locale::classic());
}

std::vector<std::string> split_at(std::string_view text, const char* separators) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(separators));
  return parts;
}

std::vector<std::string> cron_fields(std::string_view text) {
  std::vector<std::string> fields = split_at(text, " \t\r\n");
  std::erase(fields, "");
  if (fields.size() == 1 && fields.front().starts_with('@')) {
    for (const auto& [word, meaning] : cron_shorthands) {
      if (is_word(fields.front(), word)) return split_at(meaning, " ");
    }
    throw UsageError{quote(text) + " is none of @hourly, @daily, @weekly, @monthly and @yearly"};
  }
  if (fields.size() == 5) return fields;
  throw UsageError{quote(text) + " has " + counted(fields.size(), "field") +
                   ", and needs 5: minute, hour, day of the month, month and day of the week" +
                   (fields.size() > 5 ? R"( (for seconds, write every = "10s"))" : "")};
}

std::optional<unsigned> cron_number(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

unsigned cron_value(std::string_view text, const CronField& field) {
  for (unsigned i = 0; i < field.words.size(); ++i) {
    if (is_word(text, field.words[i])) return field.least + i;
  }
  const auto number = cron_number(text);
  if (number && *number >= field.least && *number <= field.most) return *number;
  throw UsageError{std::string{"the "} + field.name + " " + quote(text) + " is not a number from " +
                   std::to_string(field.least) + " to " + std::to_string(field.most) +
                   (field.words.empty() ? "" : ", or a name such as " + quote(field.words[1]))};
}

/// Adds `*`, `5` or `1-5`, each with an optional `/2`.
void add_cron_range(std::bitset<64>& values, std::string_view text, const CronField& field) {
  const std::size_t slash = text.find('/');
  const std::string_view range = text.substr(0, slash);
  const bool has_step = slash != std::string_view::npos;
  const unsigned step = has_step ? cron_number(text.substr(slash + 1)).value_or(0) : 1;
  if (step == 0 || step > field.most + 1) {
    throw UsageError{"the step in " + quote(text) + " is not a number from 1 to " +
                     std::to_string(field.most + 1) + R"( (for a fixed period, use "every"))"};
  }
  unsigned first = field.least;
  unsigned last = field.most;
  if (range != "*") {
    const std::size_t dash = range.find('-');
    first = cron_value(range.substr(0, dash), field);
    if (dash != std::string_view::npos) {
      last = cron_value(range.substr(dash + 1), field);
      if (field.most == late_sunday && last == 0 && first > 0) last = late_sunday;
    } else if (!has_step) {
      last = first;
    }
  }
  if (first > last) {
    throw UsageError{"the range " + quote(range) + " runs backwards; write two, with a comma"};
  }
  for (unsigned value = first; value <= last; value += step) values.set(value);
}

std::bitset<64> cron_values(std::string_view text, const CronField& field) {
  std::bitset<64> values;
  for (const std::string& range : split_at(text, ",")) add_cron_range(values, range, field);
  return values;
}

}  // namespace

Cron::Cron(std::string_view text) {
  const std::vector<std::string> fields = cron_fields(text);
  minutes_ = cron_values(fields[0], {"minute", 0, 59});
  hours_ = cron_values(fields[1], {"hour", 0, 23});
  days_ = cron_values(fields[2], {"day of the month", 1, 31});
  months_ = cron_values(fields[3], {"month", 1, 12, month_words});
  weekdays_ = cron_values(fields[4], {"day of the week", 0, late_sunday, weekday_words});
  if (weekdays_[late_sunday]) weekdays_.set(0);
  takes_either_day_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');

  // Within 28 years, each date falls on each day of the week.
  using namespace std::chrono;
  const local_days end{year{2028} / January / 1};
  for (local_days day{year{2000} / January / 1}; day < end; day += days{1}) {
    if (matches_day(day)) return;
  }
  throw UsageError{quote(text) + " names a date that never comes"};
}

bool Cron::matches_day(std::chrono::local_days day) const {
  const std::chrono::year_month_day date{day};
  const bool by_date = days_[static_cast<unsigned>(date.day())];
  const bool by_weekday = weekdays_[std::chrono::weekday{day}.c_encoding()];
  return months_[static_cast<unsigned>(date.month())] &&
         (takes_either_day_ ? by_date || by_weekday : by_date && by_weekday);
}

bool Cron::matches(Minute time) const {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const auto minute = static_cast<std::size_t>((time - day).count());
  return minutes_[minute % 60] && hours_[minute / 60] && matches_day(day);
}

Cron::Minute Cron::next(Minute after) const {
  using namespace std::chrono;
  for (Minute time = after + minutes{1};;) {
    const local_days day = floor<days>(time);
    const auto minute = static_cast<std::size_t>((time - day).count());
    if (!matches_day(day)) {
      time = day + days{1};
    } else if (!hours_[minute / 60]) {
      time = floor<hours>(time) + hours{1};
    } else if (!minutes_[minute % 60]) {
      time += minutes{1};
    } else {
      return time;
    }
  }
}

}  // namespace sakia::impl
