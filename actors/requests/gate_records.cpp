#include "actors/requests/gate_records.hpp"

#include "core/limits.hpp"
#include "core/log.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

GateHistory GateRecords::open(const std::string& app, GroupCommander commander) {
  slots_.on_open(app, std::move(commander));
  App& known = known_[app];
  if (++known.open_versions == 1 && known.history.attempts_until > context_.now()) {
    log(LogLevel::info, "its groups and rates wait for the attempts of its former coordinator",
        {app});
  }
  return known.history;
}

void GateRecords::close(const std::string& app, Time attempts_until) {
  App& known = known_.at(app);
  known.own_attempts_until = std::max(known.own_attempts_until, attempts_until);
  if (--known.open_versions > 0 || context_.phase == ServicePhase::stopped) return;
  slots_.on_close(app);
  if (!apps_.find(app)) known_.erase(app);
}

void GateRecords::on_groups(std::vector<GroupNews> news) {
  if (context_.phase != ServicePhase::stopped) slots_.on_news(std::move(news));
}

void GateRecords::record_start(const std::string& app, const std::string& function, Time time,
                               std::function<void()> stored) {
  if (context_.phase == ServicePhase::stopped) return;
  known_.at(app).history.last_starts[function] = time;
  const ServedAppPtr served = apps_.find(app);
  if (!served) return;
  served->storage->journal.add(
      {.app = served->slot,
       .gate = GateTime{function, time},
       .done = context_.strand.on_loop(
           [stored = std::move(stored)](const std::string& /*error*/) { stored(); })});
}

Async<> GateRecords::restore(const ServedAppPtr& app, ThreadPool& pool) {
  AppStorage& storage = *app->storage;
  GateHistory history;
  co_await context_.strand.run(
      pool, [&] { history.last_starts = storage.reader.gates(app->slot->number); });
  const Time now = context_.now();
  history.attempts_until = context_.cluster != nullptr ? now + limits::time_to_stop : now;
  if (const auto handed_over = history.last_starts.extract(std::string{})) {
    history.attempts_until = std::clamp(handed_over.mapped(), now, history.attempts_until);
    JournalEntry erasure{.app = app->slot, .gate = GateTime{}};
    co_await context_.store(storage, std::move(erasure));
  }
  for (auto& [function, time] : history.last_starts) {
    if (time != never) continue;
    // It is stored, or each later restart would wait again.
    time = history.attempts_until;
    storage.journal.add({.app = app->slot, .gate = GateTime{function, time}, .may_fail = true});
  }
  known_[app->name()].history = std::move(history);
}

Time GateRecords::former_attempts_until(const std::string& app) const {
  const auto found = known_.find(app);
  return std::max(context_.now(),
                  found == known_.end() ? Time{} : found->second.history.attempts_until);
}

bool GateRecords::can_hand_over(const ServedApp& app) {
  const auto is_gated = [](const VersionPtr& version) {
    return std::ranges::any_of(version->handle.plan->spec.functions, &FunctionSpec::is_gated);
  };
  const auto is_known = [&](const VersionPtr& version) {
    return is_gated(version) || !version->has_side_effects;
  };
  if (app.groups && app.groups->ledger && app.groups->ledger->has_lost_slots()) return false;
  return std::ranges::any_of(app.versions, is_gated) && std::ranges::all_of(app.versions, is_known);
}

bool GateRecords::is_closed(const std::string& app) const {
  const auto found = known_.find(app);
  return found == known_.end() || found->second.open_versions == 0;
}

void GateRecords::hand_over(const ServedApp& app) {
  const auto known = known_.extract(app.name());
  if (!known) return;
  const Time until =
      std::max(known.mapped().history.attempts_until, known.mapped().own_attempts_until);
  app.storage->journal.add({.app = app.slot, .gate = GateTime{{}, until}, .may_fail = true});
}

}  // namespace sakia::impl
