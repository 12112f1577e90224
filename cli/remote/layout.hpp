// Text for a person. Nothing that passes through here can control a terminal.
#pragma once

#include <sakia/time.hpp>
#include "cli/table.hpp"
#include "sdk/client/json.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::remote {

/// Each line of `text` with `indent` before it and a line break after it.
std::string indented(std::string_view text, std::string_view indent);

/// The start of its first line.
std::string gist(std::string_view text);

std::string number(const Json& count);
/// With commas between.
std::string joined(const Json& texts);

/// Such as "250us", "1.5s" and "3h 20m".
std::string roughly(Duration duration);
/// Such as "3m 5s ago" and "in 2s"; empty if there is no time.
std::string from_now(const Json& time);

/// The event-time triggers of those apps, or of those requests' apps. Empty if there are none.
std::string table_of_watermarks(const std::vector<Json>& owners, const char* app_key);

}  // namespace sakia::impl::remote
