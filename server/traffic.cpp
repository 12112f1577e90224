#include "server/traffic.hpp"

#include "server/edge_requests.hpp"
#include "server/rollouts.hpp"

#include <algorithm>

#include <sakia/detail/fields.hpp>

namespace sakia::impl {

bool has_answered_5xx(const Plan& plan, const std::string& entry, const Outcome& outcome) {
  if (plan.spec.routes.empty()) return false;
  const auto is_5xx = [](const ObjectPtr& reply) {
    return reply->ref().key == http::detail::response_key &&
           http::detail::FieldReader{reply->payload().bytes()}.next().value_or("5").starts_with(
               '5');
  };
  return std::ranges::any_of(outcome.replies, is_5xx) &&
         std::ranges::count(plan.spec.routes, entry, &RouteSpec::run) > 0;
}

const VersionPtr& pick_version(ServedApp& app) {
  if (!app.candidate) return app.current;
  // Steps of the golden ratio keep to the share in every stretch of calls, and among every nth.
  app.turn += 0x9e3779b9;
  const std::uint64_t place = (std::uint64_t{app.turn} * 100) >> 32;
  return place < app.stored.rollout.percent ? app.candidate : app.current;
}

RouteClaims claims_of(const ServedApp& app) {
  RouteClaims claims;
  for (const VersionPtr& version : {app.current, app.candidate}) {
    if (version) claims.insert(version->routes->claims().begin(), version->routes->claims().end());
  }
  return claims;
}

void publish_claims(Books& books, const ServedApp& app) {
  books.claims.set(app.name(), app.is_deleted ? RouteClaims{} : claims_of(app));
  if (books.cluster != nullptr) books.cluster->on_change();
}

void check_claims(Books& books, const std::string& name, const ServedVersion& version) {
  const RouteClaims& claims = version.routes->claims();
  const std::lock_guard lock{books.mutex};
  std::string conflict = books.claims.conflict(name, claims);
  if (conflict.empty() && books.cluster != nullptr)
    conflict = books.cluster->conflict(name, claims);
  if (!conflict.empty()) refuse({Refusal::Kind::conflict, conflict});
}

std::optional<std::string> Service::app_at(const std::string& host, std::string_view method,
                                           const PathSegments& path) const {
  const std::lock_guard lock{books_->mutex};
  const std::string* name = books_->claims.find(host, method, path);
  return name == nullptr ? std::nullopt : std::optional{*name};
}

Answer<RouteBinding> Service::binding(std::string_view name) {
  const std::lock_guard lock{books_->mutex};
  const ServedAppPtr app = books_->find_app(name);
  if (!app) {
    if (const VersionPtr version = endpoint_version(*books_, name))
      return RouteBinding{version, version->routes,
                          books_->open_at_endpoints->open(books_->node->now())};
    return books_->misdirection(name).value_or(no_such_app(name));
  }
  if (app->storage->is_leaving || !app->storage->is_sure()) return app_has_moved(name);
  if (!app->current) return not_loaded(*app);
  const VersionPtr& version = pick_version(*app);
  return RouteBinding{version, version->routes, app->edge_requests->open(books_->node->now()),
                      app->watch && version == newest_version(*app)};
}

const VersionPtr& newest_version(const ServedApp& app) {
  return app.candidate ? app.candidate : app.current;
}

const VersionPtr& version_before(const ServedApp& app) {
  return app.candidate ? app.current : app.previous;
}

void judge_end(Books& books, ServedVersion& version, const LiveRequest& request,
               const Outcome& outcome) {
  const RequestSummary& summary = request.head.summary;
  if (summary.state == RequestState::cancelled) return;
  // A replay that outlasts the version which failed says nothing of the next one.
  if (const VersionPtr& newest = newest_version(*version.app);
      request.attribution.kind == FailureAttribution::Kind::replay &&
      (!newest || summary.created_at < newest->stored.deployed_at)) {
    return;
  }
  judge_end(books, version, summary.entry, summary.ended_at.value_or(Time{}),
            summary.state == RequestState::failed ||
                has_answered_5xx(*version.handle.plan, summary.entry, outcome),
            request.attribution);
}

void judge_end(Books& books, ServedVersion& version, const std::string& entry, Time at,
               bool has_failed, const FailureAttribution& attribution) {
  if (attribution.kind != FailureAttribution::Kind::replay)
    tally_of(version.tallies, entry).count(has_failed);

  ServedApp& app = *version.app;
  if (!app.watch) return;
  const bool is_new = &version == newest_version(app).get();
  if (!is_new && &version != version_before(app).get()) return;
  if (!app.candidate && at > app.stored.rollout.watched_until) return app.watch.reset();
  if (auto reason = app.watch->count(is_new, entry, attribution, has_failed)) {
    app.watch.reset();
    roll_back_soon(books, version.app, newest_version(app)->stored.number, std::move(*reason));
  }
}

void reset_watch(ServedApp& app) {
  const StoredRollout& rollout = app.stored.rollout;
  app.watch.reset();
  if (rollout.watch_time == Duration{}) return;
  if (app.candidate) {
    app.watch = ErrorWatch::beside(app.current->tallies);
  } else if (app.previous && rollout.watched_until) {
    app.watch = ErrorWatch::after({rollout.baseline.begin(), rollout.baseline.end()});
  }
}

}  // namespace sakia::impl
