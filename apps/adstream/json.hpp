// All that the ad stream reads and writes as JSON.
#pragma once

#include "tally.hpp"

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace adstream {

inline constexpr std::size_t longest_line = 1 << 20;

/// Adds the events in `lines` to `found`, and skips blank lines. Not thread-safe.
void read_events(std::string_view lines, Views& found);

/// The ads of each campaign. Throws `sakia::Fatal`.
std::map<std::string, std::vector<std::string>> read_campaigns(const std::string& path);

/// The start of any bytes, as printable ASCII.
std::string sample(std::string_view bytes);

/// UTF-8 `text` as a JSON string.
std::string to_json(std::string_view text);

}  // namespace adstream
