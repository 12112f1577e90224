#include "server/cluster/ownership_controller.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "server/cluster/hand_over.hpp"
#include "server/owned_app.hpp"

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
/// A lease with less time left has missed a renewal.
constexpr Duration short_lease = 1s;
/// How long an app with `side_effects` runs on once its standby may have taken over. With
/// `confirmed_time` and the time to end its executors, it is within `limits::time_to_stop`.
constexpr Duration unsure_time = 1s;

}  // namespace

struct OwnershipController::Claim {
  enum class Stage {
    held,
    closed,    ///< It is yet to be released.
    released,  ///< Or it was not taken.
  };

  explicit Claim(std::string name) : app{std::move(name)} {}

  const std::string app;
  /// While a job has it, nothing else touches the next group.
  std::atomic<bool> is_busy{false};

  Stage stage = Stage::released;
  Revision epoch = 0;
  std::unique_ptr<OwnedApp> holding;
  Duration waits_until{};  ///< Before it is served, or before the next try.
  bool is_empty = false;
  std::optional<HandOver> hand_over;
  std::pair<AppVersions, AppFacts> published;
  Duration published_at{};

  std::atomic<bool> has_lost_store{false};
  std::atomic<bool> is_confirming{false};
  std::atomic<Duration> confirmed_until{Duration::min()};
  std::atomic<bool> is_publishing{false};
};

OwnershipController::OwnershipController(Service& service, Membership& membership,
                                         NodeDirectory& directory, AppStores& stores)
    : service_{service}, membership_{membership}, directory_{directory}, stores_{stores} {}

OwnershipController::~OwnershipController() {
  is_stopping_ = true;
  for (const auto& [app, claim] : claims_) {
    if (!claim->is_busy && claim->holding) claim->holding->close();
  }
  takers_.stop();
  validators_.stop();
  for (const auto& [app, claim] : claims_) claim->holding.reset();
}

bool OwnershipController::is_idle() const {
  return std::ranges::all_of(claims_, [](const auto& entry) {
    return !entry.second->is_busy && entry.second->stage == Claim::Stage::released;
  });
}

Duration OwnershipController::step(const ClusterView& view, const LeaseTerm& lease,
                                   std::optional<Duration> urgent_at) {
  const Duration now = uptime();
  // A view that still shows a released claim would have it taken again.
  std::erase_if(claims_, [&](const auto& entry) {
    const Claim& claim = *entry.second;
    if (claim.is_busy || claim.stage != Claim::Stage::released) return false;
    const auto owner = view.owners.find(claim.app);
    const bool is_shown = owner != view.owners.end() && owner->second.epoch == claim.epoch;
    return now >= claim.waits_until && view.revision >= claim.epoch && !is_shown;
  });

  std::set<std::string> apps = directory_.wanted();
  for (const auto& [app, versions] : view.apps) apps.insert(app);
  Claims held;
  std::vector<ClaimPtr> waiting;
  for (const auto& [app, claim] : claims_) {
    if (claim->is_busy || claim->stage == Claim::Stage::released) continue;
    waiting.push_back(claim);
    if (claim->stage != Claim::Stage::held) continue;
    apps.insert(app);
    held[app] = claim->epoch;
  }
  const OwnershipMoves moves = plan_ownership(view, self_, apps, held);
  for (const std::string& app : moves.claim) {
    if (!urgent_at && !claims_.contains(app)) run(takers_, add(app), &OwnershipController::take);
  }
  for (const auto& [app, epoch] : moves.hand_over) {
    if (claims_.contains(app)) continue;
    const ClaimPtr claim = add(app);
    claim->epoch = epoch;
    give_up(claim);
  }

  Duration pause = usual_step;
  for (const ClaimPtr& claim : waiting) {
    if (claim->waits_until > now) pause = std::min(pause, claim->waits_until - now);
    if (claim->stage == Claim::Stage::held) {
      if (moves.hand_over.contains(claim->app)) pause = std::min(pause, hand_over_step);
      tend(claim, view, lease, moves, urgent_at && now >= *urgent_at);
    } else if (now >= claim->waits_until) {
      run(validators_, claim, &OwnershipController::release);
    }
  }
  return pause;
}

void OwnershipController::tend(const ClaimPtr& claim, const ClusterView& view,
                               const LeaseTerm& lease, const OwnershipMoves& moves,
                               bool is_urgent) {
  OwnedApp& holding = *claim->holding;
  const OwnedApp::State state = holding.state();
  const std::string loss = moves.lost.contains(claim->app)
                               ? "etcd no longer has its claim"
                               : keep_sure(claim, lease, state.has_side_effects);
  if (!loss.empty()) {
    log(LogLevel::warn, "dropping the app: " + loss, {claim->app});
    return give_up(claim);
  }
  if (state.is_empty) {
    claim->is_empty = true;
    return give_up(claim);
  }
  publish(claim, view, state.versions, {state.claims, state.repeats_by_method, state.is_broken});

  // Without Redis, the standby could not run even the calls that need none.
  if (!moves.hand_over.contains(claim->app) || !(state.can_store || is_urgent)) {
    claim->hand_over.reset();
    return holding.set_leaving(false);
  }
  if (!claim->hand_over) claim->hand_over.emplace();
  const HandOver::Step next = claim->hand_over->next(
      uptime(), {state.calls, holding.longest_call(), state.requests}, is_urgent);
  holding.set_leaving(next != HandOver::Step::serve);
  if (next != HandOver::Step::release) return;
  log(LogLevel::info, "handing the app over", {claim->app});
  give_up(claim);
}

std::string OwnershipController::keep_sure(const ClaimPtr& claim, const LeaseTerm& lease,
                                           bool has_side_effects) {
  if (claim->has_lost_store) return "it cannot write any more";
  const Duration now = uptime();
  const Duration sure_until = std::max(lease.valid_until(), claim->confirmed_until.load());
  if (has_side_effects && sure_until < now - unsure_time) {
    return "it has side effects, and neither etcd nor Redis says that it still belongs here";
  }
  if (now >= claim->waits_until) claim->holding->vouch(sure_until);
  if (lease.valid_until() < now + short_lease && !claim->is_confirming.exchange(true)) {
    claim->holding->confirm([&claim = *claim, now](bool is_writer) {
      // The standby's clock may run up to 1% faster.
      if (is_writer) claim.confirmed_until = now + confirmed_time - confirmed_time / 100;
      claim.is_confirming = false;
    });
  }
  return {};
}

void OwnershipController::publish(const ClaimPtr& claim, const ClusterView& view,
                                  const AppVersions& versions, const AppFacts& facts) {
  const auto listed = view.apps.find(claim->app);
  if (listed != view.apps.end() && listed->second == versions && view.facts.at(claim->app) == facts)
    return;
  if (claim->published == std::pair{versions, facts} && uptime() < claim->published_at + view_delay)
    return;
  if (claim->is_publishing.exchange(true)) return;
  claim->published = {versions, facts};
  claim->published_at = uptime();
  validators_.post([this, claim, epoch = claim->epoch, versions, facts] {
    try {
      if (!is_stopping_) membership_.list_app(claim->app, epoch, versions, facts);
    } catch (const std::exception& error) {
      log(LogLevel::debug, std::string{"cannot list its versions: "} + error.what(), {claim->app});
    }
    claim->is_publishing = false;
  });
}

void OwnershipController::give_up(const ClaimPtr& claim) {
  if (claim->holding) claim->holding->close();
  claim->stage = Claim::Stage::closed;
  run(validators_, claim, &OwnershipController::release);
}

OwnershipController::ClaimPtr OwnershipController::add(const std::string& app) {
  return claims_[app] = std::make_shared<Claim>(app);
}

void OwnershipController::run(Workers& workers, const ClaimPtr& claim,
                              void (OwnershipController::*job)(Claim&)) {
  claim->is_busy = true;
  workers.post([this, claim, job] {
    try {
      if (!is_stopping_) (this->*job)(*claim);
    } catch (const std::exception& error) {
      claim->waits_until = uptime() + claim_retry_delay;
      if (!is_stopping_) complain(*claim, error.what());
    }
    claim->is_busy = false;
    directory_.on_change();
  });
}

void OwnershipController::take(Claim& claim) {
  const bool is_new = !directory_.is_deployed(claim.app);
  const AppOwner owner = membership_.claim(claim.app);
  if (!owner.is(self_)) {
    claim.waits_until = uptime() + claim_retry_delay;
    return;
  }
  auto writer = stores_.open_writer(claim.app, owner.epoch, [this, &claim](const std::string& why) {
    log(LogLevel::warn, why, {claim.app});
    claim.has_lost_store = true;
    directory_.on_change();
  });
  const Duration opened_at = uptime();
  // It is listed before anything is stored, so that whatever is stored gets an owner.
  if (is_new) membership_.list_app(claim.app, owner.epoch, {});
  claim.holding = std::make_unique<OwnedApp>(service_, claim.app, owner.epoch, std::move(writer));
  claim.epoch = owner.epoch;
  claim.stage = Claim::Stage::held;
  if (is_stopping_) return claim.holding->close();

  const OwnedApp::State state = claim.holding->state();
  if (!state.versions.empty()) {
    claim.waits_until = opened_at + confirmed_time;
    log(LogLevel::info, "took the app over, with " + std::to_string(state.requests) + " requests",
        {claim.app});
  } else if (state.is_empty && !is_new) {
    log(LogLevel::warn, "Redis has nothing of the app, so it is no longer deployed", {claim.app});
  }
  const std::lock_guard lock{mutex_};
  complaints_.erase(claim.app);
}

void OwnershipController::release(Claim& claim) {
  claim.holding.reset();
  if (claim.is_empty && stores_.erase_remains(claim.app, claim.epoch)) {
    membership_.unlist_app(claim.app, claim.epoch);
  }
  claim.is_empty = false;
  membership_.release(claim.app, claim.epoch);
  claim.stage = Claim::Stage::released;
  claim.waits_until = {};
  const std::lock_guard lock{mutex_};
  complaints_.erase(claim.app);
}

void OwnershipController::complain(const Claim& claim, const std::string& trouble) {
  const bool is_releasing = claim.stage == Claim::Stage::closed;
  const std::string text = (is_releasing ? "cannot release the app " : "cannot take the app ") +
                           quote(claim.app) + ": " + trouble;
  directory_.disappoint(claim.app, text);
  const std::lock_guard lock{mutex_};
  if (std::exchange(complaints_[claim.app], text) != text) log(LogLevel::warn, text, {claim.app});
}

}  // namespace sakia::impl
