#include "server/api/json.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/request_parser.hpp"
#include "server/api/detour.hpp"
#include "server/api/timestamp.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <array>

namespace sakia::impl {
namespace {

using Json = nlohmann::json;

constexpr std::array state_names{"running", "succeeded", "failed", "cancelled"};
constexpr std::array kind_names{"call", "put", "firing", "tick", "batch", "record"};
constexpr std::array source_state_names{"active", "waiting", "failing", "paused"};
constexpr std::array trigger_state_names{"active", "paused", "deleted"};
constexpr std::array invocation_state_names{"queued",          "running", "backing_off",
                                            "storing",         "paused",  "waiting_for_group",
                                            "waiting_for_rate"};

template <class Names, class Enum>
const char* name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

Json unless_empty(const std::string& text) { return text.empty() ? Json{} : Json(text); }

Json time_of(std::optional<Time> time) {
  return time && *time != never ? Json(format_timestamp(*time)) : Json{};
}

Json server_time_of(std::optional<Time> time, Duration lag) {
  return time && *time != never ? time_of(*time + lag) : Json{};
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json{};
}

template <class Items, class Describe, class... More>
Json list_of(const Items& items, Describe describe, More... more) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item, more...));
  return list;
}

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

HttpResponse ok(const Json& json) { return typed_response(200, "application/json", text_of(json)); }

HttpResponse problem_with(int status, std::string_view detail, Json json) {
  json["status"] = status;
  json["title"] = reason_phrase(status);
  json["detail"] = detail;
  return typed_response(status, "application/problem+json", text_of(json));
}

Json role_json(const std::optional<AppSummary::Version>& version, Duration lag) {
  if (!version) return nullptr;
  return {{"version", version->version},
          {"service", unless_empty(version->service)},
          {"deployed_at", server_time_of(version->deployed_at, lag)}};
}

Json rollback_json(const std::optional<AppSummary::Rollback>& last, Duration lag) {
  if (!last) return nullptr;
  return {{"version", last->version},
          {"at", server_time_of(last->at, lag)},
          {"reason", unless_empty(last->reason)}};
}

Json collection_json(const CollectionSummary& collection) {
  return {{"name", collection.name},
          {"consistency", collection.is_strong ? "strong" : "eventual"},
          {"keys", collection.keys},
          {"bytes", collection.bytes},
          {"holders", collection.holders},
          {"leader", unless_empty(collection.leader)},
          {"term", collection.term}};
}

Json watermark_json(const Watermark& one) {
  return {{"trigger", one.trigger},
          {"watermark", time_of(one.time)},
          {"late_objects", one.late_objects}};
}

Json unloaded_json(const AppSummary::Unloaded& version) {
  return {{"version", version.version},
          {"waiting_requests", version.requests},
          {"error", version.error}};
}

Json app_json(const AppSummary& app, Duration lag) {
  Json candidate = role_json(app.candidate, lag);
  if (app.candidate) candidate["percent"] = app.percent;
  return {{"name", app.name},
          {"version", app.version},
          {"service", unless_empty(app.service)},
          {"candidate", std::move(candidate)},
          {"previous", role_json(app.previous, lag)},
          {"watched_until", server_time_of(app.watched_until, lag)},
          {"rolled_back", rollback_json(app.last_rollback, lag)},
          {"deployed_at", server_time_of(app.deployed_at, lag)},
          {"paused", app.is_paused},
          {"entry", app.entry},
          {"active_requests", app.active_requests},
          {"collections", list_of(app.collections, collection_json)},
          {"watermarks", list_of(app.watermarks, watermark_json)},
          {"missing_secrets", app.missing_secrets},
          {"unloaded_versions", list_of(app.unloaded, unloaded_json)},
          {"error", unless_empty(app.error)}};
}

Json version_json(const AppDetails::Version& version, Duration lag) {
  return {{"version", version.version},
          {"deployed_at", server_time_of(version.deployed_at, lag)},
          {"service", unless_empty(version.service)},
          {"current", version.is_current},
          {"percent", version.percent},
          {"active_requests", version.active_requests}};
}

Json function_json(const AppDetails::Function& function) {
  return {{"name", function.name},
          {"sends", function.sends},
          {"on_failure", or_null(function.on_failure)},
          {"side_effects", function.side_effects},
          {"serial", function.is_serial ? Json("group") : Json{}},
          {"rate", function.rate ? Json(format_rate(*function.rate)) : Json{}},
          {"queued", function.queued},
          {"running", function.running},
          {"done", function.done},
          {"failed", function.failed}};
}

Json schedule_json(const AppDetails::Schedule& schedule) {
  const ScheduleSpec& spec = schedule.spec;
  return {{"run", spec.run},
          {"cron", or_null(spec.cron)},
          {"every", spec.every ? Json(format_duration(*spec.every)) : Json{}},
          {"zone", spec.zone},
          {"next", time_of(schedule.next)}};
}

Json partition_json(const SourceStatus::Partition& partition) {
  const PartitionStatus& status = partition.status;
  return {{"name", status.label.empty() ? partition.name : status.label},
          {"offset", status.offset},
          {"lag", status.lag},
          {"holds_watermark", partition.holds},
          {"error", unless_empty(status.error)}};
}

Json source_json(const SourceSummary& source) {
  return {{"name", source.name},
          {"kind", source.kind},
          {"run", source.run},
          {"state", name_in(source_state_names, source.state)},
          {"unit", unless_empty(source.status.unit)},
          {"lag", source.status.lag},
          {"set_aside", source.set_aside},
          {"watermark", time_of(source.watermark)},
          {"waits_for", unless_empty(source.waits_for)},
          {"error", unless_empty(source.status.error)},
          {"partition_count", source.status.partition_count},
          {"partitions", list_of(source.status.partitions, partition_json)}};
}

Json sink_json(const SinkStatus& sink) {
  const char* working_state = sink.is_full ? "full" : "active";
  return {{"name", sink.name},
          {"kind", unless_empty(sink.kind)},
          {"bucket", unless_empty(sink.bucket)},
          {"state", sink.error.empty() ? working_state : "failing"},
          {"removed", sink.is_removed},
          {"backlog_objects", sink.backlog_objects},
          {"backlog_bytes", sink.backlog_bytes},
          {"written_objects", sink.written_objects},
          {"written_bytes", sink.written_bytes},
          {"error", unless_empty(sink.error)}};
}

Json bucket_json(const AppDetails::Bucket& bucket) {
  return {{"name", bucket.name}, {"external", bucket.is_external}};
}

Json trigger_json(const TriggerSummary& trigger) {
  return {{"name", trigger.name},
          {"bucket", trigger.bucket},
          {"kind", trigger.kind},
          {"run", trigger.run},
          {"state", name_in(trigger_state_names, trigger.state)},
          {"held", trigger.held},
          {"paused_firings", trigger.paused_firings},
          {"watermark", trigger.watermark ? time_of(trigger.watermark->time) : Json{}},
          {"late_objects", trigger.watermark ? Json(trigger.watermark->late_objects) : Json{}},
          {"waits_for", unless_empty(trigger.waits_for)}};
}

Json request_json(const RequestSummary& request, Duration lag) {
  return {{"id", to_string(request.id)},
          {"app", request.app},
          {"version", request.version},
          {"kind", name_in(kind_names, request.kind)},
          {"entry", request.entry},
          {"parent", request.parent ? Json(to_string(*request.parent)) : Json{}},
          {"state", name_in(state_names, request.state)},
          {"timed_out", request.is_timed_out},
          {"error", unless_empty(request.error)},
          {"durable", request.is_durable},
          {"created_at", server_time_of(request.created_at, lag)},
          {"ended_at", server_time_of(request.ended_at, lag)},
          {"deadline", server_time_of(request.deadline, lag)},
          {"expires_at", server_time_of(request.expires_at, lag)},
          {"retries", request.retries},
          {"retryable", request.is_retryable},
          {"late_objects", request.late_objects},
          {"result_size", or_null(request.result_size)}};
}

Json invocation_json(RequestId request, const RequestActivity::Invocation& invocation,
                     Duration lag) {
  return {{"id", invocation_id(request, invocation.serial, 0)},
          {"function", invocation.function},
          {"state", name_in(invocation_state_names, invocation.state)},
          {"attempts", invocation.attempts},
          {"time", server_time_of(invocation.time, lag)}};
}

Json wait_json(const RequestActivity::Wait& wait, Duration lag) {
  return {{"bucket", wait.bucket},
          {"trigger", unless_empty(wait.trigger)},
          {"text", wait.text},
          {"held", wait.held},
          {"external", wait.is_external},
          {"until", server_time_of(wait.until, lag)}};
}

Json attempt_json(RequestId request, const AttemptRecord& attempt, Duration lag) {
  return {{"function", attempt.function},
          {"invocation", invocation_id(request, attempt.serial, attempt.hop)},
          {"attempt", attempt.attempt},
          {"executor", attempt.executor},
          {"node", unless_empty(attempt.node)},
          {"started_at", server_time_of(attempt.started_at, lag)},
          {"ended_at", server_time_of(attempt.ended_at, lag)},
          {"error", unless_empty(attempt.error)}};
}

Json line_json(const LogLine& line) {
  return {{"number", line.number},
          {"time", time_of(line.time)},
          {"level", to_string(line.level)},
          {"app", unless_empty(line.app)},
          {"request", line.request ? Json(to_string(*line.request)) : Json{}},
          {"function", unless_empty(line.function)},
          {"message", line.message}};
}

/// What a node and a whole cluster both have.
Json figures_json(const Status& node) {
  return {{"store",
           {{"size", node.store_size},
            {"used_bytes", node.used_bytes},
            {"spilled_bytes", node.spilled_bytes},
            {"objects", node.objects}}},
          {"requests", {{"active", node.active_requests}}},
          {"invocations",
           {{"queued", node.invocations_queued},
            {"running", node.invocations_running},
            {"done", node.invocations_done},
            {"failed_attempts", node.failed_attempts}}}};
}

Json counts_json(const ClusterCounts& counts) {
  return {{"guest_requests", counts.guest_requests},
          {"guest_invocations", counts.guest_invocations},
          {"kept_objects", counts.kept_objects},
          {"placed_requests", counts.placed_requests},
          {"forwarded_invocations", counts.forwarded_invocations},
          {"fetched_bytes", counts.fetched_bytes},
          {"overflowed_bytes", counts.overflowed_bytes},
          {"resumptions", counts.resumptions}};
}

Json own_node_json(const NodeReport& report) {
  const auto& [status, facts] = report;
  Json json = figures_json(status.node);
  json["name"] = facts.name;
  json["pid"] = ::getpid();
  json["self"] = true;
  json["roles"] = facts.roles;
  json["draining"] = facts.is_draining;
  json["position"] = Json::parse(to_json_text(facts.position));
  json["error"] = nullptr;
  json["apps"] = list_of(status.apps, [](const AppSummary& app) { return app.name; });
  json["cluster"] = status.cluster ? counts_json(*status.cluster) : Json{};
  return json;
}

}  // namespace

const char* name_of_state(RequestState state) { return name_in(state_names, state); }

HttpResponse typed_response(int status, std::string_view type, std::string body) {
  HttpResponse response{.status = status, .body = std::move(body)};
  response.add_field("Content-Type", type);
  response.add_field("X-Content-Type-Options", "nosniff");
  return response;
}

HttpResponse problem(int status, std::string_view detail) {
  HttpResponse response = problem_with(status, detail, {});
  if (status == 429 || status == 503) response.add_field("Retry-After", "1");
  return response;
}

HttpResponse problem(const Refusal& refusal) {
  const auto status = static_cast<int>(refusal.kind);
  HttpResponse response = refusal.is_lasting ? problem_with(status, refusal.detail, {})
                                             : problem(status, refusal.detail);
  if (refusal.holder != NodeId{}) {
    response.add_field(holder_field, std::to_string(static_cast<std::uint64_t>(refusal.holder)));
  }
  return response;
}

HttpResponse problem_in_doubt(std::string_view detail) {
  HttpResponse response = problem_with(503, detail, {{"in_doubt", true}});
  response.add_field("Retry-After", "1");
  return response;
}

HttpResponse problem(const RequestResult& result) {
  const int status = result.state == RequestState::cancelled ? 409
                     : result.is_timed_out                   ? 504
                                                             : 500;
  return problem_with(
      status, result.error,
      {{"id", to_string(result.id)}, {"state", name_in(state_names, result.state)}});
}

HttpResponse accepted(RequestId request) {
  const std::string id = to_string(request);
  HttpResponse response = typed_response(202, "application/json", R"({"id":")" + id + "\"}\n");
  response.add_field("Sakia-Request-Id", id);
  response.add_field("Location", "/v1/requests/" + id);
  return response;
}

HttpResponse to_response(const AppSummary& app, Duration lag) { return ok(app_json(app, lag)); }

HttpResponse to_response(const std::vector<AppSummary>& apps, Duration lag) {
  return ok({{"apps", list_of(apps, app_json, lag)}});
}

HttpResponse to_response(const AppDetails& app, Duration lag) {
  Json json = app_json(app.summary, lag);
  json["versions"] = list_of(app.versions, version_json, lag);
  json["functions"] = list_of(app.functions, function_json);
  json["buckets"] = list_of(app.buckets, bucket_json);
  json["triggers"] = list_of(app.triggers, trigger_json);
  json["schedules"] = list_of(app.schedules, schedule_json);
  json["sources"] = list_of(app.sources, source_json);
  json["sinks"] = list_of(app.sinks, sink_json);
  json["requests"] = {{"succeeded", app.requests.succeeded},
                      {"failed", app.requests.failed},
                      {"cancelled", app.requests.cancelled}};
  json["executors"] = app.executors;
  return ok(json);
}

HttpResponse to_response(const TriggerSummary& trigger) { return ok(trigger_json(trigger)); }

HttpResponse to_response(const std::vector<TriggerSummary>& triggers) {
  return ok({{"triggers", list_of(triggers, trigger_json)}});
}

HttpResponse to_response(const RequestSummary& request, Duration lag) {
  return ok(request_json(request, lag));
}

HttpResponse to_response(const RequestPage& page, Duration lag) {
  return ok(
      {{"requests", list_of(page.requests, request_json, lag)}, {"next", unless_empty(page.next)}});
}

HttpResponse to_response(const RequestDetails& request, Duration lag) {
  const RequestId id = request.summary.id;
  Json json = request_json(request.summary, lag);
  Json& params = json["params"] = Json::object();
  for (const auto& [name, value] : request.params) params[name] = value;
  json["unfinished"] = request.activity.unfinished;
  json["invocations"] = list_of(request.activity.invocations,
                                [=](auto& one) { return invocation_json(id, one, lag); });
  json["waits"] = list_of(request.activity.waits, wait_json, lag);
  json["attempts"] =
      list_of(request.attempts, [=](auto& one) { return attempt_json(id, one, lag); });
  json["watermarks"] = list_of(request.watermarks, watermark_json);
  json["attempts_omitted"] = request.attempts_omitted;
  json["children"] = list_of(request.children, [](const ChildRecord& child) {
    return Json{{"id", to_string(child.id)}, {"app", child.app}, {"entry", child.entry}};
  });
  json["children_omitted"] = request.child_count - request.children.size();
  return ok(json);
}

HttpResponse to_response(const std::vector<SecretName>& secrets, const SecretKey* key) {
  const auto secret_json = [](const SecretName& secret) {
    return Json{{"app", secret.app}, {"name", secret.name}};
  };
  return ok({{"secrets", list_of(secrets, secret_json)},
             {"key_id", key != nullptr ? Json(key->id()) : Json{}},
             {"key_file", key != nullptr ? Json(key->file().string()) : Json{}}});
}

HttpResponse to_response(const LogPage& page) {
  return ok(
      {{"lines", list_of(page.lines, line_json)}, {"next", page.next}, {"dropped", page.dropped}});
}

HttpResponse to_response(const NodeReport& report) {
  const Duration lag = report.status.clock_lag;
  Json json = figures_json(report.status.node);
  json["version"] = SAKIA_VERSION;
  json["started_at"] = server_time_of(report.status.started_at, lag);
  json["apps"] = list_of(report.status.apps, app_json, lag);
  json["nodes"] = Json::array({own_node_json(report)});
  return ok(json);
}

std::string_view to_string(RequestState state) { return name_in(state_names, state); }

bool parse_pause(std::string_view body) {
  const Json json = Json::parse(body, nullptr, false);
  const auto paused = json.find("paused");
  if (paused == json.end() || !paused->is_boolean() || json.size() != 1) {
    throw UsageError{R"(the body must be the JSON {"paused": true} or {"paused": false})"};
  }
  return paused->get<bool>();
}

RequestState parse_state(std::string_view text) {
  for (std::size_t i = 0; i < state_names.size(); ++i) {
    if (text == state_names.at(i)) return static_cast<RequestState>(i);
  }
  throw UsageError{quote(text) + " is not running, succeeded, failed or cancelled"};
}

}  // namespace sakia::impl
