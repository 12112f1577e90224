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

/// Outlives the actors.
struct NodeContext {
  explicit NodeContext(NodeOptions resolved) : options{std::move(resolved)} {}

  [[nodiscard]] std::size_t executors() const {
    return options.cluster && !options.cluster->is_worker ? 0 : options.executors;
  }

  void note_start(AppId app, StartPhase start, Duration took) const {
    if (options.on_start) options.on_start(app, start, took);
  }

  const NodeOptions options;  ///< With no defaults left to fill in.
  const StoreBudget budget{options.store_size, options.spill_quota, options.data_folder,
                           options.cluster ? options.cluster->overflow_size : 0};
  const std::shared_ptr<AppQuotas> app_quotas = std::make_shared<AppQuotas>(options.app_percent);
  const CollectionBudget collection_budget{options.store_size, options.app_percent};
  Counters counters;
  Loop loop{options.fake_time, options.clock};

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
