// What a node's actors know of their surroundings: settings that never change, and counters.
#pragma once

#include "actors/node_options.hpp"
#include "buckets/collections/table.hpp"
#include "buckets/store/app_quota.hpp"
#include "buckets/store/store.hpp"
#include "executor/sandbox.hpp"
#include "executor/setup.hpp"
#include "net/loop.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

namespace sakia::impl {

/// Tells one start of an app's actors from the next.
enum class Incarnation : std::uint64_t {};

struct Counters {
  std::atomic<std::uint64_t> active_requests{0};
  std::atomic<std::uint64_t> invocations_done{0};
  std::atomic<std::uint64_t> invocations_queued{0};
  std::atomic<std::uint64_t> invocations_running{0};
  std::atomic<std::uint64_t> failed_attempts{0};
  std::atomic<std::uint64_t> lost_executors{0};
};

/// What a node's shards have in common.
struct MachineContext {
  explicit MachineContext(const NodeOptions& options)
      : budget{options.store_size, options.spill_quota, options.data_folder,
               options.cluster ? options.cluster->overflow_size : 0},
        app_quotas{std::make_shared<AppQuotas>(options.app_percent)},
        collection_budget{options.store_size, options.app_percent} {}

  const StoreBudget budget;
  const std::shared_ptr<AppQuotas> app_quotas;
  const CollectionBudget collection_budget;
  /// Of the shards with no recorder, which share one limit.
  alignas(64) std::atomic<std::uint64_t> embedded_requests{0};
};

/// One shard's. Outlives the actors.
struct NodeContext {
  NodeContext(NodeOptions resolved, MachineContext& machine, std::uint32_t number)
      : options{std::move(resolved)},
        shard{number},
        budget{machine.budget},
        collection_budget{machine.collection_budget},
        active_requests{options.recorder != nullptr ? counters.active_requests
                                                    : machine.embedded_requests} {}

  [[nodiscard]] std::size_t executors() const {
    return options.cluster && !options.cluster->is_worker ? 0 : options.executors;
  }

  void note_start(AppId app, StartPhase start, Duration took) const {
    if (options.on_start) options.on_start(app, start, took);
  }

  const NodeOptions options;  ///< With no defaults left to fill in.
  const std::uint32_t shard;  ///< 0 for the first.
  const StoreBudget& budget;
  const CollectionBudget& collection_budget;
  Counters counters;
  std::atomic<std::uint64_t>& active_requests;  ///< Its own count, or the machine's.
  Loop loop{options.fake_time, options.clock,
            shard == 0 ? "sakia-node" : "shard-" + std::to_string(shard)};

  // In a cluster: a copy for other threads.
  mutable std::mutex counts_mutex;
  ClusterCounts cluster_counts;
};

struct AppContext {
  AppId id{};
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store;
  Setup setup;
  Launch launch;
  bool is_for_peer = false;  ///< Another node coordinates it, and gets its spans.
};

using AppPtr = std::shared_ptr<const AppContext>;

}  // namespace sakia::impl
