// Where a node's gateway sends the calls of apps whose collections are placed.
#pragma once

#include "actors/app_handle.hpp"
#include "buckets/outcome.hpp"
#include "core/name_index.hpp"
#include "core/route_map.hpp"

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// One version of an app on this node. It stays loaded while a call holds this.
struct LocalEndpoint {
  /// Since they were last reported.
  struct Tally {
    std::atomic<std::uint64_t> arrived{0};  ///< At this node's gateway.
    std::atomic<std::uint64_t> succeeded{0};
    std::atomic<std::uint64_t> failed{0};
  };

  LocalEndpoint(AppHandle loaded, std::uint64_t its_origin)
      : app{std::move(loaded)},
        routes{std::make_shared<const RouteMap>(app.plan->spec)},
        tallies(app.plan->functions.size()),
        origin{its_origin} {}

  const AppHandle app;
  const std::shared_ptr<const RouteMap> routes;
  const NameIndex functions{app.plan->functions,
                            [](auto& f) -> std::string_view { return f.spec.name; }};
  std::vector<Tally> tallies;  ///< By the calls' first function.
  /// For the IDs of its requests.
  const std::uint64_t origin;
  std::atomic<std::uint64_t> request_count{0};
};

struct RoutingTable {
  /// An empty name stands for the app's entry.
  [[nodiscard]] std::optional<FunctionIndex> entry_named(std::string_view name) const {
    return name.empty() ? endpoint->app.plan->entry : endpoint->functions.find(name);
  }

  std::shared_ptr<LocalEndpoint> endpoint;
  /// By function, where a synchronous call with no key goes. `NodeId{}` is the coordinator.
  std::vector<NodeId> targets;
  /// By function: whether this node takes it, wherever it should have gone.
  std::vector<bool> is_served;
};

/// Thread-safe.
class RoutingTables {
 public:
  /// Null if the app's calls simply go to its coordinator.
  [[nodiscard]] std::shared_ptr<const RoutingTable> find(std::string_view app) const {
    const std::lock_guard lock{mutex_};
    const auto found = tables_.find(app);
    return found == tables_.end() ? nullptr : found->second;
  }

  void set(RoutingTable table) {
    const std::lock_guard lock{mutex_};
    auto& place = tables_[table.endpoint->app.plan->spec.name];
    place = std::make_shared<const RoutingTable>(std::move(table));
  }

  /// Does nothing if another version has taken its place.
  void remove(const LocalEndpoint& endpoint) {
    const std::lock_guard lock{mutex_};
    const auto found = tables_.find(endpoint.app.plan->spec.name);
    if (found != tables_.end() && found->second->endpoint.get() == &endpoint) tables_.erase(found);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const RoutingTable>, std::less<>> tables_;
};

}  // namespace sakia::impl
