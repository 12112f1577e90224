// The service's calls about apps and their triggers.
#include "core/text.hpp"
#include "core/units.hpp"
#include "server/books.hpp"
#include "server/intake_state.hpp"
#include "server/rollouts.hpp"
#include "server/versions.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using Kind = Refusal::Kind;

/// Those that the manifest has, without the ones behind `rerun`.
std::span<const TriggerPlan> written_triggers(const Plan& plan) {
  return std::span{plan.triggers}.first(plan.spec.triggers.size());
}

TriggerSummary::State state_of(const Controls& controls, const std::string& trigger) {
  using enum TriggerSummary::State;
  if (controls.deleted_triggers.contains(trigger)) return deleted;
  return controls.paused_triggers.contains(trigger) ? paused : active;
}

/// Whether it is only kept for a rollback.
bool is_at_rest(const ServedApp& app, const ServedVersion& version) {
  return &version == app.previous.get() && version.active_requests == 0;
}

/// Those of the current version, and then the paused ones that only older versions have, since
/// their requests wait for someone to resume them. The app must be loaded.
std::vector<TriggerSummary> triggers_of(const ServedApp& app) {
  std::vector<TriggerSummary> triggers;
  std::set<std::string_view> names;
  std::vector<VersionPtr> versions{app.current};
  versions.insert(versions.end(), app.versions.rbegin(), app.versions.rend());
  for (const VersionPtr& version : versions) {
    if (is_at_rest(app, *version)) continue;
    const Plan& plan = *version->handle.plan;
    for (const TriggerPlan& trigger : written_triggers(plan)) {
      const auto state = state_of(app.stored.controls, trigger.name);
      if (version != app.current && state != TriggerSummary::State::paused) continue;
      if (!names.insert(trigger.name).second) continue;
      triggers.push_back({trigger.name, plan.buckets[trigger.bucket].name, trigger.kind,
                          plan.functions[trigger.run].spec.name, state});
    }
  }
  return triggers;
}

/// All that is known without asking the node. It needs the books' mutex.
AppDetails details_of(const ServedApp& app) {
  AppDetails details{.summary = app.summary(), .requests = app.counts};
  for (const StoredVersion& version : app.stored.versions) {
    AppDetails::Version& listed =
        details.versions.emplace_back(AppDetails::Version{version.hash, version.deployed_at});
    const auto loaded =
        std::ranges::find(app.versions, version.number, [](auto& v) { return v->stored.number; });
    if (const auto unloaded = app.unloaded.find(version.hash); unloaded != app.unloaded.end()) {
      listed.active_requests = unloaded->second.requests;
    }
    if (loaded == app.versions.end()) continue;
    listed.active_requests = (*loaded)->active_requests;
    listed.service = (*loaded)->service;
    if (*loaded == app.candidate) listed.percent = app.stored.rollout.percent;
    if (is_at_rest(app, **loaded)) details.versions.pop_back();
  }
  details.versions.back().is_current = true;
  details.versions.back().percent = 100 - (app.candidate ? app.stored.rollout.percent : 0);
  if (!app.current) return details;

  const Plan& plan = *app.current->handle.plan;
  for (const FunctionSpec& function : plan.spec.functions) {
    const Metrics::Function& counts = app.functions.at(function.name);
    details.functions.push_back({.name = function.name,
                                 .sends = function.sends,
                                 .on_failure = function.on_failure,
                                 .side_effects = function.side_effects,
                                 .done = counts.done,
                                 .failed = counts.failed});
  }
  for (const BucketPlan& bucket : plan.buckets) {
    details.buckets.push_back({bucket.name, bucket.is_external});
  }
  details.triggers = triggers_of(app);
  for (const Watermark& watermark : details.summary.watermarks) {
    const auto found =
        std::ranges::find(details.triggers, watermark.trigger, &TriggerSummary::name);
    if (found != details.triggers.end()) found->watermark = watermark;
  }
  return details;
}

template <class Item>
std::map<std::string_view, Item*> by_name(std::vector<Item>& items) {
  std::map<std::string_view, Item*> named;
  for (Item& item : items) named[item.name] = &item;
  return named;
}

void add_activity(AppDetails& details, const Plan& plan, const AppActivity& activity) {
  details.executors += activity.executors;
  const auto functions = by_name(details.functions);
  for (std::size_t i = 0; i < activity.functions.size(); ++i) {
    const auto found = functions.find(plan.functions[i].spec.name);
    if (found == functions.end()) continue;
    found->second->queued += activity.functions[i].queued;
    found->second->running += activity.functions[i].running;
  }
  const auto triggers = by_name(details.triggers);
  for (std::size_t i = 0; i < activity.triggers.size(); ++i) {
    const auto found = triggers.find(plan.triggers[i].name);
    if (found == triggers.end()) continue;
    found->second->held += activity.triggers[i].held;
    found->second->paused_firings += activity.triggers[i].paused_firings;
    if (found->second->waits_for.empty()) found->second->waits_for = activity.triggers[i].waits_for;
  }
}

/// Asks one version after the other, newest first.
void inspect(Books& books, std::vector<VersionPtr> left, AppDetails details,
             Reply<AppDetails> reply) {
  if (left.empty() || books.phase >= Books::Phase::stopping) return reply(std::move(details));
  const VersionPtr version = left.back();
  left.pop_back();
  books.node->inspect(version->handle, [&books, version, left, details = std::move(details),
                                        reply = std::move(reply)](AppActivity activity) mutable {
    add_activity(details, *version->handle.plan, activity);
    inspect(books, std::move(left), std::move(details), std::move(reply));
  });
}

/// Answers with `change(app)`, which runs on a thread that may block, with `Books::admin_mutex`.
template <class T, class Change>
void administer(Books& books, std::string_view name, Reply<T> reply, Change change) {
  books.admin.post([&books, name = std::string{name}, reply = std::move(reply), change] {
    reply(answer_of<T>([&] {
      if (books.phase >= Books::Phase::stopping) refuse(server_is_stopping());
      const std::lock_guard admin{books.admin_mutex};
      std::unique_lock lock{books.mutex};
      const ServedAppPtr app = books.find_app(name);
      if (const auto refusal = books.misdirection(name)) refuse(*refusal);
      lock.unlock();
      if (!app) refuse(no_such_app(name));
      try {
        return change(*app);
      } catch (const Error&) {
        refuse(unless_moved(*app->storage, current_refusal()));
      }
    }));
  });
}

TriggerSummary trigger_named(const ServedApp& app, const std::string& name) {
  if (!app.current) refuse(not_loaded(app));
  std::vector<std::string> names;
  for (const TriggerSummary& trigger : triggers_of(app)) {
    if (trigger.name == name) return trigger;
    names.push_back(trigger.name);
  }
  refuse({Kind::not_found, "the app " + quote(app.name()) + " has no trigger " + quote(name) +
                               suggest(name, names)});
}

void run_deploys(Books& books, const std::string& name) {
  std::unique_lock lock{books.mutex};
  auto& turns = books.deploys.at(name);
  Workers::Job job = std::move(turns.front());
  lock.unlock();
  std::exchange(job, {})();
  lock.lock();
  turns.pop_front();
  if (turns.empty()) {
    books.deploys.erase(name);
    if (books.cluster != nullptr) books.cluster->on_change();
    return;
  }
  books.builders.post([&books, name] { run_deploys(books, name); });
}

/// Waits for old versions to retire, has the others fire what they hold, and waits for the records
/// of what has ended. `flushed` counts the versions that have.
void flush_app(Books& books, const ServedAppPtr& app, Time deadline, Reply<Done> reply,
               std::size_t flushed = 0) {
  std::unique_lock lock{books.mutex};
  const Duration left = deadline - books.node->now();
  std::vector<AppHandle> kept;
  for (const VersionPtr& version : {app->previous, app->candidate, app->current}) {
    if (version) kept.push_back(version->handle);
  }
  const bool has_no_others = app->versions.size() == kept.size();
  std::optional<Refusal> refusal;
  if (!app->current) refusal = not_loaded(*app);
  for (const auto& [hash, version] : app->unloaded) {
    refusal = {Kind::conflict, "the app " + quote(app->name()) +
                                   " cannot drain while its version " + hash +
                                   " cannot be loaded: " + version.error};
  }
  if (app->is_deleted) refusal = no_such_app(app->name());
  if (books.phase >= Books::Phase::drained) refusal = server_is_stopping();
  if (!app->storage->is_sure()) refusal = app_has_moved(app->name());
  if (!refusal && left <= Duration{}) {
    refusal = {Kind::timed_out, "the app " + quote(app->name()) +
                                    " has not drained in time, with " +
                                    std::to_string(app->active_requests) + " requests active"};
  }
  lock.unlock();
  if (refusal) return reply(std::move(*refusal));

  const auto again = [&books, app, deadline, reply] {
    books.timers.post([=, &books] { flush_app(books, app, deadline, reply); }, 10ms);
  };
  if (!has_no_others || flushed >= kept.size()) return again();
  const bool is_last = flushed + 1 == kept.size();
  books.node->flush(kept[flushed], left, [=, &books](bool has_drained) {
    if (books.phase >= Books::Phase::stopping) return reply(server_is_stopping());
    if (!has_drained) return again();
    if (!is_last) return flush_app(books, app, deadline, reply, flushed + 1);
    const auto done = [app, reply](const std::string& error) {
      if (error.empty() && !app->storage->is_closed) return reply(Done{});
      reply(unless_moved(*app->storage, {Kind::unavailable, error}));
    };
    app->storage->journal.add({.app = app->slot, .may_fail = true, .done = done});
  });
}

}  // namespace

void Service::deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply) {
  Books& books = *books_;
  const std::shared_ptr<AdmittedInput::State> state = std::move(upload.state_);
  const std::lock_guard lock{books.mutex};
  auto& turns = books.deploys[state->app];
  turns.emplace_back([&books, state, options, reply = std::move(reply)] {
    auto answer = answer_of<AppSummary>([&] {
      if (books.phase >= Books::Phase::drained) refuse(server_is_stopping());
      return deploy_files(books, state->app, std::move(state->objects), options);
    });
    state->share = {};
    reply(std::move(answer));
  });
  if (turns.size() > 1) return;
  books.builders.post([&books, name = state->app] { run_deploys(books, name); });
}

void Service::promote(std::string_view name, RolloutOptions options, Reply<AppSummary> reply) {
  administer(*books_, name, std::move(reply), [&books = *books_, options](ServedApp& app) {
    impl::promote(books, app.shared_from_this(), options);
    const std::lock_guard lock{books.mutex};
    return app.summary();
  });
}

void Service::roll_back(std::string_view name, Reply<AppSummary> reply) {
  administer(*books_, name, std::move(reply), [&books = *books_](ServedApp& app) {
    impl::roll_back(books, app.shared_from_this(), {});
    const std::lock_guard lock{books.mutex};
    return app.summary();
  });
}

std::vector<AppSummary> Service::apps() const {
  const std::lock_guard lock{books_->mutex};
  std::vector<AppSummary> summaries;
  for (const auto& [name, app] : books_->apps) {
    if (app->storage->is_sure()) summaries.push_back(app->summary());
  }
  return summaries;
}

void Service::describe_app(std::string_view name, Reply<AppDetails> reply) {
  std::unique_lock lock{books_->mutex};
  const ServedAppPtr app = books_->find_app(name);
  AppDetails details = app ? details_of(*app) : AppDetails{};
  auto versions = app ? app->versions : std::vector<VersionPtr>{};
  auto refusal = books_->misdirection(name);
  lock.unlock();
  if (refusal) return reply(std::move(*refusal));
  if (!app) return reply(no_such_app(name));
  inspect(*books_, std::move(versions), std::move(details), std::move(reply));
}

void Service::pause_app(std::string_view name, bool is_paused, Reply<AppSummary> reply) {
  administer(*books_, name, std::move(reply), [&books = *books_, is_paused](ServedApp& app) {
    Controls controls = app.stored.controls;
    controls.is_paused = is_paused;
    set_controls(books, app, std::move(controls));
    const std::lock_guard lock{books.mutex};
    return app.summary();
  });
}

void Service::delete_app(std::string_view name, Reply<Done> reply) {
  administer(*books_, name, std::move(reply), [&books = *books_](ServedApp& app) {
    remove_app(books, app);
    return Done{};
  });
}

void Service::pause_trigger(std::string_view name, std::string_view trigger_name, bool is_paused,
                            Reply<TriggerSummary> reply) {
  const std::string trigger{trigger_name};
  const Reply<TriggerSummary> describe = [this, app = std::string{name}, reply](auto changed) {
    if (std::holds_alternative<Refusal>(changed)) return reply(std::move(changed));
    describe_app(
        app, [known = std::get<TriggerSummary>(changed), reply](Answer<AppDetails> answer) {
          if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
          const auto& triggers = std::get<AppDetails>(answer).triggers;
          const auto found = std::ranges::find(triggers, known.name, &TriggerSummary::name);
          reply(found != triggers.end() ? *found : known);
        });
  };
  administer(*books_, name, describe, [&books = *books_, trigger, is_paused](ServedApp& app) {
    TriggerSummary summary = trigger_named(app, trigger);
    Controls controls = app.stored.controls;
    if (controls.deleted_triggers.contains(trigger)) {
      refuse(
          {Kind::conflict, "the trigger " + quote(trigger) + " is deleted; a deploy restores it"});
    }
    controls.paused_triggers.erase(trigger);
    if (is_paused) controls.paused_triggers.insert(trigger);
    summary.state = state_of(controls, trigger);
    set_controls(books, app, std::move(controls));
    return summary;
  });
}

void Service::delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply) {
  administer(*books_, name, std::move(reply),
             [&books = *books_, trigger = std::string{trigger}](ServedApp& app) {
               trigger_named(app, trigger);
               Controls controls = app.stored.controls;
               controls.paused_triggers.erase(trigger);
               controls.deleted_triggers.insert(trigger);
               set_controls(books, app, std::move(controls));
               return Done{};
             });
}

void Service::drain_app(std::string_view name, std::optional<Duration> timeout, Reply<Done> reply) {
  std::unique_lock lock{books_->mutex};
  const ServedAppPtr app = books_->find_app(name);
  auto refusal = books_->misdirection(name);
  lock.unlock();
  if (refusal) return reply(std::move(*refusal));
  if (!app) return reply(no_such_app(name));
  const Duration time = timeout.value_or(books_->options.default_timeout);
  flush_app(*books_, app, later(books_->node->now(), time), std::move(reply));
}

}  // namespace sakia::impl
