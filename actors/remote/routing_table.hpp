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

  explicit LocalEndpoint(AppHandle loaded)
      : app{std::move(loaded)},
        routes{std::make_shared<const RouteMap>(app.plan->spec)},
        tallies(app.plan->functions.size()) {}

  const AppHandle app;
  const std::shared_ptr<const RouteMap> routes;
  const NameIndex functions{app.plan->functions,
                            [](auto& f) -> std::string_view { return f.spec.name; }};
  std::vector<Tally> tallies;  ///< By the calls' first function.
  /// For the IDs of its requests.
  const std::uint64_t origin = tagged_origin(app.plan->spec.name);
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
  /// By function: whether `Node::edge_request` takes it, wherever it should have gone.
  std::vector<bool> is_served;
};

/// How a request of `Node::edge_request` has ended.
struct EdgeOutcome {
  bool has_begun = false;          ///< Otherwise it may be tried elsewhere.
  std::optional<Outcome> outcome;  ///< None if it was lost.
};

/// Thread-safe.
class RoutingTables {
 public:
  /// Null if the app's calls simply go to its coordinator.
  [[nodiscard]] std::shared_ptr<const RoutingTable> find(std::string_view app) const {
    const std::lock_guard lock{mutex_};
    const auto found = posts_.find(app);
    return found == posts_.end() ? nullptr : found->second;
  }

  void set(RoutingTable outbox) {
    const std::lock_guard lock{mutex_};
    auto& place = posts_[outbox.endpoint->app.plan->spec.name];
    place = std::make_shared<const RoutingTable>(std::move(outbox));
  }

  /// Does nothing if another version has taken its place.
  void remove(const LocalEndpoint& endpoint) {
    const std::lock_guard lock{mutex_};
    const auto found = posts_.find(endpoint.app.plan->spec.name);
    if (found != posts_.end() && found->second->endpoint.get() == &endpoint) posts_.erase(found);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const RoutingTable>, std::less<>> posts_;
};

}  // namespace sakia::impl
