#include "actors/apps/rollout_checks.hpp"

#include "actors/apps/served_app.hpp"

#include <algorithm>
#include <random>

#include <sakia/detail/fields.hpp>

namespace sakia::impl {
namespace {

/// Whether a route's functions may be given a request that another version has already had.
/// `is_sealed` says that they can change nothing except through their commits.
bool may_replay(const AppSpec& app, const RouteSpec& route, bool is_read, bool is_sealed) {
  const auto is_harmless = [&](const std::string& name) {
    const FunctionSpec& function = *std::ranges::find(app.functions, name, &FunctionSpec::name);
    const bool only_replies = function.sends.empty() && function.writes.empty();
    return !function.side_effects && !function.on_failure &&
           (is_read || (is_sealed && only_replies));
  };
  return route.idempotent.value_or(true) && is_harmless(route.run) &&
         (!route.on_response || is_harmless(*route.on_response));
}

/// Visitors must not be able to foresee it.
bool toss_coin() {
  thread_local std::random_device source;
  return source() % 2 == 0;
}

}  // namespace

RolloutCheck plan_rollout_check(RouteBinding& binding, const std::string& host,
                                std::string_view method, const PathSegments& path,
                                bool is_sandboxed) {
  using enum FailureAttribution::Kind;
  const RouteMap::Route* route = binding.routes->find(host, method, path);
  if (route == nullptr) return {};
  const ServedApp& app = *binding.version->app;
  const VersionPtr& old = app.pin_of(app.rollout.before_newest());
  if (!app.rollout.watch() || !old || !old->routes->serves(host)) return {{none}};
  const RouteMap::Route* old_route = old->routes->find(host, method, path);
  if (old_route == nullptr) return {{old->routes->origin() ? unmatched : none}};

  const bool is_read = method == "GET" || method == "HEAD" || method == "OPTIONS";
  const std::string entry = route->spec.run;
  if (app.rollout.watch()->is_on_trial(entry, is_read)) {
    if (toss_coin()) binding = {old, old->routes, std::move(binding.place)};
    return {{trial, entry, is_read}};
  }
  const AppSpec& spec = old->handle.plan->spec;
  const bool is_sealed = is_sandboxed && !spec.service.network;
  if (!route->spec.idempotent.value_or(true) ||
      !may_replay(spec, old_route->spec, is_read, is_sealed)) {
    return {{suspicion, entry, is_read}};
  }
  return {{replayable, entry, is_read}, old, {old->routes, old_route}};
}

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

}  // namespace sakia::impl
