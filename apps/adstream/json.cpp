#include "json.hpp"

#include <sakia/error.hpp>
#include <sakia/lines.hpp>

#include <simdjson.h>

#include <charconv>
#include <cstdint>
#include <optional>

namespace adstream {
namespace {

namespace dom = simdjson::dom;

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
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

/// Gives the cause if the line is malformed, or else null. The parser reads a little past the
/// line's end, so it copies one that is not `padded`.
const char* read_event(std::string_view line, bool padded, Views& found) {
  static dom::parser parser;
  if (line.size() > longest_line) return "it is longer than 1 MiB";
  dom::object event;
  if (parser.parse(line.data(), line.size(), !padded).get(event) != simdjson::SUCCESS) {
    return "it is not one JSON object in UTF-8";
  }
  std::optional<std::string_view> type;
  std::optional<std::string_view> ad;
  std::optional<double> time;
  for (const auto [name, value] : event) {
    if (name == "event_type") type = read_text(value);
    if (name == "ad_id") ad = read_text(value);
    if (name == "event_time") time = read_time(value);
  }
  if (!type) return "it has no text for event_type";
  if (!ad) return "it has no text for ad_id";
  if (const char* fault = fault_of_time(time.value_or(-1))) return fault;
  if (type == "view") {
    found.views.push_back(
        {static_cast<std::int64_t>(time.value_or(0)), static_cast<std::uint32_t>(ad->size())});
    found.ads += *ad;
  } else if (type != "click" && type != "purchase" && found.rejects.types.count++ == 0) {
    found.rejects.types.first = sample(*type);
  }
  return nullptr;
}

}  // namespace

void read_events(std::string_view lines, Views& found) {
  for (sakia::LineReader reader{lines}; const auto next = reader.next();) {
    std::string_view line = *next;
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    const std::size_t after = (lines.data() + lines.size()) - (line.data() + line.size());
    const char* cause = read_event(line, after >= simdjson::SIMDJSON_PADDING, found);
    if (cause == nullptr || found.rejects.lines.count++ > 0) continue;
    found.rejects.lines.first = sample(line);
    found.rejects.lines.cause = cause;
  }
}

std::map<std::string, std::vector<std::string>> read_campaigns(const std::string& path) {
  try {
    const simdjson::padded_string file = simdjson::padded_string::load(path);
    std::string_view text = file;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    dom::parser parser;
    const dom::object table = parser.parse(text.data(), text.size());
    std::map<std::string, std::vector<std::string>> campaigns;
    for (const auto [campaign, ads] : table) {
      for (const std::string_view ad : dom::array{ads}) {
        campaigns[std::string{campaign}].emplace_back(ad);
      }
    }
    return campaigns;
  } catch (const simdjson::simdjson_error& error) {
    throw sakia::Fatal{"cannot read " + path + R"( as {"campaign": ["ad", ...], ...}: )" +
                       error.what()};
  }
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
