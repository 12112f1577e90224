// Nexmark's events, and the lines that its queries write.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace nexmark {

using Number = std::int64_t;

enum class Kind { person, auction, bid };

/// The fields that the queries use. Those of the other kinds are empty.
struct Event {
  Kind kind = Kind::bid;
  Number date_time = 0;
  std::string_view extra;
  Number id = 0;  ///< Of a person or an auction.

  std::string_view name;
  std::string_view city;
  std::string_view state;

  Number seller = 0;
  Number category = 0;
  Number expires = 0;

  Number auction = 0;
  Number bidder = 0;
  Number price = 0;
};

/// Takes any JSON object that has its kind's fields, in any order, and throws for all else. The
/// event's text is valid until this thread's next call.
Event parse(std::string_view line);

/// One value of a line.
struct Column {
  // NOLINTBEGIN(google-explicit-constructor): written as `csv({1, "a"})`
  Column(Number value) : number{value}, is_number{true} {}
  Column(std::string_view value) : text{value} {}
  Column(const std::string& value) : text{value} {}
  // NOLINTEND(google-explicit-constructor)

  std::string_view text;
  Number number = 0;
  bool is_number = false;
};

/// The values with commas between them. Text is quoted if it needs to be.
std::string csv(std::initializer_list<Column> columns);

/// `number / 1000`, with three decimals.
std::string thousandths(Number number);

}  // namespace nexmark
