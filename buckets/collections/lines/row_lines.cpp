#include "buckets/collections/lines/row_lines.hpp"

#include <sakia/error.hpp>
#include <sakia/lines.hpp>
#include "core/byte_order_mark.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <simdjson.h>
#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

namespace sakia::impl {
namespace {

namespace base64 = boost::beast::detail::base64;
using Json = nlohmann::ordered_json;

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

void add_bytes(Json& line, const std::string& name, const std::string& bytes) {
  if (simdjson::validate_utf8(bytes)) {
    line[name] = bytes;
  } else {
    line[name + "_base64"] = to_base64(bytes);
  }
}

using Members = std::map<std::string_view, simdjson::dom::element>;

/// None for null.
std::optional<std::string> bytes_in(const Members& line, const std::string& name,
                                    std::size_t most) {
  const std::string coded = name + "_base64";
  if (line.contains(name) == line.contains(coded)) {
    throw UsageError{"it needs either " + quote(name) + " or " + quote(coded)};
  }
  const simdjson::dom::element given = line.at(line.contains(name) ? name : coded);
  if (given.is_null()) return std::nullopt;
  std::string_view text;
  if (given.get(text) != simdjson::SUCCESS) {
    throw UsageError{"its " + name + " must be text in quotes"};
  }
  std::string bytes{text};
  if (line.contains(coded)) {
    bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
    if (to_base64(bytes) != text) throw UsageError{"its " + quote(coded) + " is not base64"};
  }
  if (bytes.size() <= most) return bytes;
  throw UsageError{"its " + name + " passes the limit of " + format_size(most)};
}

Time expiry_in(const Members& line) {
  using std::chrono::milliseconds;
  constexpr std::int64_t latest = std::chrono::floor<milliseconds>(Duration::max()).count();
  const auto given = line.find("expires_at");
  if (given == line.end()) return never;
  std::int64_t time = 0;
  if (given->second.get(time) != simdjson::SUCCESS || time <= 0 || time > latest) {
    throw UsageError{R"(its "expires_at" must be a whole number of milliseconds since 1970)"};
  }
  return Time{milliseconds{time}};
}

/// A parser takes many bytes of memory for each number or bracket, and a row has almost none.
void refuse_structure(std::string_view line) {
  constexpr std::size_t most_signs = 4096;
  if (line.size() <= most_signs) return;
  std::size_t signs = 0;
  bool is_in_text = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '"') is_in_text = !is_in_text;
    if (is_in_text && line[at] == '\\') ++at;
    if (is_in_text || line[at] == ' ' || ++signs <= most_signs) continue;
    throw UsageError{R"(it is not one JSON object such as {"key": "a", "value": "b"}; )"
                     "its key and value must be text in quotes"};
  }
}

Row parse_line(std::string_view text, simdjson::dom::parser& parser) {
  if (text.find('\0') != std::string_view::npos || !simdjson::validate_utf8(text)) {
    throw UsageError{"it is not text in UTF-8; save the file as that"};
  }
  refuse_structure(text);
  simdjson::dom::object object;
  if (parser.parse(text.data(), text.size()).get(object) != simdjson::SUCCESS) {
    throw UsageError{R"(it is not one JSON object, such as {"key": "a", "value": "b"})"};
  }
  static const std::vector<std::string> names{"key", "value", "key_base64", "value_base64",
                                              "expires_at"};
  Members line;
  for (const auto [name, value] : object) {
    if (std::ranges::count(names, name) == 0) {
      throw UsageError{"it has the unknown member " + quote(name) + suggest(name, names)};
    }
    if (!line.emplace(name, value).second) throw UsageError{"it has " + quote(name) + " twice"};
  }
  auto key = bytes_in(line, "key", limits::key_size);
  if (!key) throw UsageError{"its key must be text in quotes"};
  auto value = bytes_in(line, "value", limits::value_size);
  const Time expires = expiry_in(line);
  if (!value) return {std::move(*key)};
  return {std::move(*key), std::make_shared<const std::string>(std::move(*value)), {}, expires};
}

}  // namespace

std::string to_lines(std::span<const Row> rows) {
  std::string text;
  for (const Row& row : rows) {
    Json line;
    add_bytes(line, "key", row.key);
    row.value ? add_bytes(line, "value", *row.value) : void(line["value"] = nullptr);
    if (row.expires != never) {
      line["expires_at"] = row.expires.time_since_epoch() / std::chrono::milliseconds{1};
    }
    text.append(line.dump()) += '\n';
  }
  return text;
}

std::vector<Row> parse_lines(std::string_view text) {
  text = without_byte_order_mark(text);
  std::vector<Row> rows;
  simdjson::dom::parser parser;
  LineReader lines{text};
  for (std::size_t number = 1; const auto line = lines.next(); ++number) {
    if (line->find_first_not_of(" \t") == std::string_view::npos) continue;
    try {
      rows.push_back(parse_line(*line, parser));
    } catch (const UsageError& error) {
      throw UsageError{"line " + std::to_string(number) + ": " + error.what()};
    }
  }
  return rows;
}

void move_expiries(std::span<Row> rows, Duration ahead) {
  const auto whole = std::chrono::round<std::chrono::milliseconds>(ahead);
  for (Row& row : rows) {
    if (row.expires != never) row.expires = later(row.expires, whole);
  }
}

}  // namespace sakia::impl
