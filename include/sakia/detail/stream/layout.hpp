// Divides a pipeline's steps among functions, and gives each its trigger. Not part of the API.
#pragma once

#include <sakia/detail/stream/bytes.hpp>
#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/graph.hpp>
#include <sakia/detail/stream/plan.hpp>
#include <sakia/settings.hpp>
#include <sakia/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

/// The bucket and function for rejected records that no step takes.
inline constexpr const char* unhandled_rejects = "rejected";

struct StageFunction {
  std::string name;
  Plan plan;
  std::string trigger{};  ///< Its kind, on the bucket of the same name. An entry has none.
  Settings settings{};
  std::vector<std::string> sends{};
  std::vector<std::string> reads{};
};

inline Duration to_duration(Millis length) { return std::chrono::milliseconds{length}; }

/// Gathers the rejected or late objects of a second. A batch ends sooner once it is large.
inline Settings gathering() {
  return {{"size", std::int64_t{10'000}}, {"linger", to_duration(1000)}};
}

class PipelineModel;  // Runs a pipeline's functions in tests, with no runtime.

class Layout {
 public:
  /// Throws `UsageError` if the steps make no pipeline.
  static std::vector<StageFunction> of(const Graph& graph, std::uint32_t version,
                                       bool always_divides) {
    Layout layout{graph.nodes};
    for (const Node& node : layout.nodes_) layout.check(node);
    for (auto node = layout.nodes_.rbegin(); node != layout.nodes_.rend(); ++node) {
      if (node->kind == NodeKind::window) layout.settle(*node, version);
    }
    for (const Node& node : layout.nodes_) {
      if (node.kind == NodeKind::lines) layout.add_lines(node, always_divides);
      if (node.kind == NodeKind::messages) layout.add(node.step.name, node, Role::ingest);
    }
    if (layout.functions_.empty()) refuse("the pipeline", "begin it with lines() or messages()");
    for (const Node& node : layout.nodes_) {
      if (node.kind == NodeKind::window) layout.add_window(node);
      if (node.kind == NodeKind::rejects) layout.add_gathering(node.step.name, node, Role::ingest);
    }
    for (const Node& node : layout.nodes_) {
      if (node.kind == NodeKind::output) layout.check_bucket(node.step);
    }
    return std::move(layout.functions_);
  }

 private:
  explicit Layout(std::deque<Node> nodes) : nodes_{std::move(nodes)} {}

  static bool gives(const Node& node, Output output) {
    return std::any_of(node.step.links.begin(), node.step.links.end(),
                       [output](const Link& link) { return link.output == output; });
  }

  void check(const Node& node) {
    if (node.kind == NodeKind::rejects) rejects_ = node.step.name;
    if (node.kind == NodeKind::output || gives(node, Output::results)) return;
    refuse(node.step.label, "its events go nowhere; end them in reply(), send() or sink()");
  }

  /// The pipeline's functions would take an output's text for what they have stored.
  void check_bucket(const Step& output) const {
    const auto takes_it = [&](const StageFunction& function) {
      return !function.trigger.empty() && function.name == output.name;
    };
    if (output.name == unhandled_rejects ||
        std::any_of(functions_.begin(), functions_.end(), takes_it)) {
      refuse(output.label, "the pipeline uses the bucket " + output.name + "; choose another name");
    }
  }

  /// Adds the steps that run in the same function as those outputs of `from`.
  void follow(const Node& from, bool late, std::vector<StepId>& found) const {
    for (const Link& link : from.step.links) {
      if ((link.output != Output::results) != late) continue;
      if (std::find(found.begin(), found.end(), link.to) != found.end()) continue;
      found.push_back(link.to);
      if (nodes_[link.to].kind != NodeKind::window) follow(nodes_[link.to], false, found);
    }
  }

  /// The results of one firing have times all over its pane. They can share one object, which is
  /// never late, only if no pane that takes them begins within that one.
  [[nodiscard]] Millis aligned_pane(const Node& node) const {
    std::vector<StepId> following;
    follow(node, false, following);
    Millis common = 0;
    for (const StepId id : following) {
      const Windowing& next = nodes_[id].step.window;
      if (next.kind != WindowKind::none && !next.by_arrival) common = std::gcd(common, next.pane);
    }
    const Millis wanted = node.step.window.pane;
    if (common == 0) return wanted;
    Millis best = common;  // The least divisor that is long enough.
    for (Millis divisor = 1; divisor * divisor <= common; ++divisor) {
      if (common % divisor != 0) continue;
      if (divisor >= wanted) return divisor;
      if (common / divisor >= wanted) best = common / divisor;
    }
    return best;
  }

  void settle(Node& node, std::uint32_t version) const {
    Windowing& window = node.step.window;
    if (window.kind != WindowKind::fixed) {
      window.size = window.slide = window.pane = aligned_pane(node);
      const Millis reach = std::max(-window.lower, window.upper);
      const Millis steps = (reach + window.pane - 1) / window.pane;
      if (steps > 999) {
        refuse(node.step.label, "it reaches over more than 999 steps of " +
                                    std::to_string(window.pane) +
                                    " ms; lengthen its step, or the windows that follow it");
      }
      // A sliding window keeps both sides of a join for all steps. Carrying drops each event as
      // soon as it can, but costs more for each step, so it pays only if one side hardly waits.
      if (std::min(-window.lower, window.upper) > window.pane) window.size += steps * window.pane;
    }
    std::string meaning = node.shape;
    put(meaning, window);
    put(meaning, version);
    window.fingerprint = hash_of(meaning);
  }

  StageFunction& add(const std::string& name, const Node& head, Role role) {
    const bool is_handled =
        !rejects_.empty() && head.kind != NodeKind::rejects && !head.timing.follows_rejects;
    StageFunction function{name, {role, false, is_handled ? rejects_ : unhandled_rejects, {}}};
    function.plan.steps.push_back(head.step);
    function.sends.push_back(function.plan.rejects);
    std::vector<StepId> following;
    if (role != Role::compact) follow(head, role == Role::late, following);
    for (const StepId id : following) {
      const Node& node = nodes_[id];
      function.plan.steps.push_back(node.step);
      if (node.kind == NodeKind::window) add_once(function.sends, first_bucket(node.step));
      if (node.kind == NodeKind::output) add_once(function.sends, node.step.name);
      if (node.kind == NodeKind::look_up) add_once(function.reads, node.step.name);
    }
    return functions_.emplace_back(std::move(function));
  }

  static void add_once(std::vector<std::string>& names, const std::string& name) {
    if (name.empty() || std::find(names.begin(), names.end(), name) != names.end()) return;
    names.push_back(name);
  }

  void add_lines(const Node& node, bool always_divides) {
    StageFunction& entry = add(node.step.name, node, Role::ingest);
    if (always_divides) {
      entry.plan = {Role::ingest, true, {}, {node.step}};
      entry.sends.clear();
      entry.reads.clear();
    }
    entry.sends.push_back(chunks_bucket(node.step));
    add(chunks_bucket(node.step), node, Role::read).trigger = "immediate";
  }

  void add_gathering(const std::string& name, const Node& node, Role role) {
    StageFunction& function = add(name, node, role);
    function.trigger = "by_batch_size";
    function.settings = gathering();
  }

  StageFunction& add_by_time(const Node& node, Role role, Settings settings) {
    const Windowing& window = node.step.window;
    const bool is_pane = role == Role::compact;
    StageFunction& function = add(is_pane ? panes_bucket(node.step) : node.step.name, node, role);
    function.trigger = "by_time";
    settings.values["window"] = to_duration(is_pane ? window.pane : window.size);
    settings.values["slide"] = to_duration(is_pane ? window.pane : window.slide);
    settings.values["event_time"] = !window.by_arrival;
    settings.values["per_group"] = true;
    function.settings = std::move(settings);
    if (is_pane || window.feeds_itself()) function.sends.push_back(node.step.name);
    return function;
  }

  void add_window(const Node& node) {
    const Windowing& window = node.step.window;
    const bool takes_late = gives(node, Output::late_results) || gives(node, Output::late_left);
    Settings first = node.timing.settings;
    if (!window.by_arrival) first.values["lateness"] = to_duration(node.timing.lateness);
    if (takes_late) first.values["late"] = late_bucket(node.step);
    add_by_time(node, window.joins_panes() ? Role::compact : Role::fire, std::move(first));
    if (window.joins_panes()) add_by_time(node, Role::fire, {});
    if (takes_late) add_gathering(late_bucket(node.step), node, Role::late);
  }

  std::deque<Node> nodes_;
  std::string rejects_;  ///< The bucket of `rejected()`, if a step takes that.
  std::vector<StageFunction> functions_;
};

}  // namespace sakia::detail::stream
