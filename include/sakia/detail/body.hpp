// Makes entry points of a workflow's lambdas and plain functions. Not part of the API.
#pragma once

#include <sakia/abi.h>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/object.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

namespace sakia::detail {

/// What a body takes after its context: nothing (`void`), one `Value` or `all` of them.
template <class Parameter>
struct Takes {
  using Value = Parameter;
  static constexpr bool all = false;
};

template <class T>
struct Takes<std::span<T>> {
  using Value = std::remove_const_t<T>;
  static constexpr bool all = true;
};

Takes<void> takes(const std::function<void(Context&)>*);
template <class Ctx, class Parameter>
Takes<std::remove_cvref_t<Parameter>> takes(const std::function<void(Ctx&, Parameter)>*);

template <class F>
concept UntypedBody = std::is_void_v<std::invoke_result_t<F, Context&>>;

template <class F>
concept TypedBody = requires(F f) {
  takes(static_cast<decltype(std::function{f})*>(nullptr));
};

template <class F>
auto takes_of() {
  static_assert(UntypedBody<F> || TypedBody<F>,
                "a function takes (sakia::Context&), (sakia::Context&, T) or (sakia::Context&, "
                "std::span<const T>), and returns nothing: it answers with ctx.reply or ctx.send");
  if constexpr (!UntypedBody<F> && TypedBody<F>) {
    return decltype(takes(static_cast<decltype(std::function{std::declval<F>()})*>(nullptr))){};
  } else {
    return Takes<void>{};
  }
}

/// The type of the inputs of the callable `F`, or `void` if it reads them itself.
template <class F>
using ValueOf = typename decltype(takes_of<F>())::Value;

/// Another attempt would see the same bytes, so a mismatch is fatal.
template <class T>
T decode_input(const Object& input) {
  try {
    return input.as<T>();
  } catch (const Error& error) {
    throw Fatal{"an input with the key \"" + std::string{input.key()} +
                "\" does not fit its parameter: " + error.what()};
  }
}

/// Calls `Source::get()` with the inputs that it asks for.
template <class Source>
void call_body(Context& ctx) {
  auto body = Source::get();
  using Value = ValueOf<decltype(body)>;
  const std::span<const Object> inputs = ctx.inputs();
  if constexpr (UntypedBody<decltype(body)>) {
    body(ctx);
  } else if constexpr (decltype(takes_of<decltype(body)>())::all) {
    // Not a vector, whose `bool`s make no span.
    const auto values = std::make_unique<Value[]>(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) values[i] = decode_input<Value>(inputs[i]);
    body(ctx, std::span{values.get(), inputs.size()});
  } else if constexpr (!std::is_void_v<Value>) {
    if (inputs.size() != 1) {
      throw Fatal{"it takes one value, but was given " + std::to_string(inputs.size()) +
                  " inputs; take a std::span to get them all"};
    }
    body(ctx, decode_input<Value>(inputs.front()));
  }
}

template <class F>
struct StatelessSource {
  static F get() { return F{}; }
};

template <auto Function>
struct ConstantSource {
  static auto get() { return Function; }
};

// Hidden, as `this_module` is.
#pragma GCC visibility push(hidden)

/// An entry point that is registered before `main`, so that the launcher has it too.
class RegisteredBody {
 public:
  explicit RegisteredBody(sakia_status (*run)(const sakia_attempt*))
      : symbol_{symbol_at(this)}, registration_{symbol_.c_str(), run} {}

  /// Its place in the binary: unique, as a type's name is not, and the same in every process.
  static std::string symbol_at(const RegisteredBody* body) {
    return "body@" + std::to_string(reinterpret_cast<std::intptr_t>(body) -
                                    reinterpret_cast<std::intptr_t>(&this_module));
  }

 private:
  std::string symbol_;
  Registration registration_;
};

template <class Source>
struct Registered {
  static inline const RegisteredBody body{&enter<&call_body<Source>>};
};

#pragma GCC visibility pop

}  // namespace sakia::detail
