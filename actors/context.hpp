// What a node's actors share. None of it changes, but for counters.
#pragma once

#include "actors/loop.hpp"
#include "actors/node.hpp"
#include "buckets/store.hpp"
#include "executor/setup.hpp"

#include <atomic>
#include <cstdint>
#include <memory>

namespace sakia::impl {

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

  const NodeOptions options;  ///< With no defaults left to fill in.
  const StoreBudget budget{options.store_size, options.spill_quota, options.data_folder,
                           options.cluster ? options.cluster->overflow_size : 0};
  Counters counters;
  Loop loop{options.fake_time};
};

struct AppContext {
  AppId id{};
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store;
  Setup setup;
};

using AppPtr = std::shared_ptr<const AppContext>;

}  // namespace sakia::impl
