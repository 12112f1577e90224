#include "server/gateway/calls_port.hpp"

#include "actors/partitions/traffic_meter.hpp"
#include "core/text.hpp"
#include "server/api/bodies.hpp"
#include "server/gateway/gateway_call.hpp"
#include "server/gateway/partition_caller.hpp"
#include "server/gateway/remote_child_host.hpp"

#include <algorithm>
#include <limits>
#include <set>

namespace sakia::impl {
namespace {

/// A node that joins anew keeps its log, and so this too.
std::uint64_t run_of_process() {
  static const std::uint64_t run = random_origin() % 1'000'000'000 + 1;
  return run;
}

std::set<std::string> served_apps(const Service& service) {
  std::set<std::string> names;
  for (AppSummary& app : service.apps()) names.insert(std::move(app.name));
  return names;
}

std::string json_strings(const auto& items, auto text_of) {
  std::string list;
  for (const auto& item : items) list.append(list.empty() ? "" : ",") += json_string(text_of(item));
  return "[" + list + "]";
}

HttpResponse page_with(const std::string& members, HttpResponse page) {
  page.body = "{" + members + R"(,"page":)" + page.body + "}";
  return page;
}

}  // namespace

CallsPort::CallsPort(const Api& api, Edge& edge, const Directory& directory, bool has_tls)
    : api_{api},
      edge_{edge},
      incarnation_{std::to_string(directory.self().incarnation)},
      has_tls_{has_tls} {}

HttpLimits CallsPort::limits_for(const HttpLimits& users) {
  HttpLimits limits = users;
  limits.header_size = 2 * users.header_size + limits::kib;
  limits.target_size = 3 * users.target_size + limits::kib;
  limits.connections += HttpClient::most_idle;
  // Behind a gateway's buffers, a slow user's bytes move in rare bursts.
  limits.client_timeout = std::max<Duration>(users.client_timeout, std::chrono::minutes{10});
  limits.idle_timeout = HttpLimits{}.idle_timeout;
  return limits;
}

void CallsPort::check_caller(const HttpRequest& request) const {
  const auto meant = request.field(incarnation_field);
  if (meant == incarnation_ || (!meant && has_tls_)) return;
  if (meant) throw Refused{Refusal::Kind::moved, "the call is meant for another node"};
  throw HttpError{403, "this port is for the cluster's nodes; call the one that --listen names"};
}

std::optional<std::string> CallsPort::visited_app(const HttpRequest& request) {
  const auto visit = request.field(edge_request_field);
  if (!visit) return std::nullopt;
  return percent_decoded(visit->substr(visit->rfind(' ') + 1));
}

void CallsPort::on_request(const HttpRequest& request, const Responder& responder) {
  check_caller(request);
  if (const auto edge_request = request.field(edge_request_field))
    return serve_edge_request(*edge_request, request, responder);
  const FoundRoute found = find_route(request);
  if (found.path == "/node/requests") {
    list_requests({found.query, "app state limit before"}, responder);
  } else if (found.path == child_start_path) {
    serve_child_start(api_.backend().service, found.query, request, responder);
  } else if (found.path == "/node/logs") {
    read_log({found.query, "app request limit run after"}, responder);
  } else if (found.path == terms_path) {
    take_terms(responder);
  } else if (found.path == invitation_path) {
    api_.backend().service.traffic().mark_busy(Query{found.query, "app"}.text("app").value_or(""));
    responder.send({.status = 204});
  } else {
    check_holder(found);
    api_.serve(found, request, responder);
  }
}

void CallsPort::take_terms(const Responder& responder) const {
  const auto take = [&service = api_.backend().service, responder](std::string_view terms) {
    service.take_terms(terms, reply_to<std::string>(responder, [](std::string report) {
                         return HttpResponse{.body = std::move(report)};
                       }));
  };
  responder.read_body(read_whole_body(PartitionCaller::largest_body, take));
}

void CallsPort::check_holder(const FoundRoute& found) const {
  if (found.route == nullptr || !found.route->path.starts_with("/v1/requests/{id}")) return;
  const Service& service = api_.backend().service;
  // A further shard gets only what it can answer.
  if (service.shard_index() > 0) return;
  if (service.holds(request_named(percent_decoded(found.names[0])))) return;
  throw Refused{Refusal::Kind::moved, "the request is with its app's home"};
}

void CallsPort::serve_edge_request(std::string_view edge_request, const HttpRequest& request,
                                   const Responder& responder) const {
  const bool has_tls = take_until(edge_request, ' ') == "https";
  const std::string_view address = take_until(edge_request, ' ');
  try {
    edge_.serve({request, {address, has_tls}}, *visited_app(request), responder);
  } catch (const std::exception& error) {
    responder.send(Edge::explain(error));
  }
}

void CallsPort::list_requests(const Query& query, const Responder& responder) const {
  Service& service = api_.backend().service;
  service.list(
      request_filter_in(query), [&service, &reporter = api_.backend().reporter, responder,
                                 before = served_apps(service)](Answer<RequestPage> answer) {
        if (const auto* refusal = std::get_if<Refusal>(&answer)) {
          return responder.send(problem(*refusal));
        }
        std::set<std::string> apps = served_apps(service);
        std::erase_if(apps, [&](const std::string& app) { return !before.contains(app); });
        reporter.answer(responder, [apps = std::move(apps), page = std::get<0>(std::move(answer)),
                                    lag = service.clock_lag()] {
          return page_with(R"("apps":)" + json_strings(apps, std::identity{}) + R"(,"cursors":)" +
                               json_strings(page.requests, cursor_of),
                           to_response(page, lag));
        });
      });
}

void CallsPort::read_log(const Query& query, const Responder& responder) const {
  constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  LogQuery asked = log_query_in(query);
  asked.after = query.number("after", 0, most);
  if (asked.after && query.number("run", 0, most) != run_of_process()) asked.after = 0;
  Reporter& reporter = api_.backend().reporter;
  reporter.answer(responder, [&log = reporter.log(), asked = std::move(asked)] {
    return page_with(R"("run":)" + std::to_string(run_of_process()), to_response(log.read(asked)));
  });
}

}  // namespace sakia::impl
