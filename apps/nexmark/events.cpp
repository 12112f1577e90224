#include "events.hpp"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <stdexcept>

namespace nexmark {
namespace {

namespace json = simdjson::ondemand;

constexpr std::size_t longest_line = 1 << 20;

constexpr unsigned bit_of(Kind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr unsigned person = bit_of(Kind::person);
constexpr unsigned auction = bit_of(Kind::auction);
constexpr unsigned bid = bit_of(Kind::bid);

struct Field {
  std::string_view name;
  unsigned kinds;  ///< Those that must have it.
  Number Event::*number = nullptr;
  std::string_view Event::*text = nullptr;
};

constexpr std::array<Field, 12> fields{{
    {"date_time", person | auction | bid, &Event::date_time},
    {"auction", bid, &Event::auction},
    {"bidder", bid, &Event::bidder},
    {"price", bid, &Event::price},
    {"extra", person | auction | bid, nullptr, &Event::extra},
    {"id", person | auction, &Event::id},
    {"seller", auction, &Event::seller},
    {"category", auction, &Event::category},
    {"expires", auction, &Event::expires},
    {"name", person, nullptr, &Event::name},
    {"city", person, nullptr, &Event::city},
    {"state", person, nullptr, &Event::state},
}};

/// For each kind, a bit for each field that it must have.
constexpr std::array<unsigned, 3> required = [] {
  std::array<unsigned, 3> bits{};
  for (std::size_t kind = 0; kind < bits.size(); ++kind) {
    for (std::size_t at = 0; at < fields.size(); ++at) {
      bits[kind] |= (fields[at].kinds >> kind & 1) << at;
    }
  }
  return bits;
}();

/// `quoted` is followed by the rest of its line, and by padding.
bool is_named(json::raw_json_string quoted, std::string_view name) {
  return std::memcmp(quoted.raw(), name.data(), name.size()) == 0 &&
         quoted.raw()[name.size()] == '"';
}

/// Gives the field's bit, or 0 if there is no such field or the value has another type. As a
/// template, it compares names with no loop or call.
template <std::size_t At = 0>
[[gnu::always_inline]] inline unsigned read_field(json::raw_json_string name, json::value& value,
                                                  Event& event) {
  if constexpr (At == fields.size()) {
    return 0;
  } else {
    constexpr Field field = fields[At];
    if (!is_named(name, field.name)) return read_field<At + 1>(name, value, event);
    if constexpr (field.number != nullptr) {
      return value.get(event.*field.number) == simdjson::SUCCESS ? 1U << At : 0;
    } else {
      return value.get(event.*field.text) == simdjson::SUCCESS ? 1U << At : 0;
    }
  }
}

Kind kind_of(std::string_view name) {
  if (name == "bid") return Kind::bid;
  if (name == "auction") return Kind::auction;
  if (name == "person") return Kind::person;
  throw std::invalid_argument{R"(its kind is not "person", "auction" or "bid")"};
}

void require_json(bool holds) {
  if (!holds) throw std::invalid_argument{"it is not one JSON object in UTF-8"};
}

json::document read_document(std::string_view line) {
  struct Reader {
    json::parser parser;
    std::string padded;  ///< The parser reads a little past the line's end.
  };
  thread_local Reader of_thread;
  auto& [parser, padded] = of_thread;
  if (line.size() > longest_line) throw std::invalid_argument{"it is longer than 1 MiB"};
  const std::size_t size = line.size() + simdjson::SIMDJSON_PADDING;
  if (padded.size() < size) padded.resize(size);
  std::memcpy(padded.data(), line.data(), line.size());
  json::document document;
  require_json(parser.iterate(padded.data(), line.size(), size).get(document) == simdjson::SUCCESS);
  return document;
}

bool needs_quotes(std::string_view text) {
  if (text.empty()) return true;
  // Letters and digits come after all that need quotes. This skips them, eight at a time.
  constexpr std::uint64_t ones = 0x0101010101010101;
  for (std::uint64_t eight = 0; text.size() >= sizeof eight; text.remove_prefix(sizeof eight)) {
    std::memcpy(&eight, text.data(), sizeof eight);
    if (((eight - ones * '-') & ~eight & ones * 0x80) != 0) break;
  }
  return std::any_of(text.begin(), text.end(), [](char letter) {
    return letter <= ',' && (letter == ',' || letter == '"' || letter == '\r' || letter == '\n');
  });
}

}  // namespace

Event parse(std::string_view line) {
  Event event;
  std::string_view kind;
  unsigned found = 0;
  json::document document = read_document(line);
  json::object object;
  require_json(document.get(object) == simdjson::SUCCESS);
  for (auto next : object) {
    json::field field;
    require_json(std::move(next).get(field) == simdjson::SUCCESS);
    if (!is_named(field.key(), "kind")) {
      found |= read_field(field.key(), field.value(), event);
    } else if (field.value().get(kind) != simdjson::SUCCESS) {
      kind = {};
    }
  }
  require_json(document.current_location().error() == simdjson::OUT_OF_BOUNDS);  // Nothing follows.
  event.kind = kind_of(kind);
  if (const unsigned missing = required[static_cast<std::size_t>(event.kind)] & ~found) {
    const Field& field = fields[__builtin_ctz(missing)];
    throw std::invalid_argument{
        std::string{field.text != nullptr ? "it has no text for " : "it has no whole number for "}
            .append(field.name)};
  }
  return event;
}

std::string csv(std::initializer_list<Column> columns) {
  constexpr std::size_t longest_number = 20;
  std::size_t room = 0;
  for (const Column& column : columns) room += 2 * column.text.size() + longest_number + 1;
  std::string line(room, '\0');
  char* end = line.data();
  for (const Column& column : columns) {
    if (&column != columns.begin()) *end++ = ',';
    if (column.is_number) {
      end = std::to_chars(end, end + longest_number, column.number).ptr;
    } else if (!needs_quotes(column.text)) {
      end = std::copy(column.text.begin(), column.text.end(), end);
    } else {
      *end++ = '"';
      for (const char letter : column.text) end = std::fill_n(end, letter == '"' ? 2 : 1, letter);
      *end++ = '"';
    }
  }
  line.resize(end - line.data());
  return line;
}

std::string thousandths(Number number) {
  std::string text = std::to_string(number);
  const std::size_t sign = number < 0 ? 1 : 0;
  if (text.size() - sign < 4) text.insert(sign, 4 - (text.size() - sign), '0');
  return text.insert(text.size() - 3, 1, '.');
}

}  // namespace nexmark
