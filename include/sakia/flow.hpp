// Workflows from plain typed functions, whose results are their outputs. See docs/flows.md.
#pragma once

#include <sakia/array.hpp>
#include <sakia/detail/composer.hpp>
#include <sakia/detail/flow_builder.hpp>
#include <sakia/detail/flow_types.hpp>
#include <sakia/detail/workflow_steps.hpp>
#include <sakia/error.hpp>
#include <sakia/time.hpp>
#include <sakia/workflow.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia {

namespace detail {

/// A value's place in the flow that is being built.
struct ValueRef {
  std::shared_ptr<FlowBuilder> builder;
  FlowBuilder::ValueId id = 0;
};

class AnyValue {
 public:
  explicit AnyValue(ValueRef ref) : ref_{std::move(ref)} {}

 private:
  friend const ValueRef& ref_of(const AnyValue& value) { return value.ref_; }

  ValueRef ref_;
};

}  // namespace detail

/// Stands for a `T` that each request will compute. A `Value<void>` has no contents: a step that is
/// given one only waits for it. Values exist while a flow's body runs, and are cheap to copy.
template <class T>
class Value : public detail::AnyValue {
  static_assert(std::is_same_v<T, detail::Owning<T>>,
                "a sakia::Value owns its contents; write std::string or std::vector<T>");

 public:
  using Type = T;
  using AtBorder = T;

  explicit Value(detail::ValueRef ref) : AnyValue{std::move(ref)} {}
};

/// As a flow's parameter or result: a vector that callers give or get as its bytes, with no copy,
/// and not as msgpack. See `bytes_of` and `ArrayView`.
template <class T>
class Value<std::span<const T>> : public Value<std::vector<T>> {
 public:
  using AtBorder = std::span<const T>;

  explicit Value(detail::ValueRef ref) : Value<std::vector<T>>{std::move(ref)} {
    detail::check_array_element<T>();
  }
  // NOLINTNEXTLINE(google-explicit-constructor): they differ only to callers
  Value(const Value<std::vector<T>>& vector) : Value{ref_of(vector)} {}
};

/// The result of a step, and the step's settings. They are the manifest's keys of the same names.
template <class T>
class Step : public Value<T> {
 public:
  Step(detail::ValueRef ref, Workflow::Function<void> function)
      : Value<T>{std::move(ref)}, function_{function} {}

  Step timeout(Duration per_attempt) { return after(function_.timeout(per_attempt)); }
  Step attempts(std::uint32_t count) { return after(function_.attempts(count)); }
  Step backoff(Duration first_delay) { return after(function_.backoff(first_delay)); }
  Step max_concurrency(std::uint32_t count) { return after(function_.max_concurrency(count)); }
  Step concurrency(std::uint32_t count) { return after(function_.concurrency(count)); }
  Step rate(std::string limit) { return after(function_.rate(std::move(limit))); }
  Step side_effects(bool has = true) { return after(function_.side_effects(has)); }
  Step reads(std::string collection) { return after(function_.reads(std::move(collection))); }
  Step writes(std::string collection) { return after(function_.writes(std::move(collection))); }

 private:
  Step after(Workflow::Function<void> /*set*/) { return *this; }

  Workflow::Function<void> function_;
};

/// What the body of a `loop` returns. See `until`.
template <class T>
struct Round {
  Value<bool> is_last;
  Value<T> state;
};

namespace detail {

inline FlowBuilder::ValueId id_in(const std::shared_ptr<FlowBuilder>& builder,
                                  const AnyValue& value) {
  if (ref_of(value).builder == builder) return ref_of(value).id;
  throw UsageError{"a sakia::Value of one flow was used in another; pass it as an argument"};
}

template <class First, class... Rest>
std::shared_ptr<FlowBuilder> builder_among(const First& first, const Rest&... rest) {
  if constexpr (IsValue<First>) {
    return ref_of(first).builder;
  } else {
    return builder_among(rest...);
  }
}

/// A value of this type may be sent as a `Buffer`, or be too large to copy for each reader.
template <class T>
inline constexpr bool is_buffer = !std::is_void_v<T> && !Flat<T>;

template <class Given>
auto as_argument(const Given& given) {
  if constexpr (OnlyOrders<Given>) {
    return std::tuple{};
  } else {
    return std::tie(given);
  }
}

template <void (*Body)(Context&), class... Taken, class... Given>
SAKIA_DETAIL_LOCAL FlowBuilder::NodeId add_body(const std::shared_ptr<FlowBuilder>& builder,
                                                std::string_view name, Types<Taken...> /*taken*/,
                                                const Given&... given) {
  std::vector<FlowBuilder::ValueId> inputs;
  std::vector<FlowBuilder::Argument> arguments;
  [[maybe_unused]] const auto add = [&]<class Parameter, class One>(Types<Parameter>,
                                                                    const One& one) {
    if constexpr (IsValue<One>) {
      arguments.push_back({inputs.size()});
      inputs.push_back(id_in(builder, one));
    } else {
      arguments.push_back({std::nullopt, constant_for<Owning<Parameter>>(one)});
    }
  };
  std::apply([&](const auto&... each) { (add(Types<Taken>{}, each), ...); },
             std::tuple_cat(as_argument(given)...));
  const auto wait_for = [&]<class One>([[maybe_unused]] const One& one) {
    if constexpr (OnlyOrders<One>) inputs.push_back(id_in(builder, one));
  };
  (wait_for(given), ...);
  const auto node = builder->add<Body>(name, inputs);
  builder->set_arguments(node, std::move(arguments));
  return node;
}

template <class Source, bool TakesContext, class... Taken, class... Given>
SAKIA_DETAIL_LOCAL FlowBuilder::NodeId add_call(const std::shared_ptr<FlowBuilder>& builder,
                                                std::string_view name,
                                                Signature<TakesContext, Taken...> /*signature*/,
                                                const Given&... given) {
  return add_body<run_step<Source, TakesContext, std::decay_t<Taken>...>>(
      builder, name, Types<Taken...>{}, given...);
}

/// What a workflow's caller would give in the place of that argument.
template <class Given>
struct Border {
  using Type = Owning<Given>;
};
template <class T>
struct Border<std::span<const T>> {
  using Type = std::span<const T>;
};
template <IsValue Given>
struct Border<Given> {
  using Type = typename Given::AtBorder;
};

template <class... Passed, class... Given>
SAKIA_DETAIL_LOCAL FlowBuilder::NodeId add_caller(const std::shared_ptr<FlowBuilder>& builder,
                                                  std::string_view name,
                                                  Types<Passed...> /*passed*/,
                                                  const Given&... given) {
  return add_body<call_from_flow<typename Border<Passed>::Type...>>(
      builder, name, Types<typename Border<Passed>::Type...>{}, given...);
}

template <class Source, class... Given>
SAKIA_DETAIL_LOCAL auto add_step(std::string_view name, const Given&... given) {
  using F = decltype(Source::get());
  using Passed = Arguments<std::decay_t<const Given>...>;
  using Called = decltype(signature_of<F>(Passed{}));
  using Result = decltype(result_of<F>(Called{}));
  constexpr bool has_value = (IsValue<Given> || ...);
  constexpr bool is_callable = requires { typename Result::type; };
  static_assert(has_value, "a step needs a sakia::Value among its arguments, to start it");
  static_assert(is_callable, "a step's generic lambda cannot be called with these arguments");
  if constexpr (is_callable) {
    using Out = Owning<typename Result::type>;
    static_assert(!std::is_pointer_v<Out>,
                  "a step's result goes to another process; return a value");
    if constexpr (has_value && !std::is_pointer_v<Out> &&
                  check_arguments(Passed{}, typename Called::Taken{},
                                  std::make_index_sequence<Passed::size>{})) {
      const auto builder = builder_among(given...);
      const auto node = add_call<Source>(builder, name, Called{}, given...);
      return Step<Out>{{builder, builder->add_output(node, is_buffer<Out>)},
                       builder->function_of(node)};
    } else {
      return *static_cast<Step<Out>*>(nullptr);  // So that one mistake gives one error.
    }
  }
}

}  // namespace detail

/// Adds a step that calls a plain function, and has its name: `step<parse>(text)`. The function may
/// take a `Context&` first. Each argument is a `Value`, or a constant that is copied now.
template <auto Function, class... Arguments>
SAKIA_DETAIL_LOCAL auto step(const Arguments&... arguments) {
  static_assert(std::is_pointer_v<decltype(Function)>, "add a lambda as step(name, lambda, ...)");
  return detail::add_step<detail::ConstantSource<Function>>(detail::name_of_function<Function>(),
                                                            arguments...);
}

/// Adds a step that calls a lambda with no captures. A parameter of the type `auto` gets text as a
/// `std::string_view`, and a vector as a `std::span`.
template <class F, class... Arguments>
SAKIA_DETAIL_LOCAL auto step(std::string_view name, F /*lambda*/, const Arguments&... arguments) {
  constexpr bool stateless = std::is_empty_v<F> && std::is_default_constructible_v<F>;
  static_assert(!std::is_pointer_v<F>, "add a plain function f as step<f>(...)");
  static_assert(stateless || std::is_pointer_v<F>,
                "a step runs in another process, where nothing that it captures exists; start the "
                "lambda with [] and pass the data as an argument of the step");
  if constexpr (stateless) return detail::add_step<detail::StatelessSource<F>>(name, arguments...);
}

/// Adds a step that runs a whole workflow, as a child request. Each argument is one of its inputs,
/// and its result is an `Out`. Both are encoded as for the caller of a flow.
template <class Out, class... Arguments>
SAKIA_DETAIL_LOCAL Value<Out> step(std::string_view name, const Workflow& workflow,
                                   const Arguments&... arguments) {
  static_assert((detail::IsValue<Arguments> || ...),
                "a step needs a sakia::Value among its arguments, to start it");
  const auto builder = detail::builder_among(arguments...);
  const auto caller = detail::add_caller(
      builder, name, detail::Arguments<std::decay_t<const Arguments>...>{}, arguments...);
  const auto result = builder->template add_workflow<detail::take_result<Out>>(caller, workflow);
  constexpr bool is_buffer =
      detail::is_buffer<typename Value<Out>::Type> && !detail::is_raw_at_border<Out>;
  return Value<Out>{{builder, builder->add_output(result, is_buffer)}};
}

/// The same, with the workflow's name.
template <class Out, class... Arguments>
SAKIA_DETAIL_LOCAL Value<Out> step(const Workflow& workflow, const Arguments&... arguments) {
  return step<Out>(detail::Composer::name_of(workflow), workflow, arguments...);
}

// The bodies below run once, as the flow is built, and so may capture anything, such as the values
// that their steps read.

/// Runs the steps of `body` for all elements of a vector, side by side. `body` takes the `Value` of
/// one element and returns a `Value`. Gives the vector of those, in the order of the elements.
template <detail::IsValue Vector, class Body>
SAKIA_DETAIL_LOCAL auto each(const Vector& vector, Body body) {
  static_assert(detail::is_vector<typename Vector::Type>,
                "each() needs the Value of a std::vector");
  if constexpr (detail::is_vector<typename Vector::Type>) {
    using Element = typename Vector::Type::value_type;
    constexpr bool fits = requires(Value<Element> element) {
      { body(element) } -> detail::IsValue;
    };
    static_assert(fits, "the body of each() takes the Value of one element, and returns a Value");
    if constexpr (fits) {
      using Out = typename std::invoke_result_t<Body, Value<Element>>::Type;
      const auto& [builder, id] = ref_of(vector);
      const auto add_body = [&body, own = builder](std::size_t element) {
        return detail::id_in(own, body(Value<Element>{{own, element}}));
      };
      using All = std::conditional_t<std::is_void_v<Out>, void, std::vector<Out>>;
      return Value<All>{{builder, builder->add_each(id, detail::Flat<Element> ? sizeof(Element) : 0,
                                                    detail::is_buffer<Out>, add_body)}};
    }
  }
}

/// Ends a round of a `loop`. `state` is the loop's result if `is_last`, and else starts the next.
template <detail::IsValue Condition, detail::IsValue State>
Round<typename State::Type> until(const Condition& is_last, const State& state) {
  static_assert(std::is_same_v<typename Condition::Type, bool>,
                "until() needs a Value<bool> first");
  return {Value<bool>{ref_of(is_last)}, state};
}

/// Runs the steps of `body` in rounds, at least once. `body` takes the `Value` of the state, which
/// starts as `first`, and returns `until(is_last, new_state)`.
template <detail::IsValue State, class Body>
SAKIA_DETAIL_LOCAL Value<typename State::Type> loop(const State& first, Body body) {
  using T = typename State::Type;
  constexpr bool fits = requires(Value<T> state) {
    { body(state) } -> std::same_as<Round<T>>;
  };
  static_assert(fits,
                "the body of loop() takes the Value of the state, and returns "
                "sakia::until(is_last, state) with a state of the same type");
  detail::ValueRef ref = ref_of(first);
  if constexpr (fits) {
    ref.id = ref.builder->add_loop(ref.id, 0, [&](std::size_t state) {
      const Round<T> round = body(Value<T>{{ref.builder, state}});
      return std::vector{detail::id_in(ref.builder, round.is_last),
                         detail::id_in(ref.builder, round.state)};
    });
  }
  return Value<T>{ref};
}

/// A loop with so many rounds, whose `body` returns the new state.
template <detail::IsValue State, class Body>
SAKIA_DETAIL_LOCAL Value<typename State::Type> repeat(std::size_t rounds, const State& first,
                                                      Body body) {
  using T = typename State::Type;
  constexpr bool fits = std::is_invocable_r_v<Value<T>, Body, Value<T>>;
  static_assert(fits,
                "the body of repeat() takes the Value of the state, and returns a state of the "
                "same type");
  detail::ValueRef ref = ref_of(first);
  if constexpr (fits) {
    if (rounds == 0) return first;
    ref.id = ref.builder->add_loop(ref.id, rounds, [&](std::size_t state) {
      return std::vector{detail::id_in(ref.builder, body(Value<T>{{ref.builder, state}}))};
    });
  }
  return Value<T>{ref};
}

/// Runs the steps of one of two bodies, which take nothing and return `Value`s of one type.
template <class IfTrue, class IfFalse>
SAKIA_DETAIL_LOCAL auto choose(const Value<bool>& condition, IfTrue if_true, IfFalse if_false) {
  using T = typename std::decay_t<std::invoke_result_t<IfTrue>>::Type;
  static_assert(std::is_invocable_r_v<Value<T>, IfFalse>,
                "both bodies of choose() must return a Value of the same type");
  detail::ValueRef ref = ref_of(condition);
  ref.id = ref.builder->add_choice(
      ref.id, [&] { return detail::id_in(ref.builder, if_true()); },
      [&] { return detail::id_in(ref.builder, if_false()); });
  return Value<T>{ref};
}

/// A workflow, written as a function from `Value`s to a `Value`. Load it into a runtime, export it
/// with `SAKIA_WORKFLOW`, or call it in the body of another flow. Each use runs `body` once.
template <class Body>
class Flow {
 public:
  Flow(std::string name, Body body) : name_{std::move(name)}, body_{std::move(body)} {}

  /// The same flow under another name, for one use among several.
  [[nodiscard]] Flow named(std::string name) const { return {std::move(name), body_}; }

  /// Adds its steps to the flow that the `Value`s are from. The other arguments are constants.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    constexpr bool fits = std::is_invocable_v<const Body&, const Arguments&...> &&
                          (detail::IsValue<Arguments> || ...);
    static_assert(fits,
                  "a flow is given other arguments than its body takes, or no sakia::Value; see "
                  "Body and Arguments above");
    if constexpr (fits) {
      return detail::builder_among(arguments...)->with_prefix(name_, [&] {
        return body_(arguments...);
      });
    }
  }

  /// As an app. A request has one input for each of `In`, which a generic body needs to be told.
  template <class... In>
  [[nodiscard]] SAKIA_DETAIL_LOCAL Workflow workflow(WorkflowOptions options = {}) const {
    if constexpr (sizeof...(In) > 0) {
      return build(std::move(options), detail::Types<Value<In>...>{});
    } else if constexpr (detail::HasSignature<Body>) {
      return build(std::move(options), detail::ParametersOf<Body>{});
    } else {
      static_assert(detail::HasSignature<Body>,
                    "this flow's body is generic; name its inputs' types with workflow<In...>()");
      return Workflow{name_};
    }
  }

  // NOLINTNEXTLINE(google-explicit-constructor): written as `runtime.load(flow)`
  SAKIA_DETAIL_LOCAL operator Workflow() const { return workflow(); }

 private:
  template <class... In>
  SAKIA_DETAIL_LOCAL Workflow build(WorkflowOptions options, detail::Types<In...> /*in*/) const {
    constexpr bool fits = sizeof...(In) > 0 && (detail::IsValue<In> && ...);
    static_assert(fits,
                  "a flow that is an app takes only sakia::Values, or one Value<void> if it has no "
                  "input; give it constants by calling it in another flow");
    const auto builder = std::make_shared<detail::FlowBuilder>(name_, std::move(options));
    if constexpr (fits) add_steps<std::decay_t<In>...>(builder);
    return builder->finish();
  }

  template <class... In>
  SAKIA_DETAIL_LOCAL void add_steps(const std::shared_ptr<detail::FlowBuilder>& builder) const {
    const auto start = builder->add<detail::start_flow<typename In::AtBorder...>>("start", {});
    const std::tuple<In...> inputs{In{detail::ValueRef{
        builder,
        builder->add_output(start, detail::is_buffer<typename In::Type> &&
                                       !detail::is_raw_at_border<typename In::AtBorder>)}}...};
    using Out = std::decay_t<decltype(std::apply(body_, inputs))>;
    static_assert(detail::IsValue<Out> || std::is_void_v<Out>,
                  "a flow's body returns a sakia::Value, or nothing");
    if constexpr (detail::IsValue<Out> && !detail::OnlyOrders<Out>) {
      const auto result = detail::id_in(builder, std::apply(body_, inputs));
      builder->add<detail::end_flow<typename Out::AtBorder>>("reply", {result});
    } else {
      std::apply(body_, inputs);
    }
  }

  std::string name_;
  Body body_;
};

}  // namespace sakia
