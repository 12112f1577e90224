#pragma once

#include "actors/coordinator/calls.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// Has a `ReplicationCoordinator` for each app with collections. A commit batch that writes to
/// collections waits here until all replicas have prepared those writes.
class CollectionWrites {
 public:
  using Replication = std::shared_ptr<ReplicationCoordinator>;

  struct Proposed {
    AppId app{};
    OwnerId owner{};
    std::shared_ptr<news::CommitBatch> batch;
    Replication replication;
    ProposalId proposal{};
  };

  /// The replication coordinators get `clock`, and numbers that count up from the random `seed`.
  CollectionWrites(std::function<Time()> clock, std::uint64_t seed)
      : clock_{std::move(clock)}, seed_{seed} {}

  /// Versions of one name share their collections, so `catalog` counts only for the first.
  Replication open(const AppSpec& app, const std::shared_ptr<CollectionCatalog>& catalog);
  void close(const std::string& name) { replications_.erase(name); }
  /// Null if that app has no collections.
  [[nodiscard]] Replication find(const std::string& name) const;

  /// An engine has one batch waiting at a time.
  void propose(Proposed proposed);
  /// Drops that engine's waiting batch, if it has one.
  void withdraw(AppId app, OwnerId owner);
  /// A batch that may be stored now.
  std::optional<Proposed> take_ready();

  [[nodiscard]] bool has_waiting(AppId app) const;
  /// When `take_ready` may give more without news from a replica.
  [[nodiscard]] Time next_timer() const;

 private:
  std::function<Time()> clock_;
  std::uint64_t seed_;
  std::map<std::string, Replication> replications_;
  std::map<std::pair<AppId, OwnerId>, Proposed> waiting_;
};

}  // namespace sakia::impl
