// What a node knows of the cluster, and what follows from it. No clock, thread or socket.
#pragma once

#include <sakia/time.hpp>
#include "core/ids.hpp"
#include "core/position.hpp"
#include "core/route_claims.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

/// etcd's count of its changes. It starts at 1.
using Revision = std::uint64_t;

struct Member {
  std::string name;
  std::uint64_t incarnation = 0;  ///< New with each registration.
  bool is_gateway = true;
  bool is_coordinator = true;
  bool is_worker = true;
  std::map<std::string, std::string> addresses;  ///< By what listens there.
  bool is_draining = false;
  std::int64_t pid = 0;  ///< On its own machine.
  TreePosition position{};
  std::string secret_key{};  ///< The ID of its key for secrets. Empty if it has none.

  friend bool operator==(const Member&, const Member&) = default;
};

struct AppOwner {
  std::string node;
  std::uint64_t incarnation = 0;
  Revision epoch = 0;  ///< That of the claim, so higher than any earlier owner's.

  [[nodiscard]] bool is(const Member& member) const {
    return node == member.name && incarnation == member.incarnation;
  }
  friend bool operator==(const AppOwner&, const AppOwner&) = default;
};

/// A node serves a partition of an app beside the app's owner, which is its home.
struct FollowerClaim {
  /// Its key in `ClusterView::followers`.
  static std::string name_of(const std::string& app, PartitionId partition);

  std::string app;
  PartitionId partition{};
  std::string node{};
  std::uint64_t incarnation = 0;

  [[nodiscard]] bool is(const Member& member) const {
    return node == member.name && incarnation == member.incarnation;
  }
  friend bool operator==(const FollowerClaim&, const FollowerClaim&) = default;
};

/// The hashes of an app's stored versions, by their numbers.
using AppVersions = std::map<std::uint64_t, std::string>;

/// What else its owner tells of an app.
struct AppFacts {
  RouteClaims claims;
  bool repeats_by_method = true;  ///< No route of it says that it is not idempotent.
  bool is_broken = false;         ///< Its owner cannot load it.
  std::uint32_t salt = 0;         ///< For `salted_name`. It is set before the first deploy.
  bool is_spread = false;         ///< Followers would take its calls.

  friend bool operator==(const AppFacts&, const AppFacts&) = default;
};

/// The live nodes, the deployed apps and their owners, as they were at one revision.
struct ClusterView {
  /// To the node, app, follower or secret of that name. An empty value is a removal.
  struct Change {
    Revision revision = 0;
    std::string name;
    std::variant<std::optional<Member>, std::optional<AppOwner>, std::optional<AppVersions>,
                 std::optional<AppFacts>, std::optional<std::string>, std::optional<FollowerClaim>>
        value;
  };

  /// The view from a snapshot. It replaces any other, even a later one: etcd may have been
  /// restored.
  static ClusterView of(Revision revision, const std::vector<Change>& all);

  /// Takes whole revisions in their order, with none left out since its own, and skips those that
  /// it has. Returns whether any was new.
  bool apply(const std::vector<Change>& changes);

  /// The nodes that take apps: coordinators that are not draining. Valid as long as the view.
  [[nodiscard]] std::vector<std::string_view> candidates() const;
  /// The first of those for that app, apart from its owner. Empty if there is none.
  [[nodiscard]] std::string_view standby_of(const std::string& app) const;

  // These two are valid as long as the view.
  [[nodiscard]] std::vector<const FollowerClaim*> followers_of(const std::string& app) const;
  /// Null if nobody claims that partition.
  [[nodiscard]] const FollowerClaim* follower_of(const std::string& app,
                                                 PartitionId partition) const;

  friend bool operator==(const ClusterView&, const ClusterView&) = default;

  Revision revision = 0;
  std::map<std::string, Member> members;
  std::map<std::string, AppOwner> owners;
  /// From before an app's first deploy until after its deletion. The versions follow the store's.
  std::map<std::string, AppVersions> apps;
  std::map<std::string, AppFacts> facts;       ///< Of the same apps.
  std::map<std::string, std::string> secrets;  ///< Encrypted, by their IDs.
  std::map<std::string, FollowerClaim> followers;
};

/// Epochs by app.
using Claims = std::map<std::string, Revision>;

struct OwnershipMoves {
  std::vector<std::string> claim;
  Claims hand_over;  ///< Stop running it, if it runs, and then release it.
  Claims lost;       ///< It is no longer this node's: stop at once.

  friend bool operator==(const OwnershipMoves&, const OwnershipMoves&) = default;
};

/// What `self`, which runs `held`, must do so that each of `apps` ends at its first candidate. It
/// keeps an app that no node would take. The view may be older than the claims.
OwnershipMoves plan_ownership(const ClusterView& view, const Member& self,
                              const std::set<std::string>& apps, const Claims& held);

/// Until when a lease is certainly alive, by its holder's `uptime`.
class LeaseTerm {
 public:
  enum class Standing {
    held,
    in_doubt,  ///< Others may have taken over, but a renewal may still succeed.
    lost,      ///< For good.
  };

  /// etcd has granted or renewed it for `time_to_live`, in answer to a request that left at
  /// `asked_at`. etcd counts from a later moment, on a clock that may run up to 1% faster.
  void renew(Duration asked_at, Duration time_to_live);
  void lose() { is_lost_ = true; }

  [[nodiscard]] Duration valid_until() const { return is_lost_ ? Duration::min() : valid_until_; }
  [[nodiscard]] Standing standing(Duration now) const;
  /// Early enough that two renewals in a row may fail.
  [[nodiscard]] Duration next_renewal() const { return next_renewal_; }

 private:
  Duration valid_until_ = Duration::min();
  Duration next_renewal_ = Duration::min();
  bool is_lost_ = false;
};

}  // namespace sakia::impl
