#include "actors/partitions/slot_exchange.hpp"

#include "actors/apps/limits.hpp"
#include "actors/divisible.hpp"
#include "core/answer.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// Whether the version may fire a `serial` function in any group, at any time.
bool needs_all_slots(const ServedApp& app, const ServedVersion& version) {
  const auto may_fire_alone = [](const TriggerPlan& trigger) {
    return is_across_requests(trigger) || trigger.type.scope == TriggerType::Scope::actor;
  };
  return version.serial_use == SerialUse::anywhere &&
         (!app.is_idle(version) ||
          std::ranges::any_of(version.handle.plan->triggers, may_fire_alone));
}

bool may_lend_slots(const ServedApp& app) {
  const auto wants_slots = [](const VersionPtr& version) {
    return version && version->serial_use == SerialUse::by_group;
  };
  return (wants_slots(app.current) || wants_slots(app.candidate)) &&
         std::ranges::none_of(app.versions,
                              [&](const VersionPtr& one) { return needs_all_slots(app, *one); });
}

}  // namespace

void SlotExchange::prepare(ServedApp& app) {
  const auto is_serial = [](const VersionPtr& one) { return one->serial_use != SerialUse::none; };
  if (app.groups || std::ranges::none_of(app.versions, is_serial)) return;
  if (context_.cluster == nullptr && context_.options.shards == 1) return;
  app.groups = std::make_shared<AppGroups>();
  if (app.follower) return void(app.groups->held.emplace(self_in(app)));
  app.groups->ledger.emplace(app.storage->others, hooks_.former_attempts_until(app.name()));
  tell_away(app);
}

SlotHolder SlotExchange::self_in(const ServedApp& app) const {
  return app.storage->is_follower ? SlotHolder{app.storage->partition()} : SlotHolder{{}, shard_};
}

void SlotExchange::tell(GroupCommand command) const {
  if (commander_) commander_(std::move(command));
}

void SlotExchange::tell_away(const ServedApp& app) const {
  const SlotSet away = app.groups->ledger->away();
  if (app.is_gone() || std::exchange(app.groups->told_away, away) == away) return;
  tell(group_command::SetAway{app.name(), away});
}

void SlotExchange::tell_guests(const ServedApp& app, Time free_from) const {
  if (app.is_gone()) return;
  AppGroups& groups = *app.groups;
  tell(group_command::SetGuests{
      app.name(), groups.held->choose_guests(*groups.usage, context_.now()), free_from});
}

void SlotExchange::on_open(const std::string& app, GroupCommander commander) {
  commander_ = std::move(commander);
  const ServedAppPtr served = apps_.find(app);
  if (!served || !served->groups) return;
  if (served->groups->held) return tell_guests(*served);
  served->groups->told_away = {};
  tell_away(*served);
}

void SlotExchange::on_close(const std::string& app) const {
  const ServedAppPtr served = apps_.find(app);
  if (served && !served->is_gone()) return;
  tell(group_command::SetAway{app, {}});
  tell(group_command::SetGuests{app});
}

void SlotExchange::on_news(std::vector<GroupNews> news) {
  using enum GroupNews::Kind;
  for (auto& [kind, name, claim] : news) {
    const ServedAppPtr app = apps_.find(name);
    if (!app || !app->groups) continue;
    AppGroups& groups = *app->groups;
    if (kind == lingers) {
      groups.usage->linger(claim.slot, claim.rank);
    } else if (kind == guest_turn && groups.held) {
      groups.held->on_guest_turn(claim.number);
      app->note_news();
    } else if (kind != guest_turn && groups.ledger) {
      kind == claimed ? groups.ledger->add_claim(std::move(claim))
                      : groups.ledger->remove_claim(claim.number);
      request_exchange(app);
    }
  }
}

void SlotExchange::request_exchange(const ServedAppPtr& app) {
  if (std::exchange(app->groups->is_exchange_due, true)) return;
  context_.strand.post([this, app] {
    app->groups->is_exchange_due = false;
    if (!app->is_gone() && !context_.is_stopping()) hooks_.exchange_now(app);
  });
}

std::shared_ptr<const SlotTerms> SlotExchange::next_terms(ServedApp& app, std::uint64_t exchange,
                                                          bool followers_take_calls) {
  if (!app.groups || !app.groups->ledger || app.is_deleted) return nullptr;
  auto terms = std::make_shared<SlotTerms>(app.groups->ledger->next_terms(
      exchange, *app.groups->usage, followers_take_calls && may_lend_slots(app), context_.now()));
  terms->epoch = app.storage->epoch;
  tell_away(app);
  return terms;
}

void SlotExchange::on_report(const ServedAppPtr& app, std::uint64_t exchange,
                             const SlotReport& report) {
  SlotLedger& ledger = *app->groups->ledger;
  const SlotLedger::Heard heard = ledger.on_report(exchange, report);
  for (const std::uint64_t claim : heard.granted) tell(group_command::Grant{claim});
  tell_away(*app);
  // A follower has no news of a slot whose last attempt has stopped.
  if (heard.allows_moves || ledger.has_claims()) hooks_.exchange_soon(app);
}

void SlotExchange::on_exchanged(const ServedAppPtr& app, std::uint64_t exchange, Time clock) {
  const auto confirm = [this, app, exchange] {
    app->groups->ledger->confirm(exchange);
    hooks_.on_closed(app);
  };
  // Places in line are times, and a resumed line has only those. So the home's must be later.
  const Duration lead = std::min(clock - context_.now(), limits::terms_time);
  if (lead < Duration{} || context_.is_stopping()) return confirm();
  context_.strand.after(lead, confirm);
}

void SlotExchange::on_lost(const ServedAppPtr& app, PartitionId partition, Time back_at) {
  if (!app || !app->groups || !app->groups->ledger) return;
  app->groups->ledger->on_lost(partition, back_at);
  if (back_at == never) return;
  hooks_.on_closed(app);
  context_.strand.after(back_at - context_.now(), [this, app, back_at] {
    if (context_.is_stopping()) return;
    app->groups->ledger->advance(back_at);
    tell_away(*app);
  });
}

void SlotExchange::on_terms(const ServedAppPtr& app, std::shared_ptr<const SlotTerms> terms) const {
  if (!app->groups) return;
  HeldSlots& held = *app->groups->held;
  if (!terms) terms = std::make_shared<SlotTerms>();
  // A guest of a former home may be running still.
  const Time free_from =
      terms->epoch == held.terms().epoch ? Time{} : context_.now() + limits::time_to_stop;
  held.on_terms(std::move(terms));
  if (!held.terms().claims.empty() || held.has_guests()) tell_guests(*app, free_from);
}

void SlotExchange::after_guests(const ServedAppPtr& app, std::function<void()> done) const {
  if (!app->groups || app->groups->held->terms().claims.empty()) return done();
  const HeldSlots::Settling settling = app->groups->held->unsettled(*app->groups->usage);
  after_engines(*app, [this, app, settling, done = std::move(done)] {
    if (settling.slots.none()) return done();
    app->groups->held->settle(settling);
    tell_guests(*app);
    after_engines(*app, done);
  });
}

void SlotExchange::after_engines(const ServedApp& app, std::function<void()> done) const {
  if (context_.is_stopping()) return done();
  const std::shared_ptr<void> until_last = answer_with(context_.strand.on_loop(std::move(done)));
  for (const VersionPtr& version : app.versions) {
    context_.node.inspect(version->handle, RequestId{}, [until_last](const RequestActivity&) {});
  }
}

SlotReport SlotExchange::report(const ServedApp& app) const {
  if (!app.groups) return {.holder = self_in(app), .clock = context_.now()};
  SlotReport report =
      app.groups->held->report(*app.groups->usage, app.storage->is_leaving, context_.now());
  report.takes_calls = app.takes_calls();
  return report;
}

}  // namespace sakia::impl
