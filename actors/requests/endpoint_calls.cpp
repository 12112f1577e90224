#include "actors/requests/endpoint_calls.hpp"

#include "actors/apps/rollout_checks.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

VersionPtr version_in(const std::shared_ptr<LocalEndpoint>& endpoint) {
  return std::make_shared<ServedVersion>(
      ServedVersion{.handle = endpoint->app, .routes = endpoint->routes, .endpoint = endpoint});
}

Answer<RequestResult> answer_for(LocalEndpoint& endpoint, FunctionIndex entry, Outcome outcome) {
  const Plan& plan = *endpoint.app.plan;
  if (outcome.loss == Outcome::Loss::not_begun) return app_has_moved(plan.spec.name);
  if (outcome.loss == Outcome::Loss::cut_off) {
    return Refusal{Refusal::Kind::unavailable,
                   "the call of the app " + quote(plan.spec.name) +
                       " was cut off, and may have taken effect; only async and keyed calls go on "
                       "elsewhere"};
  }
  const bool has_ended_well = outcome.state == Outcome::State::succeeded;
  if (!has_ended_well) {
    log(LogLevel::warn, "the request failed: " + outcome.error, {plan.spec.name, outcome.request});
  }
  const bool has_failed =
      !has_ended_well || has_answered_5xx(plan, plan.functions[entry].spec.name, outcome);
  ++(has_failed ? endpoint.tallies[entry].failed : endpoint.tallies[entry].succeeded);
  return RequestResult{outcome.request,
                       has_ended_well ? RequestState::succeeded : RequestState::failed,
                       outcome.state == Outcome::State::timed_out, std::move(outcome.error),
                       std::move(outcome.replies)};
}

}  // namespace

std::shared_ptr<const RoutingTable> EndpointCalls::routing_table(std::string_view app) const {
  const auto& cluster = context_.options.node.cluster;
  return cluster && apps_.shard() == 0 ? cluster->routing_tables->find(app) : nullptr;
}

Answer<RouteBinding> EndpointCalls::bind(std::string_view app) {
  const auto table = routing_table(app);
  if (!table || std::ranges::count(table->is_served, true) == 0) {
    return apps_.misdirection(app).value_or(no_such_app(app));
  }
  const VersionPtr version = version_in(table->endpoint);
  return RouteBinding{version, version->routes, edge_requests_->open(context_.now())};
}

std::optional<Refusal> EndpointCalls::admit(std::string_view app, AdmittedInput::Terms& call) {
  CallOptions& options = call.options;
  if (options.version && options.version->endpoint) {
    call.version = std::move(options.version);
  } else {
    const auto table = routing_table(app);
    const auto entry = table ? table->entry_named(options.entry) : std::nullopt;
    if (!entry || !table->is_served[*entry] || options.is_durable()) {
      return apps_.misdirection(app).value_or(no_such_app(app));
    }
    call.version = version_in(table->endpoint);
  }
  std::shared_ptr<AdmissionCounter>& admitted = admitted_[std::string{app}];
  if (!admitted) admitted = std::make_shared<AdmissionCounter>();
  if (const std::uint64_t most = context_.options.app_requests; admitted->count >= most) {
    return at_limit("the app has " + std::to_string(most) + " active requests on this node");
  }
  call.permit = Permit{admitted};
  return std::nullopt;
}

std::optional<RequestId> EndpointCalls::call(AdmittedInput input, Reply<RequestResult> reply) {
  auto refusal = context_.phase >= ServicePhase::drained ? server_is_stopping() : input.charge();
  if (refusal) {
    reply(std::move(*refusal));
    return std::nullopt;
  }
  CallOptions& options = input.terms().options;
  const std::shared_ptr<LocalEndpoint> endpoint = input.terms().version->endpoint;
  const FunctionIndex entry = endpoint->app.plan->entry_named(options.entry);
  const std::string& name = endpoint->app.plan->functions[entry].spec.name;
  if (options.is_async) {
    const std::string body{input.last()->payload().bytes()};
    context_.node.store_call(endpoint->app, {name, options.params, options.idempotency_key, body},
                             [endpoint, reply = std::move(reply)](const std::string& error) {
                               if (error.empty()) return reply(RequestResult{});
                               reply(Refusal{Refusal::Kind::unavailable, error});
                             });
    return std::nullopt;
  }
  const RequestId id{endpoint->origin, ++endpoint->request_count};
  const Time now = context_.now();
  const Duration timeout = options.timeout.value_or(context_.options.default_timeout);
  auto first =
      std::make_shared<const Checkpoint>(Checkpoint{.request = id,
                                                    .params = std::move(options.params),
                                                    .timeout = timeout,
                                                    .deadline = later(now, timeout),
                                                    .calls = {{name, input.take_objects()}},
                                                    .begun_at = now,
                                                    .repeats = options.repeats});
  auto on_end = [endpoint, entry,
                 permit = std::make_shared<Permit>(std::move(input.terms().permit)),
                 reply = std::move(reply)](Outcome end) {
    reply(answer_for(*endpoint, entry, std::move(end)));
  };
  context_.node.start_request(endpoint->app, {std::move(first), std::move(on_end)});
  return id;
}

}  // namespace sakia::impl
