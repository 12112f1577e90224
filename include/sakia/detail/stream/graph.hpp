// A pipeline's steps, as they are added. It knows no types. Not part of the API.
#pragma once

#include <sakia/detail/stream/plan.hpp>
#include <sakia/error.hpp>
#include <sakia/settings.hpp>
#include <sakia/workflow.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

/// Where the user's code calls the library.
struct Caller {
  // NOLINTNEXTLINE(google-explicit-constructor): written as `= {}`
  Caller(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file{in}, line{at} {}

  [[nodiscard]] std::string label(std::string_view call) const {
    std::string text{call};
    text.append(" at ").append(file.substr(file.rfind('/') + 1));
    return text.append(":").append(std::to_string(line));
  }

  std::string_view file;
  int line;
};

[[noreturn]] inline void refuse(const std::string& label, std::string_view fault) {
  throw UsageError{(label + ": ").append(fault)};
}

enum class TimeKind { none, event, arrival };

/// What is known of the time of a stream's events.
struct Timing {
  TimeKind kind = TimeKind::none;
  bool follows_window = false;
  bool follows_rejects = false;
  Millis lateness = 0;
  Settings settings{};  ///< More for the trigger.
  std::vector<StepId> clocks{};

  /// For a step that takes both streams.
  void unite(const Timing& other, const std::string& label) {
    if (kind != other.kind) refuse(label, "give both streams event_time(), or neither");
    follows_window = follows_window || other.follows_window;
    follows_rejects = follows_rejects || other.follows_rejects;
    lateness = std::max(lateness, other.lateness);
    for (const auto& [key, value] : other.settings.values) {
      if (settings.values.emplace(key, value).first->second == value) continue;
      refuse(label, "the two streams have different values for " + key);
    }
    clocks.insert(clocks.end(), other.clocks.begin(), other.clocks.end());
  }
};

enum class NodeKind { step, lines, messages, rejects, window, look_up, output };

struct Node {
  NodeKind kind = NodeKind::step;
  Step step;
  Timing timing;      ///< Of a window: that of its input.
  std::string input;  ///< The name of the input that it follows.
  std::string shape;  ///< Of all that a window stores.
  Consistency consistency = Consistency::eventual;
};

struct Connector {
  bool is_source = false;
  std::string kind;
  std::string end;
  Settings settings;
};

struct Graph {
  /// `stem` with the first number that no step has yet.
  [[nodiscard]] std::string new_name(const std::string& stem) const {
    for (std::size_t number = 1;; ++number) {
      std::string name = number == 1 ? stem : stem + '_' + std::to_string(number);
      const auto has_it = [&](const Node& node) { return node.step.name == name; };
      if (std::none_of(nodes.begin(), nodes.end(), has_it)) return name;
    }
  }

  Node& add(NodeKind kind, std::string label) {
    nodes.emplace_back().kind = kind;
    nodes.back().step.id = nodes.size() - 1;
    nodes.back().step.label = std::move(label);
    return nodes.back();
  }

  std::uint32_t groups = 1;
  std::deque<Node> nodes;  ///< A window comes after the windows that feed it.
  std::vector<Connector> connectors;
};

/// The lengths that a user gives a window, in milliseconds.
struct WindowShape {
  const char* name;
  WindowKind kind;
  Millis first;   ///< The size, the gap, or the lower bound.
  Millis second;  ///< The slide, or the upper bound.
  std::optional<Millis> step{};
};

/// One stream of a graph.
class Edge {
 public:
  Edge(std::shared_ptr<Graph> graph, StepId from, Timing of = {}, Output output = Output::results)
      : timing{std::move(of)}, graph_{std::move(graph)}, from_{from}, output_{output} {}

  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] Node& node() const { return graph_->nodes[from_]; }

  /// Adds a step that takes this stream, and gives the stream that leaves it.
  Edge then(std::string_view call, Caller caller, Code make, Code first = {},
            Code second = {}) const {
    Node& next = graph_->add(NodeKind::step, caller.label(call));
    next.input = node().input;
    next.step.make = make;
    next.step.first = first;
    next.step.second = second;
    Edge edge{graph_, next.step.id, timing};
    feed(edge, Port::events);
    return edge;
  }

  /// Makes this stream an input of the step that `to` leaves.
  void feed(const Edge& to, Port input) const {
    if (to.graph_ != graph_) refuse(to.node().step.label, "its streams are of different pipelines");
    node().step.links.push_back({output_, to.from_, input});
  }

  /// Makes the step that this stream leaves an output. An empty name stands for replies.
  void end_in(std::string bucket) const {
    node().kind = NodeKind::output;
    node().step.name = std::move(bucket);
  }

  void end_in_sink(std::string kind, Settings settings) const {
    end_in(graph_->new_name(node().input + "_sink"));
    graph_->connectors.push_back({false, std::move(kind), node().step.name, std::move(settings)});
  }

  /// For the stream that leaves an `event_time` step.
  void set_event_time(Millis lateness, Settings settings) {
    const std::string& label = node().step.label;
    if (timing.follows_window || timing.follows_rejects) {
      refuse(label, "it must come between an input and the first window");
    }
    if (lateness < 0) refuse(label, "the lateness must not be negative");
    for (const char* key : {"window", "slide", "event_time", "per_group", "lateness", "late"}) {
      if (settings.values.contains(key)) refuse(label, std::string{"the pipeline sets "} + key);
    }
    timing = {TimeKind::event, false, false, lateness, std::move(settings), {from_}};
  }

  /// Adds a window that nothing feeds yet, for events of that timing. Gives its results.
  [[nodiscard]] Edge add_window(const WindowShape& shape, Caller caller, const Timing& of,
                                std::uint32_t groups, std::string stored) const {
    const std::string label = caller.label(shape.name);
    if (of.kind == TimeKind::none) refuse(label, "call event_time() or arrival_time() before it");
    if (of.kind == TimeKind::arrival && shape.kind != WindowKind::fixed) {
      refuse(label, "it needs event_time(), not arrival_time()");
    }
    if (groups < 1 || groups > 1024) refuse(label, "its keys need from 1 to 1024 groups");
    const Windowing windowing = lengths_of(shape, label);
    const std::string name = graph_->new_name(node().input + '_' + shape.name);
    Node& window = graph_->add(NodeKind::window, label);
    window.timing = of;
    window.input = node().input;
    window.shape = std::move(stored);
    window.step.name = name;
    window.step.clocks = of.clocks;
    window.step.window = windowing;
    window.step.window.groups = groups;
    window.step.window.by_arrival = of.kind == TimeKind::arrival;
    return {graph_, window.step.id, {of.kind, true, of.follows_rejects}};
  }

  /// For the results of a window: another of its streams.
  [[nodiscard]] Edge late(Output output) const {
    if (node().step.window.by_arrival) refuse(node().step.label, "nothing is late in arrival time");
    return {graph_, from_, {TimeKind::none, true, timing.follows_rejects}, output};
  }

  Timing timing;

 private:
  /// Results wait for the end of a pane, and state is read again for each pane.
  static Millis usual_pane(Millis span) {
    constexpr Millis second = 1000;
    constexpr Millis most_panes = 16;
    if (span <= second) return std::max<Millis>(span, 1);
    return (span + most_panes * second - 1) / (most_panes * second) * second;
  }

  /// The panes of sessions and interval joins are settled once all steps are known.
  static Windowing lengths_of(const WindowShape& shape, const std::string& label) {
    constexpr Millis longest = 365 * 86'400'000LL;
    const auto require = [&](bool holds, const char* rule) {
      if (!holds) refuse(label, rule);
    };
    const auto is_length = [&](Millis length) { return length >= 1 && length <= longest; };
    require(is_length(shape.step.value_or(1)), "its step must be from 1 ms to 365 days");
    Windowing window{shape.kind};
    if (shape.kind == WindowKind::interval) {
      require(shape.first <= shape.second, "its lower bound must not pass its upper bound");
      require(shape.first >= -longest && shape.second <= longest, "a bound passes 365 days");
      window.lower = shape.first;
      window.upper = shape.second;
      window.pane = shape.step.value_or(usual_pane(std::max(-window.lower, window.upper)));
      return window;
    }
    require(is_length(shape.first), "its length must be from 1 ms to 365 days");
    if (shape.kind == WindowKind::session) {
      window.gap = shape.first;
      window.pane = shape.step.value_or(usual_pane(window.gap));
      return window;
    }
    window.size = shape.first;
    window.slide = shape.second;
    require(window.slide <= window.size && window.slide >= (window.size + 999) / 1000,
            "its slide must be from a thousandth of its length to all of it");
    window.pane = std::gcd(window.size, window.slide);
    return window;
  }

  std::shared_ptr<Graph> graph_;
  StepId from_;
  Output output_;
};

}  // namespace sakia::detail::stream
