#include "server/api/timestamp.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <absl/time/time.h>

#include <algorithm>

namespace sakia::impl {

std::string format_timestamp(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromChrono(time), absl::UTCTimeZone());
}

Time parse_timestamp(std::string_view text) {
  // RFC 3339 allows a space for the T. Any other space was a bare + in a query.
  std::string spelled{text};
  constexpr std::size_t date_size = 10;
  if (spelled.find(' ') == date_size) spelled[date_size] = 'T';
  std::ranges::replace(spelled, ' ', '+');

  absl::Time time;
  const bool is_time = spelled.find('\0') == std::string::npos &&  // Abseil would stop there.
                       absl::ParseTime(absl::RFC3339_full, spelled, &time, nullptr);
  const auto year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
  if (!is_time || year < 1678 || year > 2261) {
    throw UsageError{quote(text) + " is not a time such as 2031-05-17T09:30:00.25Z, " +
                     "from the year 1678 to 2261"};
  }
  return absl::ToChronoTime(time);
}

}  // namespace sakia::impl
