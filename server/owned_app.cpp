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

Holding::Holding(Service& service, const std::string& app, std::uint64_t epoch,
                 std::unique_ptr<DurableStore> writer)
    : books_{*service.books_},
      depot_{std::make_shared<Depot>(
          app, [&cluster = *books_.cluster, app] { return cluster.open_reader(app); },
          std::move(writer), books_.options.retention, books_.clock)} {
  depot_->last_deployment = epoch << bits_for_deploys;
  if (const std::lock_guard lock{books_.mutex};
      !books_.depots.emplace(tag_of(app), depot_).second) {
    throw Error{"another app here has the tag of " + quote(app) + "; delete one of them"};
  }
  try {
    take_over_app(books_, depot_);
  } catch (const std::exception&) {
    leave_books();
    throw;
  }
}

Holding::~Holding() { leave_books(); }

Holding::State Holding::state() const {
  const std::lock_guard lock{books_.mutex};
  const bool is_deploying = books_.deploys.contains(depot_->app);
  const ServedAppPtr app = books_.find_app(depot_->app);
  State state{.is_empty = !app && !is_deploying, .calls = is_deploying ? 1U : 0U};
  state.can_store = !depot_->journal.is_failing();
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
  const std::uint64_t admitted = std::max(app->burden->count.load(), state.requests);
  state.calls += app->passing.size() + app->puts->count + admitted - state.requests;
  state.calls += app->visits->count();
  // They stop once it is leaving, and a hand-over must not cut their calls off.
  if (app->deposit && depot_->is_leaving) state.calls += app->deposit->borrowers;
  return state;
}

Duration Holding::longest_call() const {
  const std::lock_guard lock{books_.mutex};
  if (books_.deploys.contains(depot_->app)) return Duration::max();
  const Time now = books_.node->now();
  Time oldest = now;
  if (const ServedAppPtr app = books_.find_app(depot_->app)) {
    oldest = std::min(oldest, app->visits->since());
    for (const LiveRequest* call : app->passing) {
      oldest = std::min(oldest, call->head.summary.created_at);
    }
  }
  return now - oldest;
}

void Holding::vouch(Duration until) { depot_->sure_until = until; }

void Holding::confirm(std::function<void(bool)> done) {
  depot_->journal.add(
      {.app = std::make_shared<AppSlot>(AppSlot{AppNumber{}, depot_->app}),
       .may_fail = true,
       .done = [done = std::move(done)](const std::string& error) { done(error.empty()); }});
}

void Holding::set_leaving(bool is_leaving) { depot_->is_leaving = is_leaving; }

void Holding::close() {
  if (depot_->is_closed) return;
  books_.tracker.close(*depot_);
  unloaded_ = remove_from(*books_.node, depot_->app);
}

void Holding::leave_books() {
  close();
  depot_->journal.stop();
  unloaded_.wait_for(limits::unload_time);

  const std::lock_guard admin{books_.admin_mutex};
  // A deploy that was under way may have installed a version since.
  remove_from(*books_.node, depot_->app).wait_for(limits::unload_time);
  const std::lock_guard lock{books_.mutex};
  if (const ServedAppPtr app = books_.find_app(depot_->app)) {
    unlist_app(books_, *app);
    forget_versions(books_, *app);
  }
  books_.closed_journals += depot_->journal.metrics();
  books_.depots.erase(tag_of(depot_->app));
}

}  // namespace sakia::impl
