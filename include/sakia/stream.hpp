// Pipelines: streams of events through steps, windows and joins. See docs/pipelines.md.
#pragma once

#include <sakia/aggregates.hpp>
#include <sakia/detail/stream/checks.hpp>
#include <sakia/detail/stream/functions.hpp>
#include <sakia/detail/stream/graph.hpp>
#include <sakia/detail/stream/inputs.hpp>
#include <sakia/detail/stream/layout.hpp>
#include <sakia/detail/stream/outputs.hpp>
#include <sakia/detail/stream/steps.hpp>
#include <sakia/object.hpp>
#include <sakia/settings.hpp>
#include <sakia/stream_results.hpp>
#include <sakia/stream_windows.hpp>
#include <sakia/time.hpp>
#include <sakia/workflow.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia {

/// Stands for events of the type `T` while a pipeline is built. Each call adds a step, and any
/// number of steps may take the same stream. Not thread-safe.
///
/// A step's function is a lambda with no captures, a plain function, or a pointer to a field. It
/// gets one event, which is valid until it returns; what it returns may point into that event. If
/// it throws, the record is rejected, and the others go on.
template <class T>
class [[nodiscard]] Stream {
  using Caller = detail::stream::Caller;
  using Code = detail::stream::Code;
  using Edge = detail::stream::Edge;

 public:
  explicit Stream(Edge edge) : edge_{std::move(edge)} {}

  /// What `function` returns for each event.
  template <class F>
  auto map(F function, Caller caller = {}) const {
    using Out = detail::stream::ResultOfStep<F, T>;
    return Stream<Out>{then<detail::stream::Map<T, F, Out>, Out>("map", caller, function)};
  }

  /// The events for which `keeps` returns true.
  template <class F>
  Stream filter(F keeps, Caller caller = {}) const {
    using namespace detail::stream;
    using Checked = typename AsCondition<ResultOfStep<F, T>>::Type;
    return Stream{then<Filter<T, F>, Checked>("filter", caller, keeps)};
  }

  /// The contents of the `std::optional` or container that `function` returns for each event.
  template <class F>
  auto flat_map(F function, Caller caller = {}) const {
    using namespace detail::stream;
    using Out = typename AsElements<ResultOfStep<F, T>>::Type;
    return Stream<Out>{then<FlatMap<T, F, Out>, Out>("flat_map", caller, function)};
  }

  /// What `combine(event, row)` returns. `row` is the `std::optional<Object>` that the collection
  /// has at that moment, for the text that `key_of` returns. It declares the collection.
  template <class F, class G>
  auto look_up(std::string collection, F key_of, G combine,
               Consistency consistency = Consistency::eventual, Caller caller = {}) const {
    using namespace detail::stream;
    using Key = typename AsText<ResultOfStep<F, T>>::Type;
    using Out = If<!has_unknown<Key>, ResultOfStep<G, T, std::optional<Object>>>;
    const Edge next = then<LookUp<T, F, G, Out>, Out>("look_up", caller, key_of, combine);
    next.node().kind = NodeKind::look_up;
    next.node().step.name = std::move(collection);
    next.node().consistency = consistency;
    return Stream<Out>{next};
  }

  /// The events of both streams.
  Stream merge(const Stream& other, Caller caller = {}) const {
    Stream both = map(std::identity{}, caller);
    other.edge_.feed(both.edge_, detail::stream::Port::events);
    both.edge_.timing.unite(other.edge_.timing, caller.label("merge"));
    return both;
  }

  /// Later windows go by the time that `time_of` returns: milliseconds since 1970, or a time point.
  /// Events may be out of order by `lateness`. `settings` are further keys of the windows'
  /// triggers, such as `idle`.
  template <class F>
  Stream event_time(F time_of, std::chrono::milliseconds lateness = {}, Settings settings = {},
                    Caller caller = {}) const {
    using namespace detail::stream;
    using Checked = typename AsTime<ResultOfStep<F, T>>::Type;
    Edge next = then<GiveTime<T, F>, Checked>("event_time", caller, time_of);
    next.set_event_time(lateness.count(), std::move(settings));
    return Stream{std::move(next)};
  }

  /// Later windows go by the clock, so their results depend on timing.
  Stream arrival_time() const {
    Edge same = edge_;
    same.timing = {detail::stream::TimeKind::arrival, edge_.timing.follows_window,
                   edge_.timing.follows_rejects};
    return Stream{std::move(same)};
  }

  /// Windows keep the events of each key apart. The keys are divided among `groups`, whose windows
  /// run side by side. Default: as in the pipeline's options.
  template <class F>
  auto key_by(F key_of, std::optional<std::uint32_t> groups = {}, Caller caller = {}) const {
    using namespace detail::stream;
    using K = KeyOf<ResultOfStep<F, T>>;
    return KeyedStream<K, T>{
        {then<GiveKey<T, F>, K>("key_by", caller, key_of), groups.value_or(edge_.graph().groups)}};
  }

  /// For windows in which all events count together.
  auto unkeyed(Caller caller = {}) const {
    return key_by([](const T& /*event*/) { return NoKey{}; }, 1, caller);
  }

  // In each of these three, an event is text. It becomes a line, and an object has many lines.

  /// To the result of the request, or after a window to that of its firing.
  void reply(Caller caller = {}) const { write_lines("reply", caller).end_in({}); }

  void send(std::string bucket, Caller caller = {}) const {
    write_lines("send", caller).end_in(checked(std::move(bucket), caller));
  }

  /// Adds a `[[sinks]]` entry. Unless `kind` is "file", each event is an object, with no line end.
  void sink(std::string kind, Settings settings, Caller caller = {}) const {
    using Checked = typename detail::stream::AsText<T>::Type;
    if constexpr (!detail::stream::has_unknown<Checked>) {
      if (kind == "file") return write_lines("sink", caller).end_in_sink(kind, std::move(settings));
      const auto no_key = [](const T& /*event*/) { return std::string_view{}; };
      sink_each(std::move(kind), std::move(settings), no_key, std::identity{}, caller);
    }
  }

  // In these two, each event becomes an object, with the texts that the functions return.

  template <class F, class G>
  void send_each(std::string bucket, F key_of, G bytes_of, Caller caller = {}) const {
    write_each("send_each", caller, key_of, bytes_of).end_in(checked(std::move(bucket), caller));
  }

  template <class F, class G>
  void sink_each(std::string kind, Settings settings, F key_of, G bytes_of,
                 Caller caller = {}) const {
    write_each("sink_each", caller, key_of, bytes_of)
        .end_in_sink(std::move(kind), std::move(settings));
  }

 protected:
  Edge edge_;

 private:
  /// `Checked` is unknown after a compile error.
  template <class Op, class Checked, class... Functions>
  [[nodiscard]] Edge then([[maybe_unused]] std::string_view call, [[maybe_unused]] Caller caller,
                          [[maybe_unused]] Functions... functions) const {
    if constexpr (detail::stream::has_unknown<Checked>) {
      return edge_;
    } else {
      return edge_.then(call, caller, detail::stream::maker<Op>(), Code::of(functions)...);
    }
  }

  [[nodiscard]] Edge write_lines(std::string_view call, Caller caller) const {
    using namespace detail::stream;
    return then<WriteLines<T>, typename AsText<T>::Type>(call, caller);
  }

  template <class F, class G>
  [[nodiscard]] Edge write_each(std::string_view call, Caller caller, F key_of, G bytes_of) const {
    using namespace detail::stream;
    using Key = typename AsText<ResultOfStep<F, T>>::Type;
    using Bytes = typename AsText<ResultOfStep<G, T>>::Type;
    return then<SendEach<T, F, G>, If<!has_unknown<Key>, Bytes>>(call, caller, key_of, bytes_of);
  }

  static std::string checked(std::string bucket, Caller caller) {
    if (bucket.empty()) detail::stream::refuse(caller.label("send"), "its bucket has no name");
    return bucket;
  }
};

struct PipelineOptions {
  /// Among how many groups a window divides its keys. Each can use a core, and costs an object for
  /// each batch of events.
  std::uint32_t groups = 8;
  /// Raise it when stored aggregates or events change their meaning but not their types. Windows
  /// then refuse what an older version has left in them.
  std::uint32_t version = 0;
  std::optional<Duration> timeout{};  ///< Of each attempt of its functions.
  /// Starts a second attempt of the steps between `lines` and the first window, after so long.
  std::optional<Duration> rerun{};
};

/// Builds a `Workflow` from streams. A copy stands for the same pipeline. Not thread-safe.
class Pipeline {
  using Caller = detail::stream::Caller;
  using NodeKind = detail::stream::NodeKind;

 public:
  static constexpr const char* usual_entry = "ingest";

  explicit Pipeline(std::string name, PipelineOptions options = {})
      : name_{std::move(name)}, options_{options} {
    graph_->groups = options.groups;
  }

  /// The lines of the inputs of the function `entry`, without their ends, and without blank ones.
  /// Inputs are read as `Context::read_text` does. The first such function is the app's entry.
  Stream<std::string_view> lines(const std::string& entry = usual_entry, Caller caller = {}) {
    return Stream<std::string_view>{
        input(NodeKind::lines, entry, caller.label("lines"), detail::stream::start_at_lines)};
  }

  /// Each input of the function `entry` as it is, such as a message from Kafka.
  Stream<Object> messages(const std::string& entry = usual_entry, Caller caller = {}) {
    return Stream<Object>{input(NodeKind::messages, entry, caller.label("messages"),
                                detail::stream::start_at_messages)};
  }

  /// Adds a `[[sources]]` entry that runs `entry`.
  Pipeline& source(std::string kind, Settings settings, std::string entry = usual_entry) {
    graph_->connectors.push_back({true, std::move(kind), std::move(entry), std::move(settings)});
    return *this;
  }

  /// The records on which a step has thrown, about once a second. Unless a step takes them, they
  /// are shown in the error of a request of their own.
  Stream<Rejected> rejected(Caller caller = {}) {
    detail::stream::Edge edge = input(NodeKind::rejects, "rejects", caller.label("rejected"),
                                      detail::stream::start_at_rejected);
    edge.timing.follows_rejects = true;
    return Stream<Rejected>{std::move(edge)};
  }

  /// You may add more to it. Throws `UsageError` if the steps make no pipeline.
  [[nodiscard]] SAKIA_DETAIL_LOCAL Workflow workflow(WorkflowOptions options = {}) const {
    Workflow workflow{name_, std::move(options)};
    add_functions(workflow, functions(), options_.timeout, options_.rerun);
    add_collections_and_connectors(workflow, *graph_);
    return workflow;
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it stands wherever a workflow does
  SAKIA_DETAIL_LOCAL operator Workflow() const { return workflow(); }

 private:
  friend class detail::stream::PipelineModel;

  [[nodiscard]] std::vector<detail::stream::StageFunction> functions() const {
    return detail::stream::Layout::of(*graph_, options_.version, options_.rerun.has_value());
  }

  detail::stream::Edge input(NodeKind kind, const std::string& name, std::string label,
                             detail::stream::Stage::Start start) {
    for (const detail::stream::Node& node : graph_->nodes) {
      if (node.kind == kind && node.step.name == name) return {graph_, node.step.id};
    }
    detail::stream::Node& node = graph_->add(kind, std::move(label));
    node.input = node.step.name = name;
    node.step.start = detail::stream::Code::of(start);
    return {graph_, node.step.id};
  }

  std::string name_;
  PipelineOptions options_;
  std::shared_ptr<detail::stream::Graph> graph_ = std::make_shared<detail::stream::Graph>();
};

}  // namespace sakia
