// What each route does. api.cpp has their table.
#pragma once

#include "actors/service/service.hpp"
#include "net/http/http_server.hpp"
#include "server/api/json.hpp"
#include "server/api/query.hpp"
#include "server/api/reporter.hpp"
#include "server/api/static_files.hpp"

#include <array>
#include <string>

namespace sakia::impl {

class BackupSender;

/// What the routes work with. The first two outlive every reply of the service.
struct Backend {
  Service& service;
  Reporter& reporter;
  StaticFiles files;
  /// Calls back on the service's loop, with the sum of all shards.
  std::function<void(std::function<void(HttpStatistics)>)> http_statistics;
  std::function<NodeFacts()> node_facts = lone_node_facts;
  BackupSender* backups = nullptr;  ///< It must be set.
};

/// A request that has found its route, and has the token if that needs it.
struct Routed {
  const Backend& backend;
  const HttpRequest& request;
  const Responder& responder;
  std::array<std::string, 2> names;  ///< The segments that the route's path leaves open.
  Query query;

  /// Answers with the value's JSON, which is written on the reporter's thread.
  template <class T>
  [[nodiscard]] Reply<T> json_reply() const {
    return [&service = backend.service, &reporter = backend.reporter,
            responder = responder](Answer<T> answer) {
      if (const auto* refusal = std::get_if<Refusal>(&answer)) {
        return responder.send(problem(*refusal));
      }
      reporter.answer(responder,
                      [value = std::get<T>(std::move(answer)), lag = service.clock_lag()] {
                        if constexpr (requires { to_response(value); }) {
                          return to_response(value);
                        } else {
                          return to_response(value, lag);
                        }
                      });
    };
  }
};

/// Answers with what `respond` makes of the value.
template <class T, class Respond>
Reply<T> reply_to(const Responder& responder, Respond respond) {
  return [responder, respond](Answer<T> answer) {
    auto* value = std::get_if<T>(&answer);
    responder.send(value ? respond(std::move(*value)) : problem(std::get<Refusal>(answer)));
  };
}

inline Reply<Done> no_content_reply(const Responder& responder) {
  return reply_to<Done>(responder, [](Done) { return HttpResponse{.status = 204}; });
}

/// The response for an exception.
HttpResponse problem(const std::exception& error);

/// Each answers, now or later, or throws.
namespace routes {

void list_apps(const Routed& call);
void deploy(const Routed& call);
void promote(const Routed& call);
void roll_back(const Routed& call);
void describe_app(const Routed& call);
void pause_app(const Routed& call);
void delete_app(const Routed& call);
void drain_app(const Routed& call);
void list_triggers(const Routed& call);
void pause_trigger(const Routed& call);
void delete_trigger(const Routed& call);

void list_rows(const Routed& call);
void get_value(const Routed& call);
void import_rows(const Routed& call);

void list_secrets(const Routed& call);
void set_secret(const Routed& call);
void delete_secret(const Routed& call);

void call_app(const Routed& call);
void put_into_app(const Routed& call);
void put_into_request(const Routed& call);
void list_requests(const Routed& call);
void describe_request(const Routed& call);
void get_result(const Routed& call);
void follow_events(const Routed& call);
void cancel(const Routed& call);
void retry(const Routed& call);

void health(const Routed& call);
void status(const Routed& call);
void backup(const Routed& call);
void metrics(const Routed& call);
void logs(const Routed& call);
void openapi(const Routed& call);
void dashboard(const Routed& call);

}  // namespace routes

// What these two routes are asked. They throw `UsageError`.
RequestFilter request_filter_in(const Query& query);
/// Without `after`.
LogQuery log_query_in(const Query& query);

/// The ID in a path. Throws `HttpError`.
RequestId request_named(std::string_view name);

/// Of requests or log lines in one answer.
inline constexpr std::uint64_t most_listed = 1000;

}  // namespace sakia::impl
