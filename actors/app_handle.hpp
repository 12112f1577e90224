#pragma once

#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <memory>

namespace sakia::impl {

class AppStore;
class CollectionAccess;

/// A loaded app.
struct AppHandle {
  /// Whether further shards of this node should run its calls too. Each needs executors of its
  /// own, so those must be quick to start, and have room in the app's sandbox.
  [[nodiscard]] bool may_span_shards() const {
    constexpr std::uint64_t least_memory = limits::gib;
    constexpr std::uint32_t least_processes = 1024;
    const ServiceSpec& service = plan->spec.service;
    return has_independent_requests(*plan) && forks_executors &&
           service.memory.value_or(least_memory) >= least_memory &&
           service.processes.value_or(least_processes) >= least_processes;
  }

  AppId id{};
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store;  ///< Makes its inputs; see buckets/store/store.hpp.
  Duration boot_time{};             ///< Of loading and initialising its code.
  /// Set only in the coordinator's own handle, if the app has collections.
  std::shared_ptr<CollectionAccess> access{};
  /// For `Node::join`: the shard that has loaded it, and its ID there.
  std::uint32_t loader = 0;
  AppId loaded_as{};
  bool forks_executors = true;
};

}  // namespace sakia::impl
