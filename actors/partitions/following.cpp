#include "actors/partitions/following.hpp"

#include "actors/apps/app_reports.hpp"
#include "actors/requests/request_listing.hpp"

#include <algorithm>
#include <iterator>

namespace sakia::impl {
namespace {

/// Takes the figures out of the app, so that the home counts each once.
void hand_figures_over(ServedApp& app, FollowerReport& report) {
  report.figures = app_metrics(app);
  app.overloads = 0;
  app.counts = {};
  app.request_time = {};
  app.starts = {};
  for (auto& [name, function] : app.functions) function = {name};
  report.ends = std::exchange(app.follower->ends, {});
  for (const VersionPtr& version : app.versions) {
    report.active_requests[version->stored.number] =
        version->active_requests + version->followers_requests;
  }
  report.uses_previous =
      app.previous && (!app.is_idle(*app.previous) || app.previous.use_count() > 1);
  app.follower->has_news = false;
}

}  // namespace

void Following::on_terms(FollowerTerms terms, Answer answer) {
  if (terms.is_closed) {
    close(terms.storage->app);
    return answer({});
  }
  ServedAppPtr app = apps_.find(terms.record.number);
  if (terms.is_deleted) return app ? remove(app, std::move(answer)) : answer({});
  if (!app) {
    app = std::make_shared<ServedApp>(apps_.share_storage(*terms.storage), terms.record,
                                      terms.commons);
    app->follower = {.on_news = std::bind_front(on_news_, terms.record.number)};
    apps_.add(app);
  }
  adopt(app, terms);
  // Only now, so that the shards hear of the new end together with the releases.
  app->storage->terms_end = terms.end;
  app->elsewhere = terms.elsewhere;
  watch_terms(app);

  const FollowerQuestion& question = terms.question;
  FollowerReport own;
  if (question.releases_all) release_all(*app);
  for (const RequestId id : question.releases) {
    if (auto events = events_.copy_of(id)) own.events.emplace(id, std::move(*events));
    release(id);
  }
  slots_.on_terms(app, std::move(terms.slots));
  if (question.list) own.listed = list_unstored(context_, *app, requests_, *question.list);
  if (question.warm) return warm(app, *question.warm, std::move(answer));
  shards_.exchange(app, question,
                   [this, app, wants_activity = question.wants_activity, own = std::move(own),
                    answer = std::move(answer)](Followers::Reports reports) mutable {
                     for (FollowerReport& one : reports) {
                       std::ranges::move(one.listed, std::back_inserter(own.listed));
                     }
                     own.activity = Followers::activity_in(reports);
                     report(app, wants_activity, std::move(own), std::move(answer));
                   });
}

void Following::report(const ServedAppPtr& app, bool wants_activity, FollowerReport so_far,
                       Answer answer) {
  VersionsActivity of_shards = std::move(so_far.activity);
  inspect_versions(
      context_, wants_activity ? app->versions : std::vector<VersionPtr>{}, std::move(of_shards),
      [this, app, whole = std::move(so_far),
       answer = std::move(answer)](VersionsActivity activity) mutable {
        whole.activity = std::move(activity);
        slots_.after_guests(app, [this, app, whole = std::move(whole), answer]() mutable {
          hand_figures_over(*app, whole);
          whole.slots = slots_.report(*app);
          if (context_.cluster != nullptr && apps_.shard() > 0) {
            whole.oldest_call = requests_.oldest_call(*app);
          }
          answer(std::move(whole));
        });
      });
}

void Following::watch_terms(const ServedAppPtr& app) {
  if (!app->storage->is_follower || app->is_gone() || context_.is_stopping()) return;
  FollowerState& state = *app->follower;
  const bool has_lapsed = !app->storage->has_terms();
  if (std::exchange(state.has_lapsed, has_lapsed) != has_lapsed) updater_.apply_controls(*app);
  if (has_lapsed || std::exchange(state.is_timed, true)) return;
  context_.strand.after(app->storage->terms_end - uptime(), [this, weak = std::weak_ptr{app}] {
    const ServedAppPtr alive = weak.lock();
    if (!alive) return;
    alive->follower->is_timed = false;
    watch_terms(alive);
  });
}

VersionPtr Following::join(const OfferedVersion& offered) const {
  return std::make_shared<ServedVersion>(
      ServedVersion{.stored = offered.stored,
                    .handle = context_.node.join(offered.handle),
                    .has_side_effects = offered.handle.plan->has_side_effects(),
                    .service = offered.service,
                    .routes = offered.routes});
}

void Following::warm(const ServedAppPtr& app, const OfferedVersion& offered, Answer answer) {
  const auto done = [this, app, answer = std::move(answer)] { report(app, false, {}, answer); };
  if (!app->current) return done();
  context_.node.inspect(app->current->handle, [this, app, offered, done](const AppActivity& old) {
    if (old.executors == 0 || app->is_gone() || context_.is_stopping()) return done();
    app->follower->warmed = join(offered);
    // A shard keeps one while it has no work. If that does not start, its calls say why.
    context_.node.warm(app->follower->warmed->handle, 1, [done](const std::string&) { done(); });
  });
}

void Following::adopt(const ServedAppPtr& app, FollowerTerms& terms) {
  app->is_spread = terms.takes_calls;
  if (std::exchange(app->follower->revision, terms.revision) == terms.revision) return;
  std::vector<VersionPtr> added = std::move(terms.loaded);
  for (const OfferedVersion& offered : terms.versions) {
    if (apps_.find_version(offered.stored.number)) continue;
    VersionPtr& warmed = app->follower->warmed;
    if (warmed && warmed->stored.number == offered.stored.number) {
      warmed->stored = offered.stored;
      added.push_back(std::exchange(warmed, {}));
    } else {
      added.push_back(join(offered));
    }
  }
  app->follower->claims = std::move(terms.claims);
  updater_.install(app, std::move(terms.record), added);
}

void Following::remove(const ServedAppPtr& app, Answer answer) {
  apps_.remove(*app);
  requests_.forget_ended(*app);
  // The shards first, since the end of its own versions would end theirs.
  shards_.exchange(app, {}, [this, app, answer = std::move(answer)](const Followers::Reports&) {
    context_.node.remove(app->name(), context_.strand.on_loop([this, app, answer] {
      apps_.remove_versions(*app);
      answer({});
    }));
  });
}

void Following::close(const std::string& name) {
  const AppStoragePtr storage = apps_.find_storage(name);
  if (!storage) return;
  requests_.close(*storage);
  // Otherwise their readers would be led here when the app is back on this node.
  events_.forget_all(storage->partition());
  context_.node.remove(name, [] {});
  // At once, since the app may come back with versions of the same numbers.
  if (const ServedAppPtr app = apps_.find(name)) {
    apps_.remove(*app);
    apps_.remove_versions(*app);
  }
  apps_.remove_storage(*storage);
}

void Following::release(RequestId id) {
  const LivePtr request = requests_.find(id);
  if (!request) return events_.forget(id);
  const auto forget = [this, id] {
    requests_.erase(id);
    events_.forget(id);
  };
  if (!request->is_running()) return forget();
  // The store has its end, and the journal is about to say so.
  const auto on_end = [this, forget](const RequestResult*) { context_.strand.post(forget); };
  requests_.watch<Done>(request, Duration::max(), on_end, [](const auto&) {});
}

void Following::release_all(const ServedApp& app) {
  for (const RequestId id : requests_.ids_of(app)) {
    const LiveRequest& request = *requests_.peek(id);
    if (request.head.summary.is_retryable || request.is_ending) release(id);
  }
}

}  // namespace sakia::impl
