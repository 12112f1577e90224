#include "actors/schedules/schedule_runner.hpp"

#include "actors/schedules/timetable.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

namespace sakia::impl {
namespace {

/// Timers go by the server's clock, so this is how long a step of the system clock goes unseen.
constexpr Duration longest_sleep = std::chrono::seconds{10};

/// Schedules go by the clock on the wall, and not by the server's, which never steps.
Time wall_time() { return std::chrono::system_clock::now(); }

}  // namespace

void ScheduleRunner::on_change(const std::string& name) {
  const ServedAppPtr app = apps_.find(name);
  if (!app || !app->current) return;
  const StoredApp& record = app->record();
  Time deployed_at = app->current->stored.deployed_at;
  if (const auto& undone = record.rollout.last_rollback) {
    deployed_at = std::max(deployed_at, undone->at);
  }
  const Time now = wall_time();
  app->ticks.set_schedules(app->current->schedules, deployed_at + (now - context_.now()), now);
  app->ticks.set_paused(record.controls.is_paused);
  // In a later job, so that the node first gets the requests that are being resumed.
  if (app->ticks.next_timer() != never) advance_after(app, Duration{});
}

void ScheduleRunner::advance_after(const ServedAppPtr& app, Duration delay) {
  if (context_.phase != ServicePhase::serving) return;
  if (app->tick_timer) context_.strand.cancel(*app->tick_timer);
  app->tick_timer = context_.strand.after(delay, [this, known = std::weak_ptr{app}] {
    if (const ServedAppPtr alive = known.lock()) advance(alive);
  });
}

void ScheduleRunner::advance(const ServedAppPtr& app) {
  if (context_.phase != ServicePhase::serving || app->is_gone()) return;
  for (const Write& write : app->ticks.take_due(wall_time())) {
    write.ticking ? start_tick(app, write) : store_position(app, write);
  }
  const Time next = app->ticks.next_timer();
  if (next != never) advance_after(app, std::clamp(next - wall_time(), Duration{}, longest_sleep));
}

void ScheduleRunner::start_tick(const ServedAppPtr& app, const Write& write) {
  const std::string time = format_tick(*write.position);
  Answer<AdmittedInput> admitted = answer_of<AdmittedInput>([&] {
    Answer<AdmittedInput> opened = admission_.admit(app->name(),
                                                    {.entry = write.ticking->spec().run,
                                                     .is_async = true,
                                                     .params = {{"tick", time}},
                                                     .version = app->current},
                                                    time.size());
    if (auto* input = std::get_if<AdmittedInput>(&opened)) {
      input->add({.key = "tick", .event_time = write.position}, time);
    }
    return opened;
  });
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) return settle(app, write, refusal);
  starter_.start_tick(std::get<AdmittedInput>(std::move(admitted)), {write.key, write.position},
                      [this, app, write](const Answer<RequestId>& stored) {
                        settle(app, write, std::get_if<Refusal>(&stored));
                      });
}

void ScheduleRunner::store_position(const ServedAppPtr& app, const Write& write) {
  if (!app->storage->is_sure()) {
    const Refusal refusal = app_has_moved(app->name());
    return settle(app, write, &refusal);
  }
  JournalEntry entry{.app = app->slot, .may_fail = true};
  entry.schedule = {write.key, write.position};
  entry.done = context_.strand.on_loop([this, app, write](const std::string& error) {
    const Refusal refusal{Refusal::Kind::unavailable, error};
    settle(app, write, error.empty() ? nullptr : &refusal);
  });
  app->storage->journal.add(std::move(entry));
}

void ScheduleRunner::settle(const ServedAppPtr& app, const Write& write, const Refusal* refusal) {
  if (refusal == nullptr) {
    app->ticks.on_stored(write);
  } else {
    app->ticks.on_refused(write, refusal->kind == Refusal::Kind::overloaded, wall_time());
  }
  advance_after(app, Duration{});
}

}  // namespace sakia::impl
