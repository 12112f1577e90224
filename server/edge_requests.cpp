#include "server/edge_requests.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "server/traffic.hpp"

namespace sakia::impl {
namespace {

std::shared_ptr<const Signpost> signpost_of(const Books& books, std::string_view app) {
  const auto& cluster = books.options.node.cluster;
  return cluster ? cluster->signposts->find(app) : nullptr;
}

VersionPtr version_in(const std::shared_ptr<Booth>& booth) {
  return std::make_shared<ServedVersion>(
      ServedVersion{.handle = booth->app, .routes = booth->routes, .booth = booth});
}

Answer<RequestResult> answer_of_visit(Booth& booth, FunctionIndex entry, Visited visited) {
  const Plan& plan = *booth.app.plan;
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
  ++(has_failed ? booth.tallies[entry].failed : booth.tallies[entry].succeeded);
  return RequestResult{outcome.request,
                       has_ended_well ? RequestState::succeeded : RequestState::failed,
                       outcome.state == Outcome::State::timed_out, std::move(outcome.error),
                       std::move(outcome.replies)};
}

}  // namespace

VersionPtr booth_version(const Books& books, std::string_view app) {
  const auto sign = signpost_of(books, app);
  return sign && std::ranges::count(sign->is_served, true) > 0 ? version_in(sign->booth) : nullptr;
}

std::optional<Refusal> admit_visit(Books& books, std::string_view app, CallOptions& options,
                                   Intake::State& call) {
  const bool is_of_route = options.version && options.version->booth;
  if (is_of_route) {
    call.version = std::move(options.version);
  } else {
    const auto sign = signpost_of(books, app);
    const auto entry = sign ? sign->entry_named(options.entry) : std::nullopt;
    if (!entry || !sign->is_served[*entry] || options.is_async ||
        !options.idempotency_key.empty()) {
      return books.misdirection(app).value_or(no_such_app(app));
    }
    call.version = version_in(sign->booth);
  }
  std::shared_ptr<Burden>& burden = books.visits[std::string{app}];
  if (!burden) burden = std::make_shared<Burden>();
  if (burden->count >= books.options.app_requests) {
    return Refusal{Refusal::Kind::overloaded,
                   "overloaded: the app has " + std::to_string(books.options.app_requests) +
                       " active requests on this node, which is the limit"};
  }
  call.share = Share{burden};
  return std::nullopt;
}

std::optional<RequestId> call_visit(Books& books, Intake::State& call, Reply<RequestResult> reply) {
  CallOptions& options = call.options;
  const std::shared_ptr<Booth> booth = call.version->booth;
  const FunctionIndex entry = booth->app.plan->entry_named(options.entry);
  const std::string& name = booth->app.plan->functions[entry].spec.name;
  if (options.is_async) {
    const std::string input{call.objects.at(0)->payload().bytes()};
    books.node->start(booth->app, {name, options.params, options.idempotency_key, input},
                      [booth, reply = std::move(reply)](const std::string& error) {
                        if (error.empty()) return reply(RequestResult{});
                        reply(Refusal{Refusal::Kind::unavailable, error});
                      });
    return std::nullopt;
  }
  const RequestId id{booth->origin, ++booth->request_count};
  const Time now = books.node->now();
  const Duration timeout = options.timeout.value_or(books.options.default_timeout);
  books.node->visit(
      booth->app,
      std::make_shared<const Checkpoint>(Checkpoint{.request = id,
                                                    .params = std::move(options.params),
                                                    .timeout = timeout,
                                                    .deadline = later(now, timeout),
                                                    .calls = {{name, std::move(call.objects)}},
                                                    .begun_at = now,
                                                    .repeats = options.repeats}),
      [booth, entry, share = std::make_shared<Share>(std::move(call.share)),
       reply = std::move(reply)](Visited visited) {
        reply(answer_of_visit(*booth, entry, std::move(visited)));
      });
  return id;
}

}  // namespace sakia::impl
