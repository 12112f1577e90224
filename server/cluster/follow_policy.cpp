#include "server/cluster/follow_policy.hpp"

#include "net/etcd/rendezvous.hpp"

#include <algorithm>

namespace sakia::impl {

Duration FollowPolicy::step(const Situation& situation) {
  using namespace std::chrono_literals;
  const Duration now = situation.now;
  std::erase_if(claims_, [&](const auto& entry) {
    const Claim& claim = entry.second;
    return !claim.is_busy && claim.stage == ClaimStage::released && now >= claim.waits_until;
  });
  // The claim of a `Follow` that has failed shows only in the view.
  for (const auto& [name, shown] : situation.view.followers) {
    if (!shown.is(self_) || claims_.contains(shown.app)) continue;
    claims_[shown.app].partition = shown.partition;
    release(shown.app, claims_[shown.app]);
  }
  for (const std::string& app : situation.busy) {
    if (claims_.contains(app) || !is_worth_following(app, situation)) continue;
    claims_[app].is_busy = true;
    actions_.push_back({app, Follow{}});
  }

  Duration pause = 100ms;
  for (auto& [app, claim] : claims_) {
    if (claim.is_busy) continue;
    if (claim.stage == ClaimStage::held) {
      keep(app, claim, situation);
      if (claim.hand_over) pause = 5ms;
    } else if (claim.stage == ClaimStage::closed && now >= claim.waits_until) {
      release(app, claim);
    }
  }
  return pause;
}

bool FollowPolicy::is_worth_following(const std::string& app, const Situation& situation) const {
  const ClusterView& view = situation.view;
  const auto facts = view.facts.find(app);
  return self_.is_coordinator && !situation.is_draining &&
         situation.lease.standing(situation.now) == LeaseTerm::Standing::held &&
         facts != view.facts.end() && facts->second.is_spread && view.owners.contains(app) &&
         first_node(app, view.candidates()) != self_.name;
}

void FollowPolicy::keep(const std::string& app, Claim& claim, const Situation& situation) {
  const Duration now = situation.now;
  const ClusterView& view = situation.view;
  const OwnedAppState state = state_of_(app);
  if (state.is_deleted || !view.apps.contains(app)) return give_up(app, claim, {});
  if (view.follower_of(app, claim.partition) == nullptr) {
    return give_up(app, claim, "etcd no longer has its claim");
  }
  auto verdict = claim.certainty.check(now, situation.lease, state.has_side_effects);
  if (!verdict.loss.empty()) return give_up(app, claim, std::move(verdict.loss));
  actions_.push_back({app, Vouch{verdict.sure_until}});
  if (verdict.must_confirm) actions_.push_back({app, Confirm{}});

  if (std::exchange(claim.started, state.started) != state.started ||
      situation.busy.contains(app)) {
    claim.last_traffic = now;
  }
  const bool has_home = view.owners.contains(app);
  if (has_home) claim.had_home_at = now;
  if (!claim.hand_over) {
    if (!must_leave(app, claim, situation, state)) return;
    claim.hand_over.emplace();
    actions_.push_back({app, Leave{}});
  }
  // Its last figures get as much time as short requests do. Without a home, neither get any.
  const std::uint64_t unfinished = has_home ? state.requests + (state.has_news ? 1 : 0) : 0;
  // Without terms its calls are paused, and would never end.
  const std::uint64_t calls = is_unheard(claim, state, now) ? 0 : state.calls;
  const HandOver::Step next = claim.hand_over->next(now, {calls, {}, unfinished}, true);
  const bool holds_up_takeover = now >= claim.had_home_at + HandOver::longest_pause &&
                                 first_node(app, view.candidates()) == self_.name;
  if (next == HandOver::Step::release || holds_up_takeover) give_up(app, claim, {});
}

bool FollowPolicy::must_leave(const std::string& app, const Claim& claim,
                              const Situation& situation, const OwnedAppState& state) const {
  const ClusterView& view = situation.view;
  if (situation.is_draining || first_node(app, view.candidates()) == self_.name) return true;
  // Also with requests, which stay paused here.
  if (is_unheard(claim, state, situation.now)) return true;
  if (state.calls + state.requests > 0) return false;
  return !view.facts.at(app).is_spread || situation.now >= claim.last_traffic + idle_time;
}

bool FollowPolicy::is_unheard(const Claim& claim, const OwnedAppState& state, Duration now) {
  return now >= std::max(claim.opened_at, state.terms_end) + unheard_time;
}

void FollowPolicy::give_up(const std::string& app, Claim& claim, std::string loss) {
  actions_.push_back({app, Close{std::move(loss)}});
  release(app, claim);
}

void FollowPolicy::release(const std::string& app, Claim& claim) {
  claim.stage = ClaimStage::closed;
  claim.is_busy = true;
  actions_.push_back({app, Release{claim.partition}});
}

void FollowPolicy::on_opened(const std::string& app, PartitionId partition, Duration now) {
  Claim& claim = claims_.at(app);
  claim.is_busy = false;
  claim.stage = ClaimStage::held;
  claim.partition = partition;
  claim.opened_at = claim.last_traffic = claim.had_home_at = now;
}

void FollowPolicy::on_failed(const std::string& app, Duration now) {
  Claim& claim = claims_.at(app);
  claim.is_busy = false;
  claim.waits_until = now + rest;
}

void FollowPolicy::on_released(const std::string& app, Duration now) {
  claims_.at(app) = {.waits_until = now + rest};
}

ClaimCertainty* FollowPolicy::certainty_of(PartitionId partition) {
  for (auto& [app, claim] : claims_) {
    if (claim.partition == partition) return &claim.certainty;
  }
  return nullptr;
}

void FollowPolicy::on_confirmed(PartitionId partition, Duration asked_at, bool is_writer) {
  if (ClaimCertainty* found = certainty_of(partition)) found->on_confirmed(asked_at, is_writer);
}

void FollowPolicy::on_store_lost(PartitionId partition) {
  if (ClaimCertainty* found = certainty_of(partition)) found->on_store_lost();
}

std::set<std::string> FollowPolicy::followed() const {
  std::set<std::string> apps;
  for (const auto& [app, claim] : claims_) {
    if (claim.is_busy || claim.stage != ClaimStage::released) apps.insert(app);
  }
  return apps;
}

}  // namespace sakia::impl
