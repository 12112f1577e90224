// What the compiler checks of a `Flow`. Not part of the API.
#pragma once

#include <sakia/detail/flow_codec.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sakia::detail {

class AnyValue;

template <class T>
concept IsValue = std::is_base_of_v<AnyValue, std::decay_t<T>>;

template <class... T>
struct Types {
  static constexpr std::size_t size = sizeof...(T);
};

template <class... A, class... B>
Types<A..., B...> operator+(Types<A...>, Types<B...>);

/// A value with no type only orders steps, and is no argument.
template <class T>
concept OnlyOrders = IsValue<T> && std::is_void_v<typename T::Type>;

template <class... Given>
using Arguments =
    decltype((Types<>{} + ... + std::conditional_t<OnlyOrders<Given>, Types<>, Types<Given>>{}));

template <class Given>
struct Holds {
  using Type = Owning<Given>;
};
template <IsValue Given>
struct Holds<Given> {
  using Type = typename Given::Type;
};

/// It is no template and no overload set, so its parameters can be read.
template <class F>
concept HasSignature = requires(F f) {
  std::function{f};
};

template <class Result, class... Parameters>
Types<Parameters...> parameters_in(const std::function<Result(Parameters...)>&);

template <class F>
using ParametersOf = decltype(parameters_in(std::function{std::declval<F>()}));

template <bool TakesContext, class... Parameters>
struct Signature {
  static constexpr bool takes_context = TakesContext;
  using Taken = Types<Parameters...>;
};

template <class... Parameters>
Signature<false, Parameters...> split_context(Types<Parameters...>);
template <class... Parameters>
Signature<true, Parameters...> split_context(Types<Context&, Parameters...>);
template <class... Parameters>
Signature<true, Parameters...> split_context(Types<const Context&, Parameters...>);

/// A generic lambda gets views.
template <class F, class... Given>
auto signature_of(Types<Given...> /*arguments*/) {
  if constexpr (HasSignature<F>) {
    return decltype(split_context(ParametersOf<F>{})){};
  } else {
    constexpr bool is_plain = std::is_invocable_v<F, View<typename Holds<Given>::Type>...>;
    return Signature<!is_plain, View<typename Holds<Given>::Type>...>{};
  }
}

template <class F, bool TakesContext, class... Taken>
auto result_of(Signature<TakesContext, Taken...> /*signature*/) {
  if constexpr (TakesContext) {
    return std::invoke_result<F, Context&, Taken...>{};
  } else {
    return std::invoke_result<F, Taken...>{};
  }
}

template <class Taken>
inline constexpr bool is_writable =
    std::is_lvalue_reference_v<Taken> && !std::is_const_v<std::remove_reference_t<Taken>>;
template <class T>
inline constexpr bool is_writable<std::span<T>> = !std::is_const_v<T>;

// Compilers print the names of these templates' parameters beside their types.

template <std::size_t Argument, class Given, class Taken>
constexpr bool check_value() {
  constexpr bool fits = std::is_same_v<Given, Owning<Taken>>;
  static_assert(fits,
                "a step is given a value of another type than its function takes; see Argument, "
                "Given and Taken above");
  return fits;
}

template <std::size_t Argument, class Given, class Taken>
constexpr bool check_constant() {
  constexpr bool cuts = std::is_floating_point_v<Given> && std::is_integral_v<Owning<Taken>>;
  constexpr bool fits = std::is_same_v<Owning<Given>, Owning<Taken>> ||
                        (std::is_convertible_v<Given, Owning<Taken>> && !cuts);
  static_assert(fits,
                "a step is given a constant that does not convert to what its function takes; see "
                "Argument, Given and Taken above");
  return fits;
}

template <std::size_t Argument, class Given, class Taken>
constexpr bool check_argument() {
  constexpr bool is_sound = !is_writable<Taken> && !std::is_pointer_v<std::decay_t<Taken>>;
  static_assert(is_sound,
                "a step's arguments are read-only and come from another process; take a value, a "
                "const reference, a std::string_view or a std::span<const T>");
  if constexpr (!is_sound) {
    return false;
  } else if constexpr (IsValue<Given>) {
    return check_value<Argument, typename Given::Type, Taken>();
  } else {
    return check_constant<Argument, Given, Taken>();
  }
}

template <class... Given, class... Taken, std::size_t... Index>
constexpr bool check_arguments(Types<Given...> /*given*/, Types<Taken...> /*taken*/,
                               std::index_sequence<Index...> /*positions*/) {
  constexpr bool are_as_many = sizeof...(Given) == sizeof...(Taken);
  static_assert(are_as_many,
                "a step is given more or fewer arguments than its function takes; see Given and "
                "Taken above");
  if constexpr (are_as_many) {
    return (check_argument<Index + 1, Given, Taken>() && ...);
  } else {
    return false;
  }
}

/// The bytes of a constant, as a `Taken`.
template <class Taken, class Given>
std::string constant_for(const Given& constant) {
  Temporaries temporaries;
  if constexpr (std::is_same_v<Owning<const Given>, Taken>) {
    return std::string{to_bytes(constant, temporaries)};
  } else {
    const auto converted = static_cast<Taken>(constant);
    if constexpr (std::is_integral_v<Given> && std::is_integral_v<Taken>) {
      if (std::cmp_not_equal(+constant, +converted)) {
        throw UsageError{"the constant " + std::to_string(constant) +
                         " is out of range for the parameter of its step"};
      }
    }
    return std::string{to_bytes(converted, temporaries)};
  }
}

/// The function's name, with no namespace and no template arguments.
template <auto Function>
std::string name_of_function() {
  const std::string_view pretty = __PRETTY_FUNCTION__;
  constexpr std::string_view lead = "Function = ";
  std::string name;
  int depth = 0;
  for (const char letter : pretty.substr(pretty.find(lead) + lead.size())) {
    if (depth == 0 && (letter == ';' || letter == ']' || letter == '[')) break;
    if (letter == '<') ++depth;
    if (depth == 0) name += letter;
    if (letter == '>') --depth;
  }
  return name.substr(name.find_last_of(":& ") + 1);
}

}  // namespace sakia::detail
