#include "server/edge_requests.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "server/traffic.hpp"

namespace sakia::impl {
namespace {

std::shared_ptr<const RoutingTable> routing_table_of(const Books& books, std::string_view app) {
  const auto& cluster = books.options.node.cluster;
  return cluster ? cluster->routing_tables->find(app) : nullptr;
}

VersionPtr version_in(const std::shared_ptr<LocalEndpoint>& endpoint) {
  return std::make_shared<ServedVersion>(
      ServedVersion{.handle = endpoint->app, .routes = endpoint->routes, .endpoint = endpoint});
}

Answer<RequestResult> answer_of_edge_request(LocalEndpoint& endpoint, FunctionIndex entry,
                                             EdgeOutcome visited) {
  const Plan& plan = *endpoint.app.plan;
  if (!visited.has_begun) return app_has_moved(plan.spec.name);
  if (!visited.outcome) {
    return Refusal{Refusal::Kind::unavailable,
                   "the call of the app " + quote(plan.spec.name) +
                       " was cut off, and may have taken effect; only async and keyed calls go on "
                       "elsewhere"};
  }
  Outcome& outcome = *visited.outcome;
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

VersionPtr endpoint_version(const Books& books, std::string_view app) {
  const auto sign = routing_table_of(books, app);
  return sign && std::ranges::count(sign->is_served, true) > 0 ? version_in(sign->endpoint)
                                                               : nullptr;
}

std::optional<Refusal> admit_edge_request(Books& books, std::string_view app, CallOptions& options,
                                          AdmittedInput::State& call) {
  const bool is_of_route = options.version && options.version->endpoint;
  if (is_of_route) {
    call.version = std::move(options.version);
  } else {
    const auto sign = routing_table_of(books, app);
    const auto entry = sign ? sign->entry_named(options.entry) : std::nullopt;
    if (!entry || !sign->is_served[*entry] || options.is_async ||
        !options.idempotency_key.empty()) {
      return books.misdirection(app).value_or(no_such_app(app));
    }
    call.version = version_in(sign->endpoint);
  }
  std::shared_ptr<AdmissionCounter>& admitted = books.edge_requests[std::string{app}];
  if (!admitted) admitted = std::make_shared<AdmissionCounter>();
  if (admitted->count >= books.options.app_requests) {
    return Refusal{Refusal::Kind::overloaded,
                   "overloaded: the app has " + std::to_string(books.options.app_requests) +
                       " active requests on this node, which is the limit"};
  }
  call.share = Permit{admitted};
  return std::nullopt;
}

std::optional<RequestId> call_edge_request(Books& books, AdmittedInput::State& call,
                                           Reply<RequestResult> reply) {
  CallOptions& options = call.options;
  const std::shared_ptr<LocalEndpoint> endpoint = call.version->endpoint;
  const FunctionIndex entry = endpoint->app.plan->entry_named(options.entry);
  const std::string& name = endpoint->app.plan->functions[entry].spec.name;
  if (options.is_async) {
    const std::string input{call.objects.at(0)->payload().bytes()};
    books.node->start(endpoint->app, {name, options.params, options.idempotency_key, input},
                      [endpoint, reply = std::move(reply)](const std::string& error) {
                        if (error.empty()) return reply(RequestResult{});
                        reply(Refusal{Refusal::Kind::unavailable, error});
                      });
    return std::nullopt;
  }
  const RequestId id{endpoint->origin, ++endpoint->request_count};
  const Time now = books.node->now();
  const Duration timeout = options.timeout.value_or(books.options.default_timeout);
  books.node->edge_request(
      endpoint->app,
      std::make_shared<const Checkpoint>(Checkpoint{.request = id,
                                                    .params = std::move(options.params),
                                                    .timeout = timeout,
                                                    .deadline = later(now, timeout),
                                                    .calls = {{name, std::move(call.objects)}},
                                                    .begun_at = now,
                                                    .repeats = options.repeats}),
      [endpoint, entry, share = std::make_shared<Permit>(std::move(call.share)),
       reply = std::move(reply)](EdgeOutcome visited) {
        reply(answer_of_edge_request(*endpoint, entry, std::move(visited)));
      });
  return id;
}

}  // namespace sakia::impl
