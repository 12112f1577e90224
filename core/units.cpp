#include "core/units.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <limits>
#include <optional>
#include <span>

namespace sakia::impl {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t worth;
};

constexpr std::uint64_t kilo = 1000;
constexpr std::uint64_t mega = 1000 * kilo;
constexpr std::uint64_t giga = 1000 * mega;

// Largest first. Durations count nanoseconds.
constexpr std::array time_units{Unit{"d", 86400 * giga}, Unit{"h", 3600 * giga},
                                Unit{"m", 60 * giga},    Unit{"s", giga},
                                Unit{"ms", mega},        Unit{"us", kilo}};
constexpr std::array size_units{Unit{"TiB", 1024 * limits::gib},
                                Unit{"GiB", limits::gib},
                                Unit{"MiB", limits::mib},
                                Unit{"KiB", limits::kib},
                                Unit{"B", 1},
                                Unit{"", 1},
                                Unit{"TB", 1000 * giga},
                                Unit{"GB", giga},
                                Unit{"MB", mega},
                                Unit{"KB", kilo},
                                Unit{"kB", kilo}};

/// Reads digits, optional decimals and one of `units`. Too large a value gives the largest one.
std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  constexpr std::string_view digits = "0123456789";
  const auto take = [&text](std::string_view characters) {
    const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
    text.remove_prefix(taken.size());
    return taken;
  };
  const std::string_view whole = take(digits);
  const std::string_view point = take(".");
  const std::string_view decimals = take(digits);
  take(" ");
  const auto unit = std::ranges::find(units, text, &Unit::name);
  if (whole.empty() || point.size() != (decimals.empty() ? 0 : 1) || unit == units.end()) {
    return std::nullopt;
  }

  std::uint64_t value = 0;
  for (auto digit = decimals.rbegin(); digit != decimals.rend(); ++digit) {
    value = (value + (*digit - '0') * unit->worth) / 10;
  }
  std::uint64_t scaled = 0;
  bool overflow = false;
  for (const char digit : whole) {
    overflow = overflow || __builtin_mul_overflow(scaled, 10, &scaled) ||
               __builtin_add_overflow(scaled, (digit - '0') * unit->worth, &scaled);
  }
  overflow = overflow || __builtin_add_overflow(value, scaled, &value);
  return overflow ? std::numeric_limits<std::uint64_t>::max() : value;
}

/// `value` in `unit`, with at most two decimals.
std::string in_unit(std::uint64_t value, const Unit& unit) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.2f",
                static_cast<double>(value) / static_cast<double>(unit.worth));
  std::string text{digits.data()};
  text.erase(text.find_last_not_of('0') + 1);
  if (std::isdigit(text.back()) == 0) text.pop_back();
  return text;
}

}  // namespace

Duration parse_duration(std::string_view text) {
  const auto nanoseconds = parse_quantity(text, time_units);
  if (!nanoseconds) {
    throw UsageError{
        quote(text) +
        " is not a duration; write a number and a unit: 250us, 100ms, 2s, 5m, 1h or 7d"};
  }
  if (*nanoseconds > static_cast<std::uint64_t>(limits::duration.count())) {
    throw UsageError{quote(text) + " is too long a duration; the limit is ten years"};
  }
  return Duration{*nanoseconds};
}

Duration parse_timeout(std::string_view text) {
  const Duration timeout = parse_duration(text);
  if (timeout == Duration{}) throw UsageError{"it must be more than zero"};
  return timeout;
}

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || end != text.end() || count < least || count > most) {
    throw UsageError{quote(text) + " is not a number from " + std::to_string(least) + " to " +
                     std::to_string(most)};
  }
  return count;
}

std::uint64_t parse_size(std::string_view text) {
  const auto bytes = parse_quantity(text, size_units);
  if (!bytes) {
    throw UsageError{quote(text) + " is not a size; write it like 512, 64KiB, 100MB or 2GiB"};
  }
  if (*bytes > static_cast<std::uint64_t>(std::numeric_limits<std::int64_t>::max())) {
    throw UsageError{quote(text) + " is too large a size; it must be below 8 EiB"};
  }
  return *bytes;
}

Rate parse_rate(std::string_view text) {
  std::string plain{text};
  std::erase(plain, ' ');
  const std::size_t slash = plain.find('/');
  const std::string per = slash == std::string::npos ? "" : plain.substr(slash + 1);
  const bool has_number = !per.empty() && per.front() >= '0' && per.front() <= '9';
  const auto period = parse_quantity(has_number ? per : "1" + per, time_units);
  Rate rate;
  const char* last = plain.data() + std::min(slash, plain.size());
  const auto [end, error] = std::from_chars(plain.data(), last, rate.count);
  if (error != std::errc{} || end != last || rate.count == 0 || !period || *period == 0 ||
      *period > static_cast<std::uint64_t>(limits::duration.count())) {
    throw UsageError{quote(text) +
                     " is not a rate; write a whole number from 1 and a period: 50/s, 100/m, "
                     "1000/h, 5/d or 3/10s"};
  }
  rate.period = Duration{*period};
  return rate;
}

std::string format_duration(Duration duration) {
  if (duration == Duration::zero()) return "0s";
  const bool negative = duration < Duration::zero();
  const auto count = static_cast<std::uint64_t>(duration.count());
  const std::uint64_t length = negative ? 0 - count : count;
  // Hours and minutes only when whole: "90s" reads better than "1.5m". Days count as hours.
  const auto* unit =
      std::find_if(time_units.begin() + 1, time_units.end() - 1, [&](const Unit& next) {
        return next.worth > giga ? length % next.worth == 0 : length >= next.worth;
      });
  return (negative ? "-" : "") + in_unit(length, *unit) + std::string{unit->name};
}

std::string format_rate(Rate rate) {
  const auto nanoseconds = static_cast<std::uint64_t>(rate.period.count());
  const auto* unit = std::ranges::find(time_units, nanoseconds, &Unit::worth);
  return std::to_string(rate.count) + "/" +
         (unit == time_units.end() ? format_duration(rate.period) : std::string{unit->name});
}

std::string format_size(std::uint64_t bytes) {
  const auto* unit = std::ranges::find_if(
      size_units, [&](const Unit& next) { return bytes >= next.worth || next.worth == 1; });
  return in_unit(bytes, *unit) + " " + std::string{unit->name};
}

}  // namespace sakia::impl
