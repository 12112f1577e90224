#include "server/gateway/log_cursor.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <charconv>

namespace sakia::impl {

LogCursor LogCursor::parse(std::string_view text) {
  LogCursor cursor;
  for (std::string_view rest = text == "0" ? "" : text; !rest.empty();) {
    std::string_view entry = take_until(rest, ',');
    Place& place = cursor.places[std::string{take_until(entry, ':')}];
    for (std::uint64_t* number : {&place.run, &place.number}) {
      const std::string_view digits = take_until(entry, ':');
      std::from_chars(digits.begin(), digits.end(), *number);
    }
  }
  if (cursor.text() == text) return cursor;
  throw UsageError{quote(text) +
                   " is no place in a cluster's log; pass an answer's \"next\", or 0"};
}

std::string LogCursor::text() const {
  std::string text;
  for (const auto& [node, place] : places) {
    text.append(text.empty() ? "" : ",").append(node).append(":");
    text.append(std::to_string(place.run)).append(":").append(std::to_string(place.number));
  }
  return text.empty() ? "0" : text;
}

}  // namespace sakia::impl
