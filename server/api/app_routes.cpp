#include "core/units.hpp"
#include "server/api/bodies.hpp"
#include "server/api/routes.hpp"

namespace sakia::impl::routes {
namespace {

RolloutOptions rollout_in(const Query& query) {
  return {static_cast<std::uint32_t>(query.number("percent", 0, 100).value_or(100)),
          query.parsed("watch", parse_duration)};
}

}  // namespace

void list_apps(const Routed& call) {
  Service& service = call.backend.service;
  service.refresh(
      [&service, reply = call.json_reply<std::vector<AppSummary>>()] { reply(service.apps()); });
}

void deploy(const Routed& call) {
  Service& service = call.backend.service;
  const RolloutOptions options = rollout_in(call.query);
  BodyFormat format{call.request, call.query};
  format.numbers_files = false;  // A path that comes twice is refused.
  if (format.is_one_object()) {
    throw UsageError{"send the app's files as multipart/form-data or as " +
                     std::string{objects_media_type} + ", each under its path"};
  }
  Answer<AdmittedInput> admitted = service.admit_upload(call.names[0]);
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) {
    return call.responder.send(problem(*refusal));
  }
  call.responder.read_body(
      read_objects(std::move(format), std::get<AdmittedInput>(std::move(admitted)),
                   [&service, options, reply = call.json_reply<AppSummary>()](AdmittedInput files) {
                     service.deploy(std::move(files), options, reply);
                   }));
}

void promote(const Routed& call) {
  call.backend.service.promote(call.names[0], rollout_in(call.query),
                               call.json_reply<AppSummary>());
}

void roll_back(const Routed& call) {
  call.backend.service.roll_back(call.names[0], call.json_reply<AppSummary>());
}

void describe_app(const Routed& call) {
  call.backend.service.describe_app(call.names[0], call.json_reply<AppDetails>());
}

void pause_app(const Routed& call) {
  call.responder.read_body(read_small_body(
      [&service = call.backend.service, app = call.names[0], reply = call.json_reply<AppSummary>()](
          std::string_view body) { service.pause_app(app, parse_pause(body), reply); }));
}

void delete_app(const Routed& call) {
  call.backend.service.delete_app(call.names[0], no_content_reply(call.responder));
}

void drain_app(const Routed& call) {
  call.backend.service.drain_app(call.names[0], call.query.timeout(),
                                 no_content_reply(call.responder));
}

void list_triggers(const Routed& call) {
  const auto reply = call.json_reply<std::vector<TriggerSummary>>();
  call.backend.service.describe_app(call.names[0], [reply](Answer<AppDetails> answer) {
    if (auto* app = std::get_if<AppDetails>(&answer)) return reply(std::move(app->triggers));
    reply(std::get<Refusal>(answer));
  });
}

void pause_trigger(const Routed& call) {
  call.responder.read_body(
      read_small_body([&service = call.backend.service, names = call.names,
                       reply = call.json_reply<TriggerSummary>()](std::string_view body) {
        service.pause_trigger(names[0], names[1], parse_pause(body), reply);
      }));
}

void delete_trigger(const Routed& call) {
  call.backend.service.delete_trigger(call.names[0], call.names[1],
                                      no_content_reply(call.responder));
}

}  // namespace sakia::impl::routes
