#include "actors/requests/admission.hpp"

#include "actors/requests/child_outbox.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

Answer<AdmittedInput> Admission::admit(std::string_view name, CallOptions options,
                                       std::optional<std::uint64_t> size) {
  const auto last_phase = options.is_later_step ? ServicePhase::draining : ServicePhase::serving;
  if (context_.phase > last_phase) return server_is_stopping();
  if (options.bucket) options.is_async = true;
  AdmittedInput::Terms call{.options = std::move(options),
                            .body_size = size,
                            .most_bytes_of_others = context_.options.app_input_bytes};
  const ServedAppPtr app = apps_.find(name);
  if (auto refusal = app ? admit_to(*app, call) : endpoints_.admit(name, call)) {
    return std::move(*refusal);
  }
  return answer_of<AdmittedInput>([&] {
    const Plan& plan = *call.version->handle.plan;
    CallOptions& asked = call.options;
    if (asked.bucket) bucket_named(plan, *asked.bucket);
    if (asked.entry == plan.spec.entry) asked.entry.clear();
    if (!asked.bucket) static_cast<void>(plan.entry_named(asked.entry));
    call.store = call.version->handle.store;
    return AdmittedInput{std::move(call)};
  });
}

std::optional<Refusal> Admission::admit_to(ServedApp& app, AdmittedInput::Terms& call) const {
  CallOptions& options = call.options;
  // First, so that two shards cannot both take the last, and no hand-over overlooks the call.
  Permit permit{app.admitted};
  if ((app.storage->is_leaving && !options.is_later_step) || !app.storage->is_sure()) {
    return app_has_moved(app.name());
  }
  if (app.follower) {
    if (!app.takes_calls() && !options.version) return app_has_moved(app.name());
  } else if (!app.current) {
    return app.not_loaded();
  }
  if (app.record().controls.is_paused && !options.is_async) {
    return Refusal{Refusal::Kind::unavailable, "the app " + quote(app.name()) +
                                                   " is paused; resume it, or make the call async"};
  }
  if (auto refusal = overload(app, options.is_durable())) {
    if (refusal->kind == Refusal::Kind::overloaded) ++app.overloads;
    app.note_news();
    return refusal;
  }
  // Only the home could check a visitor's failure on the old version.
  if (app.follower && options.version)
    options.attribution.kind = FailureAttribution::Kind::suspicion;
  call.version = std::move(options.version);
  if (!call.version || call.version->app.get() != &app) call.version = app.pick_version();
  if (!call.version) return app_has_moved(app.name());
  if (app.storage->is_follower && options.detour == Detour::nowhere &&
      call.version->serial_use != SerialUse::none) {
    return app_has_moved(app.name());
  }
  call.permit = std::move(permit);
  return std::nullopt;
}

std::optional<Refusal> Admission::overload(const ServedApp& app, bool is_durable) const {
  const ServiceOptions& options = context_.options;
  if (app.admitted->count + app.elsewhere.count > options.app_requests) {
    return at_limit("the app has " + std::to_string(options.app_requests) + " active requests");
  }
  if (app.admitted->bytes + app.elsewhere.bytes >= options.app_input_bytes) {
    return at_limit("the inputs of the app's active requests take " +
                    format_size(options.app_input_bytes));
  }
  if (ChildOutbox::is_full(app)) {
    return at_limit(std::to_string(ChildOutbox::most_calls) +
                    " child requests of the app's requests wait to start");
  }
  if (const SinkStatus* sink = app.full_sink()) {
    return Refusal{Refusal::Kind::overloaded, "overloaded: " + describe_backlog(*sink)};
  }
  if (*app.waiting_objects >= limits::waiting_objects) {
    return at_limit(std::to_string(limits::waiting_objects) +
                    " objects wait for the app's cross-request triggers");
  }
  if (requests_.active() >= limits::active_requests) {
    return at_limit("the server has " + std::to_string(limits::active_requests) +
                    " active requests");
  }
  return is_durable ? app.storage->write_refusal() : std::nullopt;
}

Answer<AdmittedInput> Admission::admit_child(const ChildStart& start) {
  if (context_.phase > ServicePhase::draining) return server_is_stopping();
  const std::string& name = start.call.app;
  const ServedAppPtr app = apps_.find(name);
  if (!app) return apps_.misdirection(name).value_or(no_such_app(name));
  if (!app->storage->is_sure() || !app->takes_calls()) return app_has_moved(name);
  if (!app->current) return app->not_loaded();
  if (auto refusal = child_overload(*app)) return std::move(*refusal);

  AdmittedInput::Terms call{.parent = start.parent};
  if (start.parent.waits) call.version = app->pin_of(start.parent_version);
  if (!call.version) call.version = app->pick_version();
  call.store = call.version->handle.store;
  call.permit = Permit{app->admitted};
  call.options.entry = start.call.entry;
  call.options.is_async = true;
  call.options.timeout = start.timeout;
  call.options.idempotency_key = key_of_child(start);
  // Its input may be a visitor's. A failure that matters is counted with its parent's.
  call.options.attribution.kind = FailureAttribution::Kind::none;
  return answer_of<AdmittedInput>([&] {
    static_cast<void>(call.version->handle.plan->function_named(start.call.entry));
    return AdmittedInput{std::move(call)};
  });
}

std::optional<Refusal> Admission::child_overload(const ServedApp& app) const {
  constexpr std::uint64_t room_for_children = 200'000;
  const std::uint64_t most = context_.options.app_requests + room_for_children;
  if (app.admitted->count + app.elsewhere.count >= most) {
    return at_limit("the app has " + std::to_string(most) + " active requests with its children");
  }
  if (requests_.active() >= limits::active_requests) {
    return at_limit("the server has " + std::to_string(limits::active_requests) +
                    " active requests");
  }
  return app.storage->write_refusal();
}

Answer<RouteBinding> Admission::bind(std::string_view name) {
  const ServedAppPtr app = apps_.find(name);
  if (!app) return endpoints_.bind(name);
  auto place = app->edge_requests->open(context_.now());  // First, as a permit is.
  if (app->storage->is_leaving || !app->storage->is_sure() || !app->takes_calls()) {
    return app_has_moved(name);
  }
  if (!app->current) return app->not_loaded();
  const VersionPtr& version = app->pick_version();
  return RouteBinding{
      version, version->routes, std::move(place),
      !app->follower && app->rollout.watch() && version->stored.number == app->rollout.newest()};
}

std::string key_of_child(const ChildStart& start) {
  return to_string(start.parent.request) + "\n" + std::to_string(start.call.number);
}

BucketIndex bucket_named(const Plan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.buckets, name, &BucketPlan::name);
  if (found != plan.buckets.end()) return static_cast<BucketIndex>(found - plan.buckets.begin());
  std::vector<std::string> names;
  for (const BucketPlan& bucket : plan.buckets) names.push_back(bucket.name);
  refuse({Refusal::Kind::not_found, "the app " + quote(plan.spec.name) + " has no bucket " +
                                        quote(name) + suggest(name, names)});
}

}  // namespace sakia::impl
