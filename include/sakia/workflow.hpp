// An app written in C++, from functions in your own program. See docs/library.md.
#pragma once

#include <sakia/abi.h>
#include <sakia/bucket.hpp>
#include <sakia/detail/body.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/rule.hpp>
#include <sakia/runtime.hpp>
#include <sakia/time.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

/// For code that names `this_module`, of which each shared library and program has its own.
#define SAKIA_DETAIL_LOCAL __attribute__((visibility("hidden")))

namespace sakia {

/// A manifest's top-level keys. Relative paths start at `folder`.
struct WorkflowOptions {
  std::string entry{};                       ///< Empty: the first function.
  std::map<std::string, std::string> env{};  ///< The functions' variables.
  std::optional<std::uint64_t> max_invocations{};
  std::filesystem::path folder{};  ///< The functions' working directory. Empty: the current one.
  std::vector<std::filesystem::path> sources{};  ///< For functions that are given no body.
  std::vector<std::string> flags{};              ///< For the compiler of sources.
  std::vector<std::string> libraries{};          ///< That sources are linked with.
  std::string python = "python3";      ///< The interpreter or virtual environment of `.py` sources.
  std::vector<std::string> secrets{};  ///< Names of variables whose values are kept apart.
  std::vector<std::string> calls{};    ///< Other apps that its functions may call.
};

/// When a server runs a function unasked: by `cron`, or else `every`. See docs/schedules.md.
struct Schedule {
  std::string cron{};
  std::optional<Duration> every{};
  std::string zone = "UTC";
  std::string run{};
};

/// Of a collection. See docs/collections.md.
enum class Consistency { strong, eventual };

struct CollectionOptions {
  std::optional<Duration> ttl{};  ///< How long a row lasts, unless its `put` says otherwise.
};

namespace detail {

/// A workflow as it was written. `Runtime::load` checks it.
struct Graph {
  struct Function {
    std::string name;
    std::string symbol;
    const sakia_module* module = nullptr;  ///< Of the code that added it.
    bool has_body = false;
    std::vector<std::filesystem::path> sources{};
    std::vector<std::string> sends{};
    std::optional<Duration> timeout{};
    std::optional<std::uint32_t> attempts{};
    std::optional<Duration> backoff{};
    std::optional<std::uint32_t> max_concurrency{};
    std::optional<std::string> on_failure{};
    bool side_effects = false;
    std::vector<std::string> reads{};
    std::vector<std::string> writes{};
    std::optional<std::uint32_t> concurrency{};
    std::optional<std::string> serial{};
    std::optional<std::string> rate{};
    std::string constants{};
    std::string scope{};  ///< In a workflow that is a step: what all its names start with.
  };

  struct Trigger {
    std::string bucket;
    Rule rule;
    std::string run;
  };

  struct Collection {
    std::string name;
    Consistency consistency;
    CollectionOptions options;
  };

  /// A source with its function, or a sink with its bucket.
  struct Connector {
    std::string kind;
    std::string end;
    Settings settings;
  };

  std::string name;
  WorkflowOptions options;
  std::vector<Function> functions{};
  std::vector<Trigger> triggers{};
  std::vector<std::pair<std::string, const std::type_info*>> bucket_types{};
  std::vector<Collection> collections{};
  std::vector<Schedule> schedules{};
  std::vector<Connector> stream_sources{};
  std::vector<Connector> sinks{};
};

class Composer;
class FlowBuilder;
class ManifestWriter;

template <class F>
concept NotText = !std::convertible_to<F, std::string_view>;

SAKIA_API void init(int argc, const char* const* argv, const sakia_module* own_functions);

}  // namespace detail

/// Call it first in `main`. The runtime starts this program a second time to run its functions,
/// and there this call does not return. So nothing that `main` does later reaches a function.
SAKIA_DETAIL_LOCAL inline void init(int argc, const char* const* argv) {
  detail::init(argc, argv, &detail::this_module);
}

/// Functions and triggers: the same graph as a manifest. A plain value; not thread-safe.
class Workflow {
 public:
  /// Sets up one function, whose inputs are of the type `In`, or `void` if it reads them itself.
  /// Valid until its workflow is moved or destroyed.
  template <class In>
  class Function {
   public:
    /// Adds a trigger that runs it on a bucket's objects.
    template <class T>
    Function on(Bucket<T> bucket, Rule rule = immediate()) {
      static_assert(std::is_void_v<In> || std::is_same_v<In, T>,
                    "the bucket holds another type than the function takes; a function takes the "
                    "T of a Bucket<T>, or a std::span<const T> for all its inputs");
      return add_trigger(name_of(bucket), std::move(rule));
    }
    Function on(std::string_view bucket, Rule rule = immediate()) {
      static_assert(std::is_void_v<In>, "a function that takes a T needs a sakia::Bucket<T>");
      return add_trigger(name_of(bucket), std::move(rule));
    }

    /// Adds buckets that it may send to, or call `expect` on: each a `Bucket<T>` or a name.
    template <class... Buckets>
    Function sends(const Buckets&... buckets) {
      (self().sends.push_back(name_of(buckets)), ...);
      return *this;
    }

    // These are the manifest's keys of the same names.
    Function timeout(Duration per_attempt) { return set(self().timeout, per_attempt); }
    Function attempts(std::uint32_t count) { return set(self().attempts, count); }
    Function backoff(Duration first_delay) { return set(self().backoff, first_delay); }
    Function max_concurrency(std::uint32_t count) { return set(self().max_concurrency, count); }
    Function concurrency(std::uint32_t count) { return set(self().concurrency, count); }
    Function serial(std::string by = "group") { return set(self().serial, std::move(by)); }
    /// Such as "50/s".
    Function rate(std::string limit) { return set(self().rate, std::move(limit)); }
    /// The bucket has no type, since the cause follows the inputs there.
    Function on_failure(std::string bucket) { return set(self().on_failure, std::move(bucket)); }
    Function side_effects(bool has = true) { return set(self().side_effects, has); }
    /// Bytes for `Context::constants`, since its body can capture nothing.
    Function constants(std::string bytes) { return set(self().constants, std::move(bytes)); }
    /// Adds a collection that it may read.
    Function reads(std::string collection) {
      self().reads.push_back(std::move(collection));
      return *this;
    }
    /// Adds a collection that it may read and write.
    Function writes(std::string collection) {
      self().writes.push_back(std::move(collection));
      return *this;
    }
    /// Adds a file of its own code, for a function that was given no body.
    Function source(std::filesystem::path path) {
      self().sources.push_back(std::move(path));
      return *this;
    }

   private:
    friend class Workflow;

    Function(detail::Graph& graph, std::size_t index) : graph_{&graph}, index_{index} {}

    detail::Graph::Function& self() { return graph_->functions[index_]; }

    template <class Field, class Value>
    Function set(Field& field, Value value) {
      field = std::move(value);
      return *this;
    }

    std::string name_of(std::string_view bucket) { return std::string{bucket}; }
    template <class T>
    std::string name_of(Bucket<T> bucket) {
      return graph_->bucket_types.emplace_back(bucket.name(), &typeid(T)).first;
    }

    Function add_trigger(std::string bucket, Rule rule) {
      graph_->triggers.push_back({std::move(bucket), std::move(rule), self().name});
      return *this;
    }

    detail::Graph* graph_;
    std::size_t index_;
  };

  explicit Workflow(std::string name, WorkflowOptions options = {})
      : graph_{std::move(name), std::move(options)} {}

  /// Adds a lambda with no captures. It takes a `Context&`, and then optionally its one input as a
  /// `T`, or all its inputs as a `std::span<const T>`. One body may serve under many names.
  template <detail::NotText F>
  SAKIA_DETAIL_LOCAL auto function(std::string name, F /*body*/) {
    constexpr bool stateless = std::is_empty_v<F> && std::is_default_constructible_v<F>;
    static_assert(!std::is_pointer_v<F>, "add a plain function f as function<f>(name)");
    static_assert(stateless || std::is_pointer_v<F>,
                  "a function runs in another process, where nothing that it captures exists; "
                  "start the lambda with [] and pass data as inputs, params or env");
    if constexpr (stateless) {
      return add_body<detail::StatelessSource<F>>(std::move(name));
    } else {
      return add<void>({});
    }
  }

  /// Adds a plain function, with the same parameters: `function<f>("name")`.
  template <auto Body>
  SAKIA_DETAIL_LOCAL auto function(std::string name) {
    return add_body<detail::ConstantSource<Body>>(std::move(name));
  }

  /// Adds the `SAKIA_FUNCTION` called `symbol`, or else `name`. It is in the function's `source`,
  /// or else in the workflow's `sources`, or else in this program.
  SAKIA_DETAIL_LOCAL Function<void> function(std::string name, std::string_view symbol = {}) {
    return add<void>({std::move(name), std::string{symbol}, &detail::this_module});
  }

  /// Adds state that outlives requests, for functions to name in `reads` and `writes`.
  void collection(std::string name, Consistency consistency, CollectionOptions options = {}) {
    graph_.collections.push_back({std::move(name), consistency, options});
  }

  /// Adds a schedule, such as `{.cron = "0 2 * * *", .run = "nightly"}`.
  void schedule(Schedule when) { graph_.schedules.push_back(std::move(when)); }

  /// Adds a `[[sources]]` entry, such as `source("file", "ingest", {{"path", "bids.jsonl"}})`.
  void source(std::string kind, std::string run, Settings settings = {}) {
    graph_.stream_sources.push_back({std::move(kind), std::move(run), std::move(settings)});
  }

  /// Adds a `[[sinks]]` entry, such as `sink("file", "reports", {{"path", "reports.jsonl"}})`.
  void sink(std::string kind, std::string bucket, Settings settings = {}) {
    graph_.sinks.push_back({std::move(kind), std::move(bucket), std::move(settings)});
  }

 private:
  friend class impl::WorkflowReader;
  friend class detail::Composer;
  friend class detail::FlowBuilder;
  friend class detail::ManifestWriter;

  template <class In>
  Function<In> add(detail::Graph::Function function) {
    graph_.functions.push_back(std::move(function));
    return {graph_, graph_.functions.size() - 1};
  }

  template <class Source>
  SAKIA_DETAIL_LOCAL auto add_body(std::string name) {
    return add<detail::ValueOf<decltype(Source::get())>>(
        {.name = std::move(name),
         .symbol = detail::RegisteredBody::symbol_at(&detail::Registered<Source>::body),
         .module = &detail::this_module,
         .has_body = true});
  }

  detail::Graph graph_;
};

}  // namespace sakia
