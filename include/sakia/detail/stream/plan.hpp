// What a pipeline tells each of its functions, as that function's constants. Not part of the API.
#pragma once

#include <sakia/detail/stream/codec.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

namespace sakia::detail::stream {

/// A duration, or a time since 1970.
using Millis = std::int64_t;
using StepId = std::size_t;

/// The multiple of `length` at or before `time`.
inline Millis round_down(Millis time, Millis length) {
  const Millis over = time % length;
  return time - over - (over < 0 ? length : 0);
}

/// It means the same in another process of the same program.
template <class F>
inline constexpr bool is_portable = std::is_function_v<std::remove_pointer_t<F>> ||
                                    std::is_member_object_pointer_v<F> ||
                                    (std::is_empty_v<F> && std::is_default_constructible_v<F>);

/// A portable callable, without its type.
struct Code {
  std::int64_t bits = 0;
  bool is_address = false;  ///< In constants, it counts from a fixed place in the program.

  template <class F>
  static Code of([[maybe_unused]] F function) {
    Code code{0, std::is_pointer_v<F>};
    if constexpr (!std::is_empty_v<F>) std::memcpy(&code.bits, &function, sizeof(F));
    return code;
  }

  template <class F>
  [[nodiscard]] F as() const {
    F function{};
    if constexpr (!std::is_empty_v<F>) std::memcpy(&function, &bits, sizeof(F));
    return function;
  }
};

/// The streams that leave a step. Only a window has more than the first.
enum class Output { results, late_results, late_left, late_right };

/// The streams that enter a step. A window takes stored events at the other two.
enum class Port { events, left, right };

struct Link {
  Output output = Output::results;
  StepId to = 0;
  Port input = Port::events;
};

enum class WindowKind { none, fixed, session, interval };

/// Time is cut into *panes*. Each object holds one group's part of one pane, and the first trigger
/// has a window for each pane. If `size` is more, a second trigger puts panes together.
struct Windowing {
  WindowKind kind = WindowKind::none;
  bool by_arrival = false;
  Millis pane = 0;
  Millis size = 0;
  Millis slide = 0;
  Millis gap = 0;    ///< Of sessions.
  Millis lower = 0;  ///< Of an interval join.
  Millis upper = 0;
  std::uint32_t groups = 1;
  std::uint32_t fingerprint = 0;  ///< Of all that gives its objects their meaning.

  [[nodiscard]] bool joins_panes() const { return !by_arrival && size != pane; }

  /// Each firing sends what is still open to the next.
  [[nodiscard]] bool feeds_itself() const { return kind != WindowKind::fixed && size == pane; }
};

struct Step {
  StepId id = 0;
  std::string label;  ///< For errors, such as "map at app.cpp:12".
  std::string name;   ///< The bucket or collection that it uses.
  Code make;          ///< Makes the `Operator` that takes its events.
  Code start;         ///< Runs a function that begins at this step.
  Code first;         ///< The user's.
  Code second;
  std::vector<Link> links;
  Windowing window;
  std::vector<StepId> clocks;      ///< The `event_time` steps that move its window's watermark.
  std::uint32_t events_shape = 0;  ///< Unless it is 0, an aggregate also stores its events.
};

/// What a function does with its inputs.
enum class Role {
  ingest,   ///< Takes a request's inputs, and divides large ones.
  read,     ///< Takes a part of those.
  compact,  ///< Merges a pane's objects, for the windows that share it.
  fire,     ///< Gives a window's results.
  late,     ///< Takes a window's late objects.
};

struct Plan {
  Role role = Role::ingest;
  bool always_divides = false;
  std::string rejects;      ///< The bucket for records on which the user's code throws.
  std::vector<Step> steps;  ///< It begins at the first, and ends at windows and outputs.
};

// Each function has the name of its bucket.
inline std::string chunks_bucket(const Step& input) { return input.name + "_read"; }
inline std::string panes_bucket(const Step& window) { return window.name + "_panes"; }
inline std::string late_bucket(const Step& window) { return window.name + "_late"; }

/// The bucket that takes a window's events.
inline std::string first_bucket(const Step& window) {
  return window.window.joins_panes() ? panes_bucket(window) : window.name;
}

/// Adds `distance` to each address.
inline void relocate(Plan& plan, std::int64_t distance) {
  for (Step& step : plan.steps) {
    for (Code* code : {&step.make, &step.start, &step.first, &step.second}) {
      if (code->is_address) code->bits += distance;
    }
  }
}

}  // namespace sakia::detail::stream
