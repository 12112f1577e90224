// Decides when a node follows an app whose home is another, and when it stops. No clock, thread or
// I/O.
#pragma once

#include "actors/apps/owned_app_state.hpp"
#include "net/etcd/view.hpp"
#include "server/cluster/claim_certainty.hpp"
#include "server/cluster/claim_stage.hpp"
#include "server/cluster/hand_over.hpp"

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace sakia::impl {

/// Follows each of a node's partitions from its app's first busy second to the release of its
/// claim. Times are values of `uptime`.
///
/// A node that drains, or is to become the app's home, hands its running requests over. For any
/// other reason it leaves only when it has none, so that nothing runs twice without need.
class FollowPolicy {
 public:
  static constexpr Duration idle_time = std::chrono::minutes{1};
  /// How long it waits for a home that sends no terms.
  static constexpr Duration unheard_time = std::chrono::seconds{10};
  /// After a release or a failure.
  static constexpr Duration rest = std::chrono::seconds{1};

  /// Claim a new partition and open its writer. Ends in `on_opened` or `on_failed`.
  struct Follow {};
  /// It may be served until then.
  struct Vouch {
    Duration until{};
  };
  /// Ask the store whether this node is still its writer. Ends in `on_confirmed`.
  struct Confirm {};
  /// New calls go to the home from now on.
  struct Leave {};
  /// Stop running it at once.
  struct Close {
    std::string loss;  ///< Why it is dropped. Empty if it is handed over.
  };
  /// Unload it if it is loaded, and release the claim. Ends in `on_released` or `on_failed`.
  struct Release {
    PartitionId partition{};
  };
  struct Action {
    std::string app;
    std::variant<Follow, Vouch, Confirm, Leave, Close, Release> what;
  };

  /// Tells how an app stands whose partition is open.
  using StateOf = std::function<OwnedAppState(const std::string& app)>;

  struct Situation {
    Duration now{};
    const ClusterView& view;
    const LeaseTerm& lease;
    /// As `TrafficMeter::take_busy`, without those that this node has as their home.
    std::set<std::string> busy;
    bool is_draining = false;
  };

  FollowPolicy(Member self, StateOf state_of)
      : self_{std::move(self)}, state_of_{std::move(state_of)} {}

  /// Returns how soon it should be called again, if nothing changes.
  Duration step(const Situation& situation);
  /// To be carried out in order, before the next step.
  std::vector<Action> take_actions() { return std::exchange(actions_, {}); }

  /// The view must show the claim by then.
  void on_opened(const std::string& app, PartitionId partition, Duration now);
  void on_failed(const std::string& app, Duration now);
  void on_released(const std::string& app, Duration now);
  /// These two may come late, and then do nothing.
  void on_confirmed(PartitionId partition, Duration asked_at, bool is_writer);
  void on_store_lost(PartitionId partition);

  /// The apps that it runs, or whose claims are being made or released.
  [[nodiscard]] std::set<std::string> followed() const;

 private:
  struct Claim {
    ClaimStage stage = ClaimStage::released;
    bool is_busy = false;  ///< A `Follow` or a `Release` is under way.
    PartitionId partition{};
    Duration waits_until{};  ///< Before the next try.
    ClaimCertainty certainty;
    Duration opened_at{};
    Duration last_traffic{};
    std::uint64_t started = 0;  ///< As in `OwnedAppState`, at the last step.
    std::optional<HandOver> hand_over;
    Duration had_home_at{};
  };

  [[nodiscard]] bool is_worth_following(const std::string& app, const Situation& situation) const;
  void keep(const std::string& app, Claim& claim, const Situation& situation);
  [[nodiscard]] bool must_leave(const std::string& app, const Claim& claim,
                                const Situation& situation, const OwnedAppState& state) const;
  static bool is_unheard(const Claim& claim, const OwnedAppState& state, Duration now);
  void give_up(const std::string& app, Claim& claim, std::string loss);
  void release(const std::string& app, Claim& claim);
  ClaimCertainty* certainty_of(PartitionId partition);

  const Member self_;
  const StateOf state_of_;
  std::map<std::string, Claim> claims_;
  std::vector<Action> actions_;
};

}  // namespace sakia::impl
