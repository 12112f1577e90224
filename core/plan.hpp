// An app, checked and indexed: all that the runtime needs to know of its graph.
#pragma once

#include <sakia/trigger.hpp>
#include "core/spec.hpp"

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia {
class StreamSource;
class StreamSink;
class ConnectorContext;
}  // namespace sakia

namespace sakia::impl {

/// Positions in a plan's lists.
using FunctionIndex = std::uint32_t;
using BucketIndex = std::uint32_t;
using TriggerIndex = std::uint32_t;
using CollectionIndex = std::uint32_t;  ///< In `AppSpec::collections`.

/// How the runtime hosts a trigger with its settings applied.
struct TriggerType {
  enum class Scope {
    stateless,  ///< Fires on each matching object at once, so an executor may do it instead.
    request,    ///< One instance for each request.
    app,        ///< One instance across requests; each firing is a request.
    actor,      ///< A user's bucket actor decides; objects stay in their request meanwhile.
  };

  Scope scope = Scope::request;
  std::function<std::unique_ptr<Trigger>()> make{};  ///< Unset for `actor`.
  std::any actor{};                                  ///< For `actor`: how to spawn it.
  std::optional<std::string> only_key{};             ///< For `stateless`: the key that matches.
  std::optional<std::string> late_bucket{};          ///< For `app`: where `divert` sends.
  bool hears_close = false;    ///< In `request` scope; `app` scope always does.
  bool hears_sources = false;  ///< Only in `request` scope.
  bool hears_expect = false;
  bool in_request_order = false;  ///< For `app`: objects wait for those of older requests.
  bool drops_late = false;        ///< For `app`: `divert` drops.
  bool saves_state = false;       ///< For `actor`.
  bool hears_drain = false;       ///< For `actor`.
  bool has_watermark = false;     ///< For `app`: it is an `EventTimeTrigger`.
  bool per_group = false;         ///< For `app`: one group's firings run one after another.
};

class TriggerResolver;

struct FunctionPlan {
  FunctionSpec spec;
  std::vector<BucketIndex> sends;  ///< Sorted and unique, `on_failure` included.
  std::optional<BucketIndex> on_failure;
  std::vector<TriggerIndex> watchers;  ///< Triggers that are told when it starts and ends.
  /// By bucket: whether an invocation can lead to a send there within its request.
  std::vector<bool> reaches;
  /// The same, also through cross-request triggers and their late buckets.
  std::vector<bool> reaches_across;
  /// Unique in the app, and higher downstream (through any trigger). Arbitrary within a cycle.
  std::uint32_t rank = 0;

  std::vector<CollectionIndex> collections;  ///< That it reads or writes. Sorted and unique.
  std::vector<CollectionIndex> writes;       ///< Sorted and unique.
  std::optional<CollectionIndex> strong;     ///< There is at most one.
  bool writes_strong = false;
};

struct BucketPlan {
  std::string name;
  std::vector<TriggerIndex> triggers;  ///< In the order written, without those for `rerun`.
  bool is_external = false;  ///< Outsiders may put objects into it, within a running request.
  std::vector<std::uint32_t> sinks{};  ///< In `Plan::sinks`.
};

struct TriggerPlan {
  std::string kind;  ///< For messages: the kind, a custom trigger's type, or "rerun".
  BucketIndex bucket = 0;
  FunctionIndex run = 0;
  std::optional<BucketIndex> late_bucket;
  TriggerType type;
  /// Unique in the app: "bucket:function", with ":2" and so on for further ones.
  std::string name;
  std::string signature;  ///< Equal for triggers of the same kind and settings.
  /// It is across requests, and its function has `max_concurrency = 1`.
  bool fires_in_order = false;

  // These four are for a trigger with a watermark.
  /// The others whose firings can send to it within their requests, and that it does not lead to.
  std::vector<TriggerIndex> upstream{};
  bool has_downstream = false;  ///< It is upstream of another.
  bool feeds_itself = false;
  bool hears_calls = false;  ///< Requests can send to it that no trigger `upstream` has started.

  /// Whether something waits for its firings to end.
  [[nodiscard]] bool has_awaited_firings() const {
    return type.per_group || has_downstream || feeds_itself;
  }
  [[nodiscard]] bool keeps_order() const {
    return type.in_request_order || type.per_group || fires_in_order;
  }
  /// Under which a bucket actor's state is stored, so that no other type is given it.
  [[nodiscard]] std::string state_name() const { return name + " state of " + kind; }
};

struct SourcePlan {
  std::string name;  ///< Unique among the app's sources.
  FunctionIndex run = 0;
  std::function<std::unique_ptr<StreamSource>(const ConnectorContext&)> open{};
  /// A partition that is read to its end and silent for so long holds no watermark back.
  Duration idle = std::chrono::seconds{10};
};

struct SinkPlan {
  std::string name;  ///< Unique among the app's sinks.
  BucketIndex bucket = 0;
  std::function<std::unique_ptr<StreamSink>(const ConnectorContext&)> open{};
};

/// Immutable, so any thread may read it.
struct Plan {
  AppSpec spec;
  std::optional<FunctionIndex> entry;   ///< An app with routes may have none.
  std::vector<FunctionPlan> functions;  ///< As in `spec.functions`.
  std::vector<BucketPlan> buckets;
  std::vector<TriggerPlan> triggers;  ///< As in `spec.triggers`, then one for each `rerun`.
  std::vector<SourcePlan> sources;    ///< As in `spec.stream_sources`.
  std::vector<SinkPlan> sinks;        ///< As in `spec.sinks`.
  std::vector<std::string> warnings;  ///< Settings that are valid but can have no effect.

  /// Throws `UsageError` with the nearest valid name if there is no such function.
  [[nodiscard]] FunctionIndex function_named(std::string_view name) const;
  /// The same, but an empty name stands for `entry`.
  [[nodiscard]] FunctionIndex entry_named(std::string_view name) const;
  [[nodiscard]] bool has_side_effects() const;
};

/// Whether several shards may each run some of the app's requests, and know nothing of the others.
bool has_independent_requests(const Plan& plan);

/// A message for a function that the app lacks, with the nearest valid name.
std::string unknown_function(const AppSpec& spec, std::string_view name);

/// The total size of a request's parameters. Throws `UsageError` past the limit.
std::uint64_t checked_size(const Params& params);

}  // namespace sakia::impl
