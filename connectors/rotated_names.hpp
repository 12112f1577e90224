// The names that rotation gives to a log's older files.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Whether `name` is `first` with a number or a date after it, such as "a.log.1" for "a.log".
inline bool is_numbered_name(std::string_view name, std::string_view first) {
  if (!name.starts_with(first) || name.size() < first.size() + 2) return false;
  const std::string_view rest = name.substr(first.size());
  return rest.find_first_of(".-_") == 0 &&
         rest.find_first_not_of("0123456789.-_T") == std::string_view::npos;
}

/// Whether two names differ only in their numbers.
inline bool differ_in_numbers(std::string_view a, std::string_view b) {
  const auto shape_of = [](std::string_view name) {
    std::string shape;
    for (const char letter : name) {
      const bool is_digit = letter >= '0' && letter <= '9';
      if (!is_digit || !shape.ends_with('/')) shape += is_digit ? '/' : letter;
    }
    return shape;
  };
  return shape_of(a) == shape_of(b);
}

inline std::string_view stem_of(std::string_view name) { return name.substr(0, name.find('.', 1)); }

/// Whether `name` may be that of a copy of `first`, such as "a.old" or "a-1.log" for "a.log".
inline bool has_stem_of(std::string_view name, std::string_view first) {
  const std::string_view stem = stem_of(first);
  const std::string_view rest = name.substr(std::min(stem.size(), name.size()));
  return name.starts_with(stem) && (rest.empty() || rest.find_first_of(".-_") == 0);
}

}  // namespace sakia::impl
