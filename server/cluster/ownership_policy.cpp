#include "server/cluster/ownership_policy.hpp"

#include "net/etcd/rendezvous.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr Duration usual_step = 100ms;
constexpr Duration hand_over_step = 5ms;
constexpr Duration claim_retry_delay = 250ms;
/// A change that the view does not show after so long is made again.
constexpr Duration view_delay = 1s;

/// The node that the app would go to cannot take it while it has a partition of it.
bool next_home_follows(const ClusterView& view, const std::string& app) {
  const std::string_view next = first_node(app, view.candidates());
  return std::ranges::count(view.followers_of(app), next, &FollowerClaim::node) > 0;
}

}  // namespace

Duration OwnershipPolicy::step(const Situation& situation) {
  const Duration now = situation.now;
  forget_released(situation);
  is_at_rest_ = situation.wanted.empty() && !situation.urgent_at;
  std::set<std::string> apps = situation.wanted;
  for (const auto& [app, versions] : situation.view.apps) apps.insert(app);
  Claims held;
  for (const auto& [app, claim] : claims_) {
    if (claim.is_busy || claim.stage != ClaimStage::held) continue;
    apps.insert(app);
    held[app] = claim.epoch;
  }
  const OwnershipMoves moves = plan_ownership(situation.view, self_, apps, held);
  for (const std::string& app : moves.claim) {
    if (situation.urgent_at || claims_.contains(app) || situation.followed.contains(app)) continue;
    claims_[app].is_busy = true;
    actions_.push_back({app, Take{}});
  }
  for (const auto& [app, epoch] : moves.hand_over) {
    if (claims_.contains(app)) continue;
    claims_[app].epoch = epoch;
    release(app, claims_[app]);
  }

  if (!moves.claim.empty() || !moves.hand_over.empty()) is_at_rest_ = false;
  reviewed_at_ = now;

  Duration pause = usual_step;
  for (auto& [app, claim] : claims_) {
    if (claim.is_busy || claim.stage != ClaimStage::held || claim.waits_until > now) {
      is_at_rest_ = false;
    }
    if (claim.is_busy || claim.stage == ClaimStage::released) continue;
    if (claim.waits_until > now) pause = std::min(pause, claim.waits_until - now);
    if (claim.stage == ClaimStage::held) {
      if (moves.hand_over.contains(app)) pause = std::min(pause, hand_over_step);
      keep(app, claim, situation, moves);
    } else if (now >= claim.waits_until) {
      release(app, claim);
    }
  }
  return pause;
}

bool OwnershipPolicy::is_at_rest(Duration now, const LeaseTerm& lease) const {
  return is_at_rest_ && now < reviewed_at_ + review_time && ClaimCertainty::is_ample(lease, now);
}

void OwnershipPolicy::forget_released(const Situation& situation) {
  const ClusterView& view = situation.view;
  // A view that still shows a released claim would have it taken again.
  std::erase_if(claims_, [&](const auto& entry) {
    const Claim& claim = entry.second;
    if (claim.is_busy || claim.stage != ClaimStage::released) return false;
    const auto owner = view.owners.find(entry.first);
    const bool is_shown = owner != view.owners.end() && owner->second.epoch == claim.epoch;
    return situation.now >= claim.waits_until && view.revision >= claim.epoch && !is_shown;
  });
}

void OwnershipPolicy::keep(const std::string& app, Claim& claim, const Situation& situation,
                           const OwnershipMoves& moves) {
  const OwnedAppState state = apps_.state(app);
  const std::string loss = moves.lost.contains(app)
                               ? "etcd no longer has its claim"
                               : keep_sure(app, claim, situation, state.has_side_effects);
  if (!loss.empty()) return give_up(app, claim, {loss});
  claim.is_empty = state.is_empty;
  if (claim.is_empty) return give_up(app, claim, {});
  publish(app, claim, situation, state);

  const bool is_urgent = situation.urgent_at && situation.now >= *situation.urgent_at;
  // Without PostgreSQL, the standby could not run even the calls that need none.
  const auto can_move = [&] { return state.can_store && !next_home_follows(situation.view, app); };
  if (!moves.hand_over.contains(app) || !(is_urgent || can_move())) {
    claim.hand_over.reset();
    return actions_.push_back({app, SetLeaving{false}});
  }
  if (!claim.hand_over) claim.hand_over.emplace();
  const HandOver::Step next = claim.hand_over->next(
      situation.now, {state.calls, apps_.longest_call(app), state.requests}, is_urgent);
  actions_.push_back({app, SetLeaving{next != HandOver::Step::serve}});
  if (next == HandOver::Step::release) give_up(app, claim, {.is_hand_over = true});
}

std::string OwnershipPolicy::keep_sure(const std::string& app, Claim& claim,
                                       const Situation& situation, bool has_side_effects) {
  const auto verdict = claim.certainty.check(situation.now, situation.lease, has_side_effects);
  if (!verdict.loss.empty()) return verdict.loss;
  if (situation.now >= claim.waits_until) actions_.push_back({app, Vouch{verdict.sure_until}});
  if (verdict.must_confirm) actions_.push_back({app, Confirm{}});
  return {};
}

void OwnershipPolicy::publish(const std::string& app, Claim& claim, const Situation& situation,
                              const OwnedAppState& state) {
  const ClusterView& view = situation.view;
  std::pair own{state.versions, AppFacts{state.claims, state.repeats_by_method, state.is_broken}};
  own.second.is_spread = state.is_spread;
  const auto listed = view.apps.find(app);
  if (listed != view.apps.end()) own.second.salt = view.facts.at(app).salt;
  const bool is_shown =
      listed != view.apps.end() && listed->second == own.first && view.facts.at(app) == own.second;
  const bool is_on_its_way =
      claim.published == own && situation.now < claim.published_at + view_delay;
  if (!is_shown) is_at_rest_ = false;
  if (is_shown || is_on_its_way || std::exchange(claim.is_publishing, true)) return;
  actions_.push_back({app, Publish{claim.epoch, own.first, own.second}});
  claim.published = std::move(own);
  claim.published_at = situation.now;
}

void OwnershipPolicy::give_up(const std::string& app, Claim& claim, Close close) {
  actions_.push_back({app, std::move(close)});
  release(app, claim);
}

void OwnershipPolicy::release(const std::string& app, Claim& claim) {
  is_at_rest_ = false;
  claim.stage = ClaimStage::closed;
  claim.is_busy = true;
  actions_.push_back({app, Release{claim.epoch, claim.is_empty}});
}

void OwnershipPolicy::on_taken(const std::string& app, Revision epoch, Duration opened_at) {
  Claim& claim = claims_.at(app);
  claim.is_busy = false;
  claim.stage = ClaimStage::held;
  claim.epoch = epoch;
  if (!apps_.state(app).versions.empty()) claim.waits_until = opened_at + confirmed_time;
}

void OwnershipPolicy::on_failed(const std::string& app, Duration now) {
  Claim& claim = claims_.at(app);
  claim.is_busy = false;
  claim.waits_until = now + claim_retry_delay;
}

void OwnershipPolicy::on_erased(const std::string& app) { claims_.at(app).is_empty = false; }

void OwnershipPolicy::on_released(const std::string& app) {
  Claim& claim = claims_.at(app);
  claim.is_busy = false;
  claim.stage = ClaimStage::released;
  claim.waits_until = {};
}

void OwnershipPolicy::on_confirmed(const std::string& app, Duration asked_at, bool is_writer) {
  claims_.at(app).certainty.on_confirmed(asked_at, is_writer);
}

void OwnershipPolicy::on_published(const std::string& app, Revision epoch) {
  const auto found = claims_.find(app);
  if (found != claims_.end() && found->second.epoch == epoch) found->second.is_publishing = false;
}

void OwnershipPolicy::on_store_lost(const std::string& app) {
  is_at_rest_ = false;
  claims_.at(app).certainty.on_store_lost();
}

bool OwnershipPolicy::is_idle() const {
  return std::ranges::all_of(claims_, [](const auto& entry) {
    return !entry.second.is_busy && entry.second.stage == ClaimStage::released;
  });
}

}  // namespace sakia::impl
