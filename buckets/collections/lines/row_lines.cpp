#include "buckets/collections/lines/row_lines.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <simdjson.h>
#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>

namespace sakia::impl {
namespace {

namespace base64 = boost::beast::detail::base64;
using Json = nlohmann::json;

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

/// None for null.
std::optional<std::string> bytes_in(const Json& line, const std::string& name, std::size_t most) {
  const std::string coded = name + "_base64";
  if (line.contains(name) == line.contains(coded)) {
    throw UsageError{"it needs either " + quote(name) + " or " + quote(coded)};
  }
  const Json& given = line.at(line.contains(name) ? name : coded);
  if (given.is_null()) return std::nullopt;
  if (!given.is_string()) throw UsageError{"its " + name + " must be text in quotes"};
  std::string bytes = given;
  if (line.contains(coded)) {
    const auto& text = given.get_ref<const std::string&>();
    bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
    if (to_base64(bytes) != text) throw UsageError{"its " + quote(coded) + " is not base64"};
  }
  if (bytes.size() <= most) return bytes;
  throw UsageError{"its " + name + " passes the limit of " + format_size(most)};
}

Row parse_line(std::string_view text) {
  if (text.find('\0') != std::string_view::npos || !simdjson::validate_utf8(text)) {
    throw UsageError{"it is not text in UTF-8; save the file as that"};
  }
  const Json line = Json::parse(text, nullptr, false);
  if (!line.is_object()) {
    throw UsageError{R"(it is not one JSON object, such as {"key": "a", "value": "b"})"};
  }
  const std::vector<std::string> names{"key", "value", "key_base64", "value_base64"};
  for (const auto& [name, value] : line.items()) {
    if (std::ranges::count(names, name) > 0) continue;
    throw UsageError{"it has the unknown member " + quote(name) + suggest(name, names)};
  }
  auto key = bytes_in(line, "key", limits::key_size);
  if (!key) throw UsageError{"its key must be text in quotes"};
  auto value = bytes_in(line, "value", limits::value_size);
  return {std::move(*key),
          value ? std::make_shared<const std::string>(std::move(*value)) : nullptr};
}

}  // namespace

std::string to_lines(std::span<const Row> rows) {
  std::string text;
  for (const Row& row : rows) {
    Json line;
    add_bytes(line, "key", row.key);
    row.value ? add_bytes(line, "value", *row.value) : void(line["value"] = nullptr);
    text.append(line.dump()) += '\n';
  }
  return text;
}

std::vector<Row> parse_lines(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<Row> rows;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, '\n');
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      rows.push_back(parse_line(line));
    } catch (const UsageError& error) {
      throw UsageError{"line " + std::to_string(number) + ": " + error.what()};
    }
  }
  return rows;
}

}  // namespace sakia::impl
