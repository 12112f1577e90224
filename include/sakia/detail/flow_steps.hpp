// The bodies of a `Flow`'s functions, as they run in an executor. Not part of the API.
//
// Each function has a bucket of its own name, and runs once for each pass through the part of the
// flow that it is in. An object's group names that pass, such as "flow/3/0" for the first element
// of an `each` in the fourth round of a loop. Its key gives its place among the function's inputs.
#pragma once

#include <sakia/array.hpp>
#include <sakia/detail/body.hpp>
#include <sakia/detail/flow_codec.hpp>
#include <sakia/function.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia::detail {

/// What a function knows of its place in the flow. `Text` owns its bytes, or is a view.
template <class Text>
struct Wiring {
  /// One reader of an output.
  struct Target {
    Text bucket;
    std::size_t position = 0;
    std::size_t expects = 0;  ///< If not 0, the sender tells the bucket to join so many inputs.
    bool is_element = false;  ///< It leaves an `each`, and its position is the number of its pass.
    MSGPACK_DEFINE(bucket, position, expects, is_element)
  };
  struct Argument {
    std::optional<std::size_t> input;
    Text constant{};
    MSGPACK_DEFINE(input, constant)
  };

  std::vector<std::vector<Target>> outputs;
  std::vector<Argument> arguments;
  std::size_t number = 0;  ///< Each of the bodies below says what it means there.
  MSGPACK_DEFINE(outputs, arguments, number)
};

/// One invocation of a flow's function.
class StepCall {
 public:
  static constexpr std::string_view first_pass = "flow";

  explicit StepCall(Context& ctx, bool is_entry = false)
      : ctx_{ctx}, wiring_{decode<Wiring<std::string_view>>(ctx.text(SAKIA_CONSTANTS))} {
    if (!is_entry && (ctx.inputs().empty() || !pass().starts_with(first_pass))) refuse_entry();
  }

  [[nodiscard]] std::size_t number() const { return wiring_.number; }
  [[nodiscard]] std::string_view pass() const { return ctx_.input().group(); }
  [[nodiscard]] std::string inner_pass(std::size_t index) const { return join(pass(), index); }
  [[nodiscard]] std::string_view bucket_of(std::size_t output) const {
    return wiring_.outputs.at(output).at(0).bucket;
  }

  static std::string join(std::string_view outer, std::size_t index) {
    return std::string{outer} + '/' + std::to_string(index);
  }
  static std::pair<std::string_view, std::size_t> split(std::string_view pass) {
    const std::size_t slash = pass.rfind('/');
    return {pass.substr(0, slash), std::stoull(std::string{pass.substr(slash + 1)})};
  }

  template <class T>
  T argument(std::size_t index) {
    const auto& [input, constant] = wiring_.arguments.at(index);
    if (input >= ctx_.inputs().size()) refuse_entry();
    const Object given =
        input ? ctx_.inputs()[*input] : Object{{{}, {}, to_abi(constant), SAKIA_NO_EVENT_TIME, 0}};
    if constexpr (std::is_same_v<T, Object>) {
      return given;
    } else {
      return from_bytes<T>(given.text(), temporaries_);
    }
  }

  /// A `Buffer` can be sent once, so the builder gives such an output at most one target.
  void send(std::size_t output, std::string_view pass, const Context::Payload& payload) {
    for (const auto& target : wiring_.outputs.at(output)) {
      const auto [group, position] =
          target.is_element ? split(pass) : std::pair{pass, target.position};
      const bool has_key = target.is_element || position > 0;
      ctx_.send(target.bucket, payload, {.key = has_key ? ordinal(position) : "", .group = group});
      if (target.expects > 0) ctx_.expect(target.bucket, target.expects, {.group = group});
    }
  }

  /// Passes the inputs from `first_input` on to the outputs from `first_output` on.
  void forward(std::size_t first_input, std::size_t first_output, std::string_view pass) {
    for (const Object& input : ctx_.inputs().subspan(first_input))
      send(first_output++, pass, input);
  }

  void send_list(std::size_t output, std::string_view pass, const Elements& elements) {
    Array<char> list{ctx_, list_size(elements)};
    write_list(elements, list.begin());
    send(output, pass, list.release());
  }

  template <class T>
  void send_value(std::size_t output, std::string_view pass, Array<T> array) {
    send(output, pass, array.release());
  }

  template <class T>
  void send_value(std::size_t output, std::string_view pass, const T& value) {
    if constexpr (List<T>) {
      send_list(output, pass, elements_of(value, temporaries_));
    } else {
      send(output, pass, share(to_bytes(value, temporaries_)));
    }
  }

 private:
  [[noreturn]] static void refuse_entry() {
    throw Fatal{"it is a step inside a flow, and cannot be the entry of a request"};
  }

  /// Bytes that lie in an input need no copy.
  [[nodiscard]] Context::Payload share(std::string_view bytes) const {
    constexpr std::less_equal<> not_after;
    for (const Object& input : ctx_.inputs()) {
      const std::string_view whole = input.text();
      if (not_after(whole.data(), bytes.data()) &&
          not_after(bytes.data() + bytes.size(), whole.data() + whole.size())) {
        return input.slice(static_cast<std::size_t>(bytes.data() - whole.data()), bytes.size());
      }
    }
    return bytes;
  }

  Context& ctx_;
  Wiring<std::string_view> wiring_;
  Temporaries temporaries_;
};

/// A user's step.
template <class Source, bool TakesContext, class... Parameters>
void run_step(Context& ctx) {
  StepCall call{ctx};
  const auto run = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    // The arguments live until the result is sent, since it may be a view of one.
    [&](Parameters... arguments) {
      const auto invoke = [&]() -> decltype(auto) {
        if constexpr (TakesContext) {
          return Source::get()(ctx, std::move(arguments)...);
        } else {
          return Source::get()(std::move(arguments)...);
        }
      };
      if constexpr (std::is_void_v<decltype(invoke())>) {
        invoke();
        call.send(0, call.pass(), {});
      } else {
        call.send_value(0, call.pass(), invoke());
      }
    }(call.argument<Parameters>(Index)...);
  };
  run(std::index_sequence_for<Parameters...>{});
}

/// Whether callers give and get a `T` as its bytes, and not as msgpack.
template <class T>
inline constexpr bool is_raw_at_border = std::is_same_v<T, std::string> || is_span<T>;

template <class T>
void take_input(Context& ctx, StepCall& call, std::size_t output, std::string_view pass,
                std::size_t& next_input) {
  if constexpr (std::is_void_v<T>) {
    call.send(output, pass, {});
  } else {
    const Object& input = ctx.inputs()[next_input++];
    if constexpr (is_span<T>) static_cast<void>(ArrayView<typename T::value_type>{input});
    if constexpr (is_raw_at_border<T>) {
      call.send(output, pass, input);
    } else {
      call.send_value(output, pass, decode_input<T>(input));
    }
  }
}

/// The entry. It has an output for each of `In`.
template <class... In>
void start_flow(Context& ctx) {
  constexpr std::size_t count = (0 + ... + !std::is_void_v<In>);
  if (count > 0 && ctx.inputs().size() != count) {
    throw Fatal{"the flow takes " + std::to_string(count) + (count == 1 ? " input" : " inputs") +
                ", but was given " + std::to_string(ctx.inputs().size())};
  }
  StepCall call{ctx, /*is_entry=*/true};
  std::size_t output = 0;
  std::size_t next_input = 0;
  (take_input<In>(ctx, call, output++, StepCall::first_pass, next_input), ...);
}

template <class Out>
void end_flow(Context& ctx) {
  if constexpr (is_raw_at_border<Out>) {
    ctx.reply(ctx.input());
  } else {
    Temporaries temporaries;
    ctx.reply_value(from_bytes<Out>(ctx.input().text(), temporaries));
  }
}

inline void pass_on(Context& ctx) {
  StepCall call{ctx};
  call.forward(0, 0, call.pass());
}

// The first input of a body that enters a part of the flow decides on its passes. The other inputs
// are the values from outside that the part reads.

/// Starts a pass for each element. The number is an element's size, or 0 for a list. The first
/// output goes to `gather_elements`, which so learns its pass even if there is no element.
inline void scatter_elements(Context& ctx) {
  StepCall call{ctx};
  const Object& whole = ctx.input();
  const std::size_t size = call.number();
  const Elements list = size == 0 ? read_list(whole.text()) : Elements{};
  const std::size_t count = size == 0 ? list.size() : whole.size() / size;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view element = size == 0 ? list[i] : whole.text().substr(i * size, size);
    const auto offset = static_cast<std::size_t>(element.data() - whole.text().data());
    const std::string pass = call.inner_pass(i);
    call.send(1, pass, whole.slice(offset, element.size()));
    call.forward(1, 2, pass);
  }
  call.send(0, call.pass(), {});
  ctx.expect(call.bucket_of(0), count + 1, {.group = call.pass()});
}

/// The number is 1 if the results make a list, and 0 if they are simply joined.
inline void gather_elements(Context& ctx) {
  StepCall call{ctx};
  Elements elements;
  std::size_t size = 0;
  for (const Object& input : ctx.inputs().subspan(1)) {
    size += elements.emplace_back(input.text()).size();
  }
  if (call.number() == 1) return call.send_list(0, call.pass(), elements);
  Array<char> joined{ctx, size};
  char* out = joined.begin();
  for (const std::string_view element : elements) {
    out = std::copy(element.begin(), element.end(), out);
  }
  call.send(0, call.pass(), joined.release());
}

inline void enter_loop(Context& ctx) {
  StepCall call{ctx};
  call.forward(0, 0, call.inner_pass(0));
}

/// Ends a round. The number is how many there are, or 0 if a first input says when to stop. The
/// first output leaves the loop, and the others are those of `enter_loop`.
inline void end_round(Context& ctx) {
  StepCall call{ctx};
  const auto [outer, round] = StepCall::split(call.pass());
  const std::size_t state = call.number() == 0 ? 1 : 0;
  if (state == 1 ? read_flat<bool>(ctx.input().text()) : round + 1 == call.number()) {
    return call.send(0, outer, ctx.inputs()[state]);
  }
  call.forward(state, 1, StepCall::join(outer, round + 1));
}

/// Starts a pass if the condition equals the number.
inline void enter_branch(Context& ctx) {
  StepCall call{ctx};
  if (read_flat<bool>(ctx.input().text()) == (call.number() == 1)) call.forward(1, 0, call.pass());
}

}  // namespace sakia::detail
