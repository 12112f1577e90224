// Gives one short compile error for each misuse of a pipeline. Not part of the API.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/plan.hpp>

#include <concepts>
#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace sakia::detail::stream {

/// Stands for a type that an error has left unknown. It passes every check, so no more follow.
struct Unknown {};

template <class... T>
inline constexpr bool has_unknown = (std::is_same_v<T, Unknown> || ...);

template <bool Holds, class T>
using If = std::conditional_t<Holds, T, Unknown>;

/// `Type` is what the user's `Function` returns.
template <class Function, class Event, class... More>
struct Returns {
  static constexpr bool fits = std::is_invocable_v<Function&, const Event&, const More&...>;
  using Given =
      typename std::conditional_t<fits, std::invoke_result<Function&, const Event&, const More&...>,
                                  std::type_identity<Unknown>>::type;

  static_assert(is_portable<Function>,
                "a step runs in another process, where nothing that it captures exists; give a "
                "lambda that starts with [], a plain function, or a pointer to a field");
  static_assert(fits || !is_portable<Function>,
                "a step's function must take the stream's event, by value or const reference; see "
                "Function and Event above");
  static_assert(!std::is_void_v<Given>, "a step's function must return a value");

  using Type = If<is_portable<Function> && !std::is_void_v<Given>, std::decay_t<Given>>;
};

template <class Function, class... More>
struct Returns<Function, Unknown, More...> {
  using Type = Unknown;
};

template <class Function, class Event, class... More>
using ResultOfStep = typename Returns<Function, Event, More...>::Type;

template <class T>
concept Text = std::is_convertible_v<const T&, std::string_view>;

template <class Given>
struct AsText {
  static_assert(Text<Given> || has_unknown<Given>,
                "this must be text, such as a std::string; map events to text before an output");
  using Type = If<Text<Given>, Given>;
};

template <class Given>
struct AsCondition {
  static constexpr bool fits = std::is_constructible_v<bool, Given>;
  static_assert(fits || has_unknown<Given>, "filter's function must return a bool");
  using Type = If<fits, Given>;
};

template <class Given>
struct AsTime {
  static constexpr bool fits =
      is_time<Given> || (std::is_integral_v<Given> && sizeof(Given) == sizeof(Millis));
  static_assert(fits || has_unknown<Given>,
                "an event's time is a std::int64_t of milliseconds since 1970, or a time point of "
                "the system clock");
  using Type = If<fits, Given>;
};

template <class Given>
struct AsElements {
  static_assert(has_unknown<Given>,
                "flat_map's function must return a std::optional or a container");
  using Type = Unknown;
};
template <class T>
struct AsElements<std::optional<T>> {
  using Type = T;
};
template <class Given>
requires requires(const Given& list) { std::begin(list); }
struct AsElements<Given> {
  using Type = std::iter_value_t<decltype(std::begin(std::declval<const Given&>()))>;
};

template <class Given>
struct AsStored {
  static_assert(is_storable<Given>(),
                "a key, a joined event or an aggregate is stored, so it must be made of numbers, "
                "text, containers, and structs of up to 16 fields or with fields(); see Given "
                "above");
  using Type = If<is_storable<Given>(), Given>;
};

template <class Given>
using KeyOf = typename AsStored<std::conditional_t<Text<Given>, std::string, Given>>::Type;

template <class Aggregate, class Value>
struct AsAggregate {
  static constexpr bool adds = requires(Aggregate one, const Value& value) { one.add(value); };
  static constexpr bool merges = requires(Aggregate one, const Aggregate& other) {
    one.merge(other);
  };
  static constexpr bool has_result = requires(const Aggregate& one) { one.result(); };
  static constexpr bool names_result = requires { &Aggregate::result; };
  static constexpr bool is_stored = !has_unknown<typename AsStored<Aggregate>::Type>;
  static constexpr bool owns = is_storable<Aggregate, false>();

  static_assert(adds || has_unknown<Value>,
                "an aggregate needs add(const Value&); see Aggregate and Value above");
  static_assert(merges, "an aggregate needs merge(const Aggregate&), since each executor has one");
  static_assert(has_result || !names_result, "an aggregate's result() must be const");
  static_assert(owns || !is_stored,
                "an aggregate outlives its events, so it must own its text; use std::string");

  using Type =
      If<adds && merges && owns && (has_result || !names_result) && !has_unknown<Value>, Aggregate>;
};

template <class Left, class Right>
struct AsSameKey {
  static constexpr bool fits = std::is_same_v<Left, Right>;
  static_assert(
      fits || has_unknown<Left, Right>,
      "the two sides of a join must have keys of the same type; see Left and Right above");
  using Type = If<fits, Left>;
};

}  // namespace sakia::detail::stream
