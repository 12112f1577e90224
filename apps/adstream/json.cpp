#include "json.hpp"

#include <sakia/error.hpp>

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace adstream {
namespace {

namespace dom = simdjson::dom;

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::size_t longest_line = 1 << 20;
constexpr std::int64_t year_2100 = 4'102'444'800'000;

std::optional<std::string_view> read_text(dom::element value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? std::optional{text} : std::nullopt;
}

/// A number, or digits in quotes as the original benchmark writes it.
std::optional<double> read_time(dom::element value) {
  double time = -1;
  if (const auto text = read_text(value)) {
    if (std::from_chars(text->begin(), text->end(), time).ptr != text->end()) return std::nullopt;
  } else if (value.get(time) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  return time;
}

/// Null if it can be milliseconds. A date from 1973 to 2100 in another unit has another size.
const char* fault_of_time(double time) {
  const auto is_date_in = [time](double units_per_second) {
    return time >= 1e8 * units_per_second && time < year_2100 / 1000.0 * units_per_second;
  };
  if (is_date_in(1)) return "its event_time is in seconds; give milliseconds since 1970";
  if (time >= 0 && time < year_2100) return nullptr;
  if (is_date_in(1e6)) return "its event_time is in microseconds; give milliseconds since 1970";
  if (is_date_in(1e9)) return "its event_time is in nanoseconds; give milliseconds since 1970";
  return "it has no event_time in milliseconds since 1970, before the year 2100";
}

/// Calls `read` with the file's object. `form` says what that should look like.
template <class Read>
auto read_file(const std::string& path, const char* form, Read read) {
  try {
    const simdjson::padded_string file = simdjson::padded_string::load(path);
    std::string_view text = file;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    dom::parser parser;
    return read(dom::object{parser.parse(text.data(), text.size())});
  } catch (const std::exception& error) {
    throw sakia::Fatal{"cannot read " + path + " as " + form + ": " + error.what()};
  }
}

}  // namespace

Event read_event(std::string_view line) {
  static dom::parser parser;
  static std::string padded;  // The parser reads a little past the line's end.
  const auto malformed = [](const char* fault) { return Event{{}, {}, 0, fault}; };
  if (line.size() > longest_line) return malformed("it is longer than 1 MiB");
  padded.reserve(line.size() + simdjson::SIMDJSON_PADDING);
  dom::object event;
  if (parser.parse(padded.assign(line)).get(event) != simdjson::SUCCESS) {
    return malformed("it is not one JSON object in UTF-8");
  }
  std::optional<std::string_view> type;
  std::optional<std::string_view> ad;
  std::optional<double> time;
  for (const auto [name, value] : event) {
    if (name == "event_type") type = read_text(value);
    if (name == "ad_id") ad = read_text(value);
    if (name == "event_time") time = read_time(value);
  }
  if (!type) return malformed("it has no text for event_type");
  if (!ad) return malformed("it has no text for ad_id");
  if (const char* fault = fault_of_time(time.value_or(-1))) return malformed(fault);
  return {*type, *ad, static_cast<std::int64_t>(time.value_or(0))};
}

std::map<std::string, std::vector<std::string>> read_campaigns(const std::string& path) {
  return read_file(path, R"({"campaign": ["ad", ...], ...})", [](dom::object table) {
    std::map<std::string, std::vector<std::string>> campaigns;
    for (const auto [campaign, ads] : table) {
      for (const std::string_view ad : dom::array{ads}) {
        campaigns[std::string{campaign}].emplace_back(ad);
      }
    }
    return campaigns;
  });
}

Window read_window(const std::string& path) {
  const char* form =
      "whole numbers for length_ms, and optionally slide_ms, lateness_ms and idle_ms";
  return read_file(path, form, [](dom::object table) {
    const std::chrono::milliseconds length{std::int64_t{table["length_ms"]}};
    Window window{length, length, {}, {}};
    for (const auto [name, value] : table) {
      const std::chrono::milliseconds given{std::int64_t{value}};
      if (name == "slide_ms") {
        window.slide = given;
      } else if (name == "lateness_ms") {
        window.lateness = given;
      } else if (name == "idle_ms") {
        window.idle = given;
      } else if (name != "length_ms") {
        throw sakia::Error{"it has " + to_json(name)};
      }
    }
    return window;
  });
}

std::string sample(std::string_view bytes) {
  constexpr std::size_t longest = 300;
  std::string text{bytes.substr(0, longest)};
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string to_json(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string json = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ') {
      json += {'\\', 'u', '0', '0', hex[byte / 16], hex[byte % 16]};
      continue;
    }
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

}  // namespace adstream
