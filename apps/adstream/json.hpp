// All that the ad stream reads and writes as JSON.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace adstream {

struct Event {
  std::string_view type;
  std::string_view ad;
  std::int64_t time = 0;        ///< In milliseconds since 1970.
  const char* fault = nullptr;  ///< Why its line is malformed, if it is.
};

/// The event's text is valid until the next call. Not thread-safe.
Event read_event(std::string_view line);

/// The ads of each campaign. Throws `sakia::Fatal`.
std::map<std::string, std::vector<std::string>> read_campaigns(const std::string& path);

struct Window {
  std::chrono::milliseconds length;
  std::chrono::milliseconds slide;
  std::chrono::milliseconds lateness;
  std::optional<std::chrono::milliseconds> idle;
};

/// Throws `sakia::Fatal`.
Window read_window(const std::string& path);

/// The start of any bytes, as printable ASCII.
std::string sample(std::string_view bytes);

/// UTF-8 `text` as a JSON string.
std::string to_json(std::string_view text);

}  // namespace adstream
