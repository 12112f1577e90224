#pragma once

#include <sakia/runtime.hpp>
#include "actors/node.hpp"
#include "actors/partial_results.hpp"
#include "core/spec.hpp"
#include "sdk/runtime/embedded_collections.hpp"
#include "sdk/runtime/embedded_shards.hpp"
#include "sdk/runtime/gate.hpp"
#include "sdk/runtime/trace_writer.hpp"
#include "triggers/registry.hpp"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

namespace sakia::impl {

/// A node and all that serves it. Its `Runtime` stops it, and its apps keep the empty shell so that
/// they can say so. Thread-safe.
class EmbeddedNode {
 public:
  EmbeddedNode(const RuntimeOptions& options, std::optional<Time> fake_time);

  /// Checks, compiles and starts an app. The result is valid within `use`.
  EmbeddedApp& load(AppSpec spec, void (*compile)(AppSpec&), ResultHandler on_firing);

  /// Returns `action(shards)`. Throws `Error` once it is stopping.
  template <class Action>
  decltype(auto) use(Action action) {
    const Gate::Pass pass{gate_};
    if (!pass) throw Error{"the sakia::Runtime has been destroyed; keep it while you use its apps"};
    return action(*shards_);
  }

  /// For a use that would never end by itself.
  [[nodiscard]] bool is_stopping() const { return gate_.is_closed(); }

  RequestId new_request_id() { return {origin_, ++request_count_}; }

  /// Does nothing once it is stopping, which cancels everything.
  void cancel(const EmbeddedApp* app, std::size_t shard, RequestId request);

  /// Hold it while a user's handler runs, so that only one does at a time.
  [[nodiscard]] std::unique_lock<std::mutex> lock_handlers();

  /// Waits for those who use it, and frees everything. Called once.
  void stop();

 private:
  /// On any shard's thread.
  void on_span(const Span& span);

  Gate gate_;
  const std::size_t most_shards_;
  std::mutex handlers_mutex_;  ///< Guards `partial_results_` and writes to `trace_` too.
  decltype(RuntimeOptions::on_publish) on_publish_;
  PartialResults partial_results_;
  TriggerRegistry triggers_;
  std::optional<TraceWriter> trace_;
  std::optional<EmbeddedCollections> collections_{std::in_place};
  std::optional<EmbeddedShards> shards_;
  const std::uint64_t origin_ = random_origin();
  std::atomic<std::uint64_t> request_count_{0};
  std::mutex apps_mutex_;
  std::deque<EmbeddedApp> apps_;
};

}  // namespace sakia::impl
