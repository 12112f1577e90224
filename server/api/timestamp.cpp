#include "server/api/timestamp.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <ctime>

namespace sakia::impl {
namespace {

namespace chrono = std::chrono;

/// Reads a text from the left. After a mismatch, its results mean nothing.
struct Scanner {
  bool skip(std::string_view any_of) {
    const bool found = !rest.empty() && any_of.find(rest.front()) != std::string_view::npos;
    if (found) rest.remove_prefix(1);
    return found;
  }

  [[nodiscard]] bool at_digit() const { return !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; }

  /// So many digits, and then one of `separators` if there are any.
  int number(int digits, int most, std::string_view separators = "") {
    int value = 0;
    for (; digits > 0 && at_digit(); --digits, rest.remove_prefix(1)) {
      value = 10 * value + (rest.front() - '0');
    }
    matches &= digits == 0 && value <= most && (separators.empty() || skip(separators));
    return value;
  }

  std::string_view rest;
  bool matches = true;
};

}  // namespace

std::string format_timestamp(Time time) {
  const auto whole = chrono::floor<chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T.", ::gmtime_r(&seconds, &parts));
  const auto micros = (time - whole) / chrono::microseconds{1};
  return text.data() + std::to_string(1'000'000 + micros).substr(1) + "Z";
}

Time parse_timestamp(std::string_view text) {
  Scanner in{text};
  const chrono::year_month_day date{chrono::year{in.number(4, 2261, "-")},
                                    chrono::month(in.number(2, 12, "-")),
                                    chrono::day(in.number(2, 31, "Tt "))};
  Duration time = chrono::hours{in.number(2, 23, ":")};
  time += chrono::minutes{in.number(2, 59, ":")};
  time += chrono::seconds{in.number(2, 60)};
  if (in.skip(".")) {
    in.matches &= in.at_digit();
    for (Duration unit = chrono::milliseconds{100}; in.at_digit(); unit /= 10) {
      time += in.number(1, 9) * unit;
    }
  }
  if (!in.skip("Zz")) {
    const int sign = in.rest.starts_with('-') ? -1 : 1;
    in.matches &= in.skip("+- ");  // In a query, a bare + reads as a space.
    time -= sign * chrono::hours{in.number(2, 23, ":")};
    time -= sign * chrono::minutes{in.number(2, 59)};
  }
  if (!in.matches || !in.rest.empty() || !date.ok() || date.year() < chrono::year{1678}) {
    throw UsageError{quote(text) + " is not a time such as 2031-05-17T09:30:00.25Z, " +
                     "from the year 1678 to 2261"};
  }
  return chrono::sys_days{date} + time;
}

}  // namespace sakia::impl
