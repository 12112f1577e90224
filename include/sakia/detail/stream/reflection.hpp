// Finds the fields of a plain struct, so that it needs no macro to be stored. Not part of the API.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

namespace sakia::detail::stream {

inline constexpr std::size_t most_fields = 16;

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands for any field's value
};

/// The most values that initialise a `T`.
template <class T, class... Fields>
constexpr std::size_t count_fields() {
  if constexpr (sizeof...(Fields) <= most_fields && requires { T{Fields{}..., AnyField{}}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

#define SAKIA_DETAIL_FIELDS(size, ...) \
  if constexpr (count == (size)) {     \
    auto& [__VA_ARGS__] = value;       \
    return std::tie(__VA_ARGS__);      \
  }

/// A tuple of references to the fields.
template <class T>
auto fields_of([[maybe_unused]] T& value) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  if constexpr (count == 0) return std::tuple<>{};
  SAKIA_DETAIL_FIELDS(1, a)
  SAKIA_DETAIL_FIELDS(2, a, b)
  SAKIA_DETAIL_FIELDS(3, a, b, c)
  SAKIA_DETAIL_FIELDS(4, a, b, c, d)
  SAKIA_DETAIL_FIELDS(5, a, b, c, d, e)
  SAKIA_DETAIL_FIELDS(6, a, b, c, d, e, f)
  SAKIA_DETAIL_FIELDS(7, a, b, c, d, e, f, g)
  SAKIA_DETAIL_FIELDS(8, a, b, c, d, e, f, g, h)
  SAKIA_DETAIL_FIELDS(9, a, b, c, d, e, f, g, h, i)
  SAKIA_DETAIL_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  SAKIA_DETAIL_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  SAKIA_DETAIL_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  SAKIA_DETAIL_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  SAKIA_DETAIL_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  SAKIA_DETAIL_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  SAKIA_DETAIL_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
}

#undef SAKIA_DETAIL_FIELDS

}  // namespace sakia::detail::stream
