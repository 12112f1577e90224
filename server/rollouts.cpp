#include "server/rollouts.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "server/traffic.hpp"
#include "server/versions.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

using Baseline = decltype(StoredRollout::baseline);

auto find_stored(StoredApp& record, std::uint64_t number) {
  return std::ranges::find(record.versions, number, &StoredVersion::number);
}

void move_to_end(StoredApp& record, std::uint64_t number) {
  const auto found = find_stored(record, number);
  if (found != record.versions.end()) std::rotate(found, found + 1, record.versions.end());
}

/// A cross-request trigger goes to the last version that has it.
void put_in_order(StoredApp& record, std::uint64_t current) {
  for (const auto number : {record.rollout.previous, record.rollout.candidate, current}) {
    move_to_end(record, number);
  }
}

/// A version that has had few calls to an entry, and failed none, is taken to be like the one
/// before it.
Baseline baseline_of(Tallies own, const Baseline& before) {
  for (const auto& [entry, earlier] : before) {
    const auto found = own.find(entry);
    if (found == own.end() || found->second.failures > 0) continue;
    if (found->second.calls < std::min(earlier.calls, ErrorWatch::least_failures)) {
      found->second = earlier;
    }
  }
  return {own.begin(), own.end()};
}

void store_and_adopt(Books& books, const ServedAppPtr& app, StoredApp record) {
  store_record(*app, record);
  const std::lock_guard lock{books.mutex};
  adopt_record(books, app, std::move(record));
}

bool has_shared_triggers(const ServedVersion& version) {
  return std::ranges::any_of(version.handle.plan->triggers, [](const TriggerPlan& trigger) {
    return trigger.type.scope == TriggerType::Scope::app;
  });
}

/// A later `settle_previous` starts another round, which ends this one.
void settle(Books& books, const ServedAppPtr& app, std::uint64_t round) {
  std::unique_lock lock{books.mutex};
  if (books.phase >= Books::Phase::stopping || round != app->settling_round) return;
  if (!app->previous || app->storage->is_closed) return;
  const auto again = [&books, app, round] {
    books.timers.post([&books, app, round] { settle(books, app, round); }, 20ms);
  };
  // Another pointer is that of a call whose body is still on its way.
  if (app->previous->active_requests > 0 || app->previous.use_count() > 1) return again();
  const AppHandle handle = app->previous->handle;
  lock.unlock();
  books.node->flush(handle, 1s, [again](bool has_drained) {
    if (!has_drained) again();
  });
}

}  // namespace

void give_traffic(StoredApp& record, std::uint64_t number, const RolloutOptions& options,
                  const ServedApp& app, Time now) {
  StoredRollout& rollout = record.rollout;
  const std::uint64_t current = app.stored.versions.back().number;
  rollout.watch_time = options.watch.value_or(rollout.watch_time);
  rollout.last_rollback.reset();
  if (options.percent < 100) {
    rollout.candidate = number;
    rollout.percent = options.percent;
    return put_in_order(record, current);
  }
  rollout.candidate = rollout.percent = 0;
  rollout.previous = current;
  record.controls.deleted_triggers.clear();
  if (app.current) rollout.baseline = baseline_of(app.current->tallies, rollout.baseline);
  rollout.watched_until.reset();
  if (rollout.watch_time > Duration{}) rollout.watched_until = later(now, rollout.watch_time);
  put_in_order(record, number);
}

void apply_controls(Books& books, const ServedApp& app) {
  Controls controls = app.stored.controls;
  for (const VersionPtr& version : app.versions) {
    controls.is_standby = version != app.current && version != app.candidate;
    books.node->control(version->handle, controls);
  }
}

void adopt_record(Books& books, const ServedAppPtr& app, StoredApp record,
                  std::vector<VersionPtr> held, Streams streams) {
  held.insert(held.end(), {app->current, app->candidate, app->previous});
  const auto holder_of = [&](std::uint64_t number) {
    const auto found = std::ranges::find_if(
        held, [&](const VersionPtr& one) { return one && one->stored.number == number; });
    return found == held.end() ? nullptr : *found;
  };
  const bool has_new_share_only = app->candidate &&
                                  app->candidate->stored.number == record.rollout.candidate &&
                                  app->stored.rollout.watch_time == record.rollout.watch_time;
  app->current = holder_of(record.versions.back().number);
  app->candidate = holder_of(record.rollout.candidate);
  app->previous = holder_of(record.rollout.previous);
  app->stored = std::move(record);

  apply_controls(books, *app);
  std::vector<Deployment> deployments;
  for (const StoredVersion& stored : app->stored.versions) {
    if (const VersionPtr version = holder_of(stored.number)) {
      deployments.push_back({version->handle.id, stored.number, stored.hash, app->catalog});
    }
  }
  books.node->install(std::move(deployments), std::move(streams));
  if (!has_new_share_only) reset_watch(*app);
  settle_previous(books, app);
  publish_claims(books, *app);
}

void promote(Books& books, const ServedAppPtr& app, const RolloutOptions& options) {
  if (!app->current) refuse(not_loaded(*app));
  if (!app->candidate) {
    refuse({Refusal::Kind::conflict,
            "the app " + quote(app->name()) +
                " has no candidate to promote; a deploy with a percentage makes one"});
  }
  const StoredVersion version = app->candidate->stored;
  StoredApp record = app->stored;
  {
    const std::lock_guard lock{books.mutex};
    give_traffic(record, version.number, options, *app, books.node->now());
  }
  store_and_adopt(books, app, std::move(record));
  log(LogLevel::info,
      "the version " + version.hash + " takes " + std::to_string(options.percent) +
          "% of the traffic",
      {app->name()});
}

void roll_back(Books& books, const ServedAppPtr& app, std::string reason) {
  StoredApp record = app->stored;
  StoredRollout& rollout = record.rollout;
  const bool drops_candidate = app->candidate != nullptr;
  if (!drops_candidate && rollout.previous == 0) {
    refuse({Refusal::Kind::conflict, "the app " + quote(app->name()) +
                                         " has no version to go back to; deploy the one you want"});
  }
  const StoredVersion dropped = drops_candidate ? app->candidate->stored : record.versions.back();
  if (!drops_candidate) {
    if (app->previous) check_claims(books, app->name(), *app->previous);
    move_to_end(record, std::exchange(rollout.previous, 0));
    rollout.watched_until.reset();
  }
  rollout.candidate = rollout.percent = 0;
  rollout.last_rollback = {dropped, books.node->now(), reason};
  const std::string text = "rolled back from the version " + dropped.hash + " to " +
                           record.versions.back().hash + (reason.empty() ? "" : ": " + reason);
  if (app->current) {
    store_and_adopt(books, app, std::move(record));
  } else {
    start_stored(books, app, std::move(record));
  }
  log(reason.empty() ? LogLevel::info : LogLevel::warn, text, {app->name()});
}

void roll_back_soon(Books& books, ServedAppPtr app, std::uint64_t number, std::string reason) {
  books.admin.post([&books, app = std::move(app), number, reason = std::move(reason)] {
    const std::lock_guard admin{books.admin_mutex};
    if (books.phase >= Books::Phase::stopping || app->is_deleted || app->storage->is_closed) return;
    if ((app->candidate ? app->candidate : app->current)->stored.number != number) return;
    try {
      roll_back(books, app, reason);
      const std::lock_guard lock{books.mutex};
      ++app->rollbacks;
    } catch (const std::exception& error) {
      log(LogLevel::error, "cannot roll back, though " + reason + ": " + error.what(),
          {app->name()});
      const std::lock_guard lock{books.mutex};
      reset_watch(*app);
    }
  });
}

void settle_previous(Books& books, ServedAppPtr app) {
  const std::uint64_t round = ++app->settling_round;
  if (!app->previous || !has_shared_triggers(*app->previous)) return;
  books.timers.post([&books, app = std::move(app), round] { settle(books, app, round); });
}

}  // namespace sakia::impl
