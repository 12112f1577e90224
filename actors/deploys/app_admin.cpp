#include "actors/deploys/app_admin.hpp"

#include "actors/apps/app_reports.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Throws `Refused` if the app has none of that name.
TriggerSummary trigger_named(const ServedApp& app, const std::string& name) {
  if (!app.current) refuse(app.not_loaded());
  std::vector<std::string> names;
  for (const TriggerSummary& trigger : trigger_summaries(app)) {
    if (trigger.name == name) return trigger;
    names.push_back(trigger.name);
  }
  refuse({Refusal::Kind::not_found, "the app " + quote(app.name()) + " has no trigger " +
                                        quote(name) + suggest(name, names)});
}

}  // namespace

void AppAdmin::describe(std::string_view name, Reply<AppDetails> reply) const {
  auto app = answer_of<ServedAppPtr>([&] { return apps_.get(name); });
  if (auto* refusal = std::get_if<Refusal>(&app)) return reply(std::move(*refusal));
  const ServedAppPtr served = std::get<ServedAppPtr>(app);
  followers_.exchange(served, {.wants_activity = true},
                      [this, served, reply = std::move(reply)](const Followers::Reports& reports) {
                        if (served->is_deleted) return reply(no_such_app(served->name()));
                        report_details(context_, *served, Followers::activity_in(reports), reply);
                      });
}

void AppAdmin::pause(std::string_view name, bool is_paused, Reply<AppSummary> reply) {
  updater_.change(name, std::move(reply), std::bind_front(&AppAdmin::set_paused, this, is_paused));
}

Async<AppSummary> AppAdmin::set_paused(bool is_paused, const ServedAppPtr& app) {
  Controls controls = app->record().controls;
  controls.is_paused = is_paused;
  co_await updater_.set_controls(*app, std::move(controls));
  co_return app_summary(context_, *app);
}

void AppAdmin::remove(std::string_view name, Reply<Done> reply) {
  updater_.change(name, std::move(reply), std::bind_front(&AppAdmin::remove_app, this));
}

Async<Done> AppAdmin::remove_app(const ServedAppPtr& app) {
  // First, so that no later app of this name inherits them after a crash.
  co_await secrets_.remove_all(app->name());
  JournalEntry deletion{.app = app->slot, .deletes_app = true};
  co_await context_.store(*app->storage, std::move(deletion));
  apps_.remove(*app);
  sources_.advance(app);
  requests_.forget_ended(*app);
  co_await followers_.ask(app);
  co_await context_.strand.until_called(
      [&](Strand::Job done) { context_.node.remove(app->name(), std::move(done)); });
  std::set<std::uint64_t> versions;
  for (const StoredVersion& version : app->record().versions) versions.insert(version.number);
  co_await loader_.remove_files(versions, context_.admin);
  log(LogLevel::info, "deleted the app", {app->name()});
  apps_.remove_versions(*app);
  if (context_.cluster != nullptr) context_.cluster->on_change();
  co_return Done{};
}

void AppAdmin::pause_trigger(std::string_view name, std::string_view trigger, bool is_paused,
                             Reply<TriggerSummary> reply) {
  // The answer has the trigger's figures too, which only the node knows.
  const Reply<TriggerSummary> with_figures = [this, app = std::string{name}, reply](auto changed) {
    if (std::holds_alternative<Refusal>(changed)) return reply(std::move(changed));
    describe(app, [known = std::get<TriggerSummary>(changed), reply](Answer<AppDetails> answer) {
      if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
      const auto& triggers = std::get<AppDetails>(answer).triggers;
      const auto found = std::ranges::find(triggers, known.name, &TriggerSummary::name);
      reply(found != triggers.end() ? *found : known);
    });
  };
  updater_.change(
      name, with_figures,
      std::bind_front(&AppAdmin::set_trigger_paused, this, std::string{trigger}, is_paused));
}

Async<TriggerSummary> AppAdmin::set_trigger_paused(std::string trigger, bool is_paused,
                                                   const ServedAppPtr& app) {
  TriggerSummary summary = trigger_named(*app, trigger);
  Controls controls = app->record().controls;
  if (controls.deleted_triggers.contains(trigger)) {
    throw Refused{Refusal::Kind::conflict,
                  "the trigger " + quote(trigger) + " is deleted; a deploy restores it"};
  }
  controls.paused_triggers.erase(trigger);
  if (is_paused) controls.paused_triggers.insert(trigger);
  summary.state = is_paused ? TriggerSummary::State::paused : TriggerSummary::State::active;
  co_await updater_.set_controls(*app, std::move(controls));
  co_return summary;
}

void AppAdmin::delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply) {
  updater_.change(name, std::move(reply),
                  std::bind_front(&AppAdmin::remove_trigger, this, std::string{trigger}));
}

Async<Done> AppAdmin::remove_trigger(std::string trigger, const ServedAppPtr& app) {
  trigger_named(*app, trigger);
  Controls controls = app->record().controls;
  controls.paused_triggers.erase(trigger);
  controls.deleted_triggers.insert(trigger);
  co_await updater_.set_controls(*app, std::move(controls));
  co_return Done{};
}

void AppAdmin::drain(std::string_view name, std::optional<Duration> timeout, Reply<Done> reply) {
  auto app = answer_of<ServedAppPtr>([&] { return apps_.get(name); });
  if (auto* refusal = std::get_if<Refusal>(&app)) return reply(std::move(*refusal));
  const Duration time = timeout.value_or(context_.options.default_timeout);
  const ServedAppPtr served = std::get<ServedAppPtr>(app);
  sources_.begin_drain(served);
  ++served->drains;
  const Reply<Done> finish = [this, served, reply = std::move(reply)](Answer<Done> answer) {
    sources_.end_drain(served);
    --served->drains;
    if (served->is_fed_by_shards() && !context_.is_stopping()) followers_.on_change(served->name());
    reply(std::move(answer));
  };
  const auto begin = [this, served, deadline = later(context_.now(), time),
                      finish](const Followers::Reports& /*reports*/) {
    flush(served, deadline, finish);
  };
  served->is_fed_by_shards() ? followers_.exchange(served, {}, begin) : begin({});
}

std::optional<Refusal> AppAdmin::why_not_draining(const ServedApp& app, Duration left) const {
  if (!app.storage->is_sure()) return app_has_moved(app.name());
  if (context_.phase >= ServicePhase::drained) return server_is_stopping();
  if (app.is_deleted) return no_such_app(app.name());
  if (!app.unloaded.empty()) {
    const auto& [hash, version] = *app.unloaded.rbegin();
    return Refusal{Refusal::Kind::conflict, "the app " + quote(app.name()) +
                                                " cannot drain while its version " + hash +
                                                " cannot be loaded: " + version.error};
  }
  if (!app.current) return app.not_loaded();
  if (left > Duration{}) return std::nullopt;
  if (const std::string cause = SourceRunner::why_not_drained(app); !cause.empty()) {
    return Refusal{Refusal::Kind::timed_out,
                   "the app " + quote(app.name()) + " has not drained in time; " + cause};
  }
  std::string text = "the app " + quote(app.name()) + " has not drained in time, with " +
                     std::to_string(app.active_requests + app.followers_requests) +
                     " requests active";
  for (const SinkStatus& sink : app.sinks) {
    if (sink.backlog_objects > 0) text += "; " + describe_backlog(sink);
  }
  return Refusal{Refusal::Kind::timed_out, std::move(text)};
}

// It is no coroutine, since a server that stops waits for its coroutines, and a flush may take an
// hour.
void AppAdmin::flush(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply,
                     std::size_t flushed) {
  const Duration left = deadline - context_.now();
  if (auto refusal = why_not_draining(*app, left)) return reply(std::move(*refusal));
  std::vector<AppHandle> kept;
  for (const VersionPtr& version : {app->previous, app->candidate, app->current}) {
    if (version) kept.push_back(version->handle);
  }
  const auto again = [=, this] { flush_soon(app, deadline, reply); };
  if (app->versions.size() != kept.size() || flushed >= kept.size()) return again();
  if (!SourceRunner::why_not_drained(*app).empty()) return again();
  if (app->followers_requests > 0 && app->is_fed_by_shards()) return again();
  const bool is_last = flushed + 1 == kept.size();
  context_.node.flush(kept[flushed], left, [=, this](bool has_drained) {
    if (context_.is_stopping()) return reply(server_is_stopping());
    if (!has_drained) return again();
    if (!is_last) return flush(app, deadline, reply, flushed + 1);
    finish_flush(app, deadline, reply);
  });
}

void AppAdmin::flush_soon(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply) {
  context_.strand.after(std::chrono::milliseconds{10}, [=, this] { flush(app, deadline, reply); });
}

void AppAdmin::finish_flush(const ServedAppPtr& app, Time deadline, const Reply<Done>& reply) {
  followers_.exchange(app, {}, [=, this](const Followers::Reports& reports) {
    if (context_.is_stopping()) return reply(server_is_stopping());
    // A follower's last request may have started a child here.
    const bool has_requests =
        !reports.empty() && app->followers_requests + app->active_requests > 0;
    const bool has_backlog = std::ranges::any_of(app->sinks, &SinkStatus::backlog_objects);
    if (has_requests || has_backlog || std::ranges::any_of(reports, &FollowerReport::is_missing)) {
      return flush_soon(app, deadline, reply);
    }
    const auto done = context_.strand.on_loop([app, reply](const std::string& error) {
      if (error.empty() && !app->storage->is_closed) return reply(Done{});
      reply(app->storage->unless_moved({Refusal::Kind::unavailable, error}));
    });
    app->storage->journal.add({.app = app->slot, .may_fail = true, .done = done});
  });
}

}  // namespace sakia::impl
