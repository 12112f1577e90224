// How a pipeline stores users' keys, events and aggregates. Not part of the API.
//
// A value is its parts, one after another, with no names or types. Its *shape* is a text that tells
// the types, and so whether two programs read the bytes alike.
#pragma once

#include <sakia/detail/stream/bytes.hpp>
#include <sakia/detail/stream/reflection.hpp>

#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sakia::detail::stream {

enum class Form { none, whole, real, text, time, optional, record, list };

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
inline constexpr bool is_time = false;
template <class Rep, class Period>
inline constexpr bool is_time<std::chrono::duration<Rep, Period>> = true;
template <class Unit>
inline constexpr bool is_time<std::chrono::sys_time<Unit>> = true;

template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};

template <class T>
concept NamesFields = requires(T value) {
  std::tuple_cat(value.fields());
};

template <class T>
concept Container = requires(T list, typename T::value_type element) {
  list.insert(list.end(), std::move(element));
};

template <class T>
constexpr Form form_of() {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return sizeof(T) <= sizeof(std::uint64_t) ? Form::whole : Form::none;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return Form::real;
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    return Form::text;
  } else if constexpr (is_time<T>) {
    return Form::time;
  } else if constexpr (is_optional<T>) {
    return Form::optional;
  } else if constexpr (!std::is_class_v<T> || !std::is_default_constructible_v<T>) {
    return Form::none;
  } else if constexpr (TupleLike<T> || NamesFields<T>) {
    return Form::record;
  } else if constexpr (std::is_aggregate_v<T>) {
    return count_fields<T>() <= most_fields ? Form::record : Form::none;
  } else {
    return Container<T> ? Form::list : Form::none;
  }
}

/// A tuple of references to a record's parts.
template <class T>
auto parts_of(T& record) {
  using Plain = std::remove_const_t<T>;
  if constexpr (TupleLike<Plain>) {
    return std::apply([](auto&... part) { return std::tie(part...); }, record);
  } else if constexpr (NamesFields<Plain>) {
    return const_cast<Plain&>(record).fields();  // So that a class needs only one such method.
  } else {
    return fields_of(record);
  }
}

template <class T>
struct ElementOf {
  using Type = typename T::value_type;
};
template <class T>
requires requires { typename T::mapped_type; }
struct ElementOf<T> {
  using Type = std::pair<typename T::key_type, typename T::mapped_type>;
};

/// Tells whether the types of `Parts`, a tuple of references, can be stored.
template <class Parts, bool MayView>
struct AreStorable;

/// With `MayView`, it may have a `std::string_view`, which is stored as its text.
template <class T, bool MayView = true>
constexpr bool is_storable() {
  constexpr Form form = form_of<T>();
  if constexpr (form == Form::record) {
    return AreStorable<decltype(parts_of(std::declval<T&>())), MayView>::value;
  } else if constexpr (form == Form::optional || form == Form::list) {
    return is_storable<typename ElementOf<T>::Type, MayView>();
  } else {
    return form != Form::none && (MayView || !std::is_same_v<T, std::string_view>);
  }
}

template <class... Parts, bool MayView>
struct AreStorable<std::tuple<Parts&...>, MayView>
    : std::bool_constant<((!std::is_const_v<Parts> && is_storable<Parts, MayView>()) && ...)> {};

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
auto count_of(T time) {
  if constexpr (requires { time.count(); }) {
    return time.count();
  } else {
    return time.time_since_epoch().count();
  }
}

template <class T>
void put(std::string& out, const T& value) {
  constexpr Form form = form_of<T>();
  if constexpr (form == Form::whole && std::is_unsigned_v<T>) {
    put_unsigned(out, value);
  } else if constexpr (form == Form::whole) {
    put_signed(out, static_cast<std::int64_t>(value));
  } else if constexpr (form == Form::real) {
    put_unsigned(out, std::bit_cast<BitsOf<T>>(value));
  } else if constexpr (form == Form::text) {
    put_text(out, value);
  } else if constexpr (form == Form::time) {
    stream::put(out, count_of(value));
  } else if constexpr (form == Form::optional) {
    put_unsigned(out, value ? 1 : 0);
    if (value) stream::put(out, *value);
  } else if constexpr (form == Form::record) {
    std::apply([&](const auto&... part) { (stream::put(out, part), ...); }, parts_of(value));
  } else {
    put_unsigned(out, value.size());
    for (const typename T::value_type& element : value) stream::put(out, element);
  }
}

/// Views in `value` point into `in`.
template <class T>
void take(std::string_view& in, T& value) {
  constexpr Form form = form_of<T>();
  if constexpr (form == Form::whole) {
    value = static_cast<T>(take_number(in));
  } else if constexpr (form == Form::real) {
    value = std::bit_cast<T>(static_cast<BitsOf<T>>(take_number(in)));
  } else if constexpr (form == Form::text) {
    value = take_text(in);
  } else if constexpr (form == Form::time) {
    auto count = count_of(T{});
    stream::take(in, count);
    value = T{decltype(T{} - T{}){count}};
  } else if constexpr (form == Form::optional) {
    value.reset();
    if (take_number(in) != 0) stream::take(in, value.emplace());
  } else if constexpr (form == Form::record) {
    std::apply([&](auto&... part) { (stream::take(in, part), ...); }, parts_of(value));
  } else {
    value.clear();
    for (std::uint64_t left = take_number(in); left > 0; --left) {
      typename ElementOf<T>::Type element{};
      stream::take(in, element);
      value.insert(value.end(), std::move(element));
    }
  }
}

template <class T>
std::string shape_of();

template <class... Parts>
std::string shapes_of(const std::tuple<Parts&...>* /*types*/) {
  return (std::string{} + ... + shape_of<Parts>());
}

template <class T>
std::string shape_of() {
  constexpr Form form = form_of<T>();
  if constexpr (form == Form::whole || form == Form::real) {
    return {form == Form::real ? 'f' : std::is_unsigned_v<T> ? 'u' : 'i', '0' + sizeof(T)};
  } else if constexpr (form == Form::text) {
    return "t";
  } else if constexpr (form == Form::time) {
    return shape_of<decltype(count_of(T{}))>() + '*' + std::to_string(T::period::num) + '/' +
           std::to_string(T::period::den);
  } else if constexpr (form == Form::record) {
    using Parts = decltype(parts_of(std::declval<T&>()));
    std::string shape = '(' + shapes_of(static_cast<const Parts*>(nullptr)) + ')';
    if constexpr (requires { T::stored_name; }) shape += T::stored_name;
    return shape;
  } else {
    return (form == Form::list ? '[' : '?') + shape_of<typename ElementOf<T>::Type>();
  }
}

/// Writes a value for an error's text.
template <class T>
void show(std::string& out, const T& value) {
  constexpr Form form = form_of<T>();
  if constexpr (std::is_enum_v<T>) {
    out += std::to_string(static_cast<std::int64_t>(value));
  } else if constexpr (form == Form::whole || form == Form::real) {
    out += std::to_string(value);
  } else if constexpr (form == Form::text) {
    out.append("\"").append(value).append("\"");
  } else if constexpr (form == Form::time) {
    stream::show(out, count_of(value));
  } else if constexpr (form == Form::optional) {
    value ? stream::show(out, *value) : static_cast<void>(out += "none");
  } else if constexpr (form == Form::record) {
    out += "{ ";
    std::apply([&](const auto&... part) { ((stream::show(out, part), out += ' '), ...); },
               parts_of(value));
    out += '}';
  } else {
    out.append("[").append(std::to_string(value.size())).append(" elements]");
  }
}

/// A key that is text is its own bytes, so that such keys sort as text does.
template <class K>
void take_key(std::string_view bytes, K& key) {
  if constexpr (form_of<K>() == Form::text) {
    key = bytes;
  } else {
    stream::take(bytes, key);
  }
}

}  // namespace sakia::detail::stream
