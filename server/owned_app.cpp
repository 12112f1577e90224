#include "server/owned_app.hpp"

#include "buckets/collections/collection_catalog.hpp"
#include "core/text.hpp"
#include "server/books.hpp"
#include "server/limits.hpp"
#include "server/traffic.hpp"
#include "server/versions.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Versions are numbered on from their claim's epoch, so no two in a cluster have the same number.
constexpr int bits_for_deploys = 24;

std::future<void> remove_from(Node& node, const std::string& app) {
  const auto done = std::make_shared<std::promise<void>>();
  node.remove(app, [done] { done->set_value(); });
  return done->get_future();
}

}  // namespace

OwnedApp::OwnedApp(Service& service, const std::string& app, std::uint64_t epoch,
                   std::unique_ptr<DurableStore> writer)
    : books_{*service.books_},
      storage_{std::make_shared<AppStorage>(
          app, [&cluster = *books_.cluster, app] { return cluster.open_reader(app); },
          std::move(writer), books_.options.retention, books_.clock)} {
  storage_->last_deployment = epoch << bits_for_deploys;
  if (const std::lock_guard lock{books_.mutex};
      !books_.storages.emplace(tag_of(app), storage_).second) {
    throw Error{"another app here has the tag of " + quote(app) + "; delete one of them"};
  }
  try {
    take_over_app(books_, storage_);
  } catch (const std::exception&) {
    leave_books();
    throw;
  }
}

OwnedApp::~OwnedApp() { leave_books(); }

OwnedApp::State OwnedApp::state() const {
  const std::lock_guard lock{books_.mutex};
  const bool is_deploying = books_.deploys.contains(storage_->app);
  const ServedAppPtr app = books_.find_app(storage_->app);
  State state{.is_empty = !app && !is_deploying, .calls = is_deploying ? 1U : 0U};
  state.can_store = !storage_->journal.is_failing();
  if (!app) return state;
  for (const StoredVersion& stored : app->stored.versions) {
    state.versions[stored.number] = stored.hash;
  }
  state.has_side_effects = std::ranges::any_of(app->versions, [&](const VersionPtr& version) {
    const bool may_run = version != app->previous || version->active_requests > 0;
    return version->has_side_effects && may_run;
  });
  state.is_broken = !app->current;
  state.claims = claims_of(*app);
  state.repeats_by_method = std::ranges::none_of(app->versions, [](const VersionPtr& version) {
    return std::ranges::count(version->handle.plan->spec.routes, false, &RouteSpec::idempotent) > 0;
  });
  state.requests = app->active_requests;
  const std::uint64_t admitted = std::max(app->admitted->count.load(), state.requests);
  state.calls += app->non_durable.size() + app->puts->count + admitted - state.requests;
  state.calls += app->edge_requests->count();
  // They stop once it is leaving, and a hand-over must not cut their calls off.
  if (app->catalog && storage_->is_leaving) state.calls += app->catalog->borrowers;
  return state;
}

Duration OwnedApp::longest_call() const {
  const std::lock_guard lock{books_.mutex};
  if (books_.deploys.contains(storage_->app)) return Duration::max();
  const Time now = books_.node->now();
  Time oldest = now;
  if (const ServedAppPtr app = books_.find_app(storage_->app)) {
    oldest = std::min(oldest, app->edge_requests->since());
    for (const LiveRequest* call : app->non_durable) {
      oldest = std::min(oldest, call->head.summary.created_at);
    }
  }
  return now - oldest;
}

void OwnedApp::vouch(Duration until) { storage_->sure_until = until; }

void OwnedApp::confirm(std::function<void(bool)> done) {
  storage_->journal.add(
      {.app = std::make_shared<AppSlot>(AppSlot{AppNumber{}, storage_->app}),
       .may_fail = true,
       .done = [done = std::move(done)](const std::string& error) { done(error.empty()); }});
}

void OwnedApp::set_leaving(bool is_leaving) { storage_->is_leaving = is_leaving; }

void OwnedApp::close() {
  if (storage_->is_closed) return;
  books_.tracker.close(*storage_);
  unloaded_ = remove_from(*books_.node, storage_->app);
}

void OwnedApp::leave_books() {
  close();
  storage_->journal.stop();
  unloaded_.wait_for(limits::unload_time);

  const std::lock_guard admin{books_.admin_mutex};
  // A deploy that was under way may have installed a version since.
  remove_from(*books_.node, storage_->app).wait_for(limits::unload_time);
  const std::lock_guard lock{books_.mutex};
  if (const ServedAppPtr app = books_.find_app(storage_->app)) {
    unlist_app(books_, *app);
    forget_versions(books_, *app);
  }
  books_.closed_journals += storage_->journal.metrics();
  books_.storages.erase(tag_of(storage_->app));
}

}  // namespace sakia::impl
