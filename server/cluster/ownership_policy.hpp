// Decides when a node takes, serves and gives up apps. No clock, thread or I/O.
#pragma once

#include "actors/apps/owned_app_state.hpp"
#include "net/etcd/view.hpp"
#include "server/cluster/claim_certainty.hpp"
#include "server/cluster/claim_stage.hpp"
#include "server/cluster/hand_over.hpp"

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace sakia::impl {

/// Follows each of a node's claims from `plan_ownership`'s wish for it to its release. Times are
/// values of `uptime`. An app is served for as long as its `ClaimCertainty` allows.
class OwnershipPolicy {
 public:
  static constexpr Duration confirmed_time = limits::confirmed_time;
  /// The end of the watch on a rollout changes an app's facts, and nobody tells of it.
  static constexpr Duration review_time = std::chrono::seconds{10};

  /// Claim it in etcd, open its store and load it. Ends in `on_taken` or `on_failed`.
  struct Take {};
  /// It may be served until then.
  struct Vouch {
    Duration until{};
  };
  /// Ask the store whether this node is still its writer. Ends in `on_confirmed`.
  struct Confirm {};
  /// Tell etcd what it has. Ends in `on_published`.
  struct Publish {
    Revision epoch = 0;
    AppVersions versions;
    AppFacts facts;
  };
  /// Whether new calls are held back for a hand-over.
  struct SetLeaving {
    bool is_leaving = false;
  };
  /// Stop running it at once.
  struct Close {
    std::string loss;  ///< Why it is dropped. Empty if it is handed over, or has nothing.
    bool is_hand_over = false;
  };
  /// Unload it if it is loaded, and release the claim. Ends in `on_released` or `on_failed`.
  struct Release {
    Revision epoch = 0;
    bool is_empty = false;  ///< First erase what is left of it, and call `on_erased`.
  };
  struct Action {
    std::string app;
    std::variant<Take, Vouch, Confirm, Publish, SetLeaving, Close, Release> what;
  };

  /// Tells how the apps that have been taken stand.
  class Apps {
   public:
    [[nodiscard]] virtual OwnedAppState state(const std::string& app) const = 0;
    [[nodiscard]] virtual Duration longest_call(const std::string& app) const = 0;

   protected:
    ~Apps() = default;
  };

  struct Situation {
    Duration now{};
    const ClusterView& view;
    const LeaseTerm& lease;
    std::set<std::string> wanted;  ///< The names that first deploys wait for.
    /// Set while the node drains: from then on its apps take no call, however long that lasts.
    std::optional<Duration> urgent_at;
    std::set<std::string> followed{};  ///< It must leave their partitions before it takes them.
  };

  OwnershipPolicy(Member self, const Apps& apps) : self_{std::move(self)}, apps_{apps} {}

  /// Returns how soon it should be called again, if nothing changes.
  Duration step(const Situation& situation);
  /// Whether a step would only vouch for all its apps until the lease's end, unless the view, the
  /// wishes or an app have changed since the last, or a drain has begun. It looks at no app.
  [[nodiscard]] bool is_at_rest(Duration now, const LeaseTerm& lease) const;
  /// To be carried out in order, before the next step.
  std::vector<Action> take_actions() { return std::exchange(actions_, {}); }

  /// `opened_at` is when its store had been opened for writing.
  void on_taken(const std::string& app, Revision epoch, Duration opened_at);
  /// A `Take` or a `Release` has failed, or another node has the claim.
  void on_failed(const std::string& app, Duration now);
  void on_erased(const std::string& app);
  void on_released(const std::string& app);
  /// `asked_at` is no later than the sending of the question.
  void on_confirmed(const std::string& app, Duration asked_at, bool is_writer);
  void on_published(const std::string& app, Revision epoch);
  void on_store_lost(const std::string& app);

  /// Whether it runs no app, and no claim is being made or released.
  [[nodiscard]] bool is_idle() const;
  /// Whether it runs the app, or has lately.
  [[nodiscard]] bool has_claim(const std::string& app) const { return claims_.contains(app); }

 private:
  struct Claim {
    ClaimStage stage = ClaimStage::released;
    bool is_busy = false;  ///< A `Take` or a `Release` is under way.
    Revision epoch = 0;
    Duration waits_until{};  ///< Before it is served, or before the next try.
    bool is_empty = false;
    std::optional<HandOver> hand_over;
    ClaimCertainty certainty;
    bool is_publishing = false;
    std::pair<AppVersions, AppFacts> published;
    Duration published_at{};
  };

  void forget_released(const Situation& situation);
  void keep(const std::string& app, Claim& claim, const Situation& situation,
            const OwnershipMoves& moves);
  /// Returns why the app can no longer be run here, or else nothing.
  std::string keep_sure(const std::string& app, Claim& claim, const Situation& situation,
                        bool has_side_effects);
  void publish(const std::string& app, Claim& claim, const Situation& situation,
               const OwnedAppState& state);
  void give_up(const std::string& app, Claim& claim, Close close);
  void release(const std::string& app, Claim& claim);

  const Member self_;
  const Apps& apps_;
  std::map<std::string, Claim> claims_;
  std::vector<Action> actions_;
  bool is_at_rest_ = false;
  Duration reviewed_at_{};
};

}  // namespace sakia::impl
