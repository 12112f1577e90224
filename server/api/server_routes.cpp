#include "core/text.hpp"
#include "server/api/metrics.hpp"
#include "server/api/routes.hpp"

#include <limits>

namespace sakia::impl {

LogQuery log_query_in(const Query& query) {
  const auto parse_id = [](std::string_view text) {
    if (const auto id = parse_request_id(text)) return *id;
    throw UsageError{quote(text) + " is not a request's ID"};
  };
  LogQuery asked{.app = query.text("app"), .request = query.parsed("request", parse_id)};
  asked.limit = query.number("limit", 1, most_listed).value_or(asked.limit);
  return asked;
}

}  // namespace sakia::impl

namespace sakia::impl::routes {

void health(const Routed& call) {
  const std::string unhealthy_reason = call.backend.service.unhealthy_reason();
  call.responder.send(unhealthy_reason.empty() ? typed_response(200, "text/plain", "ok\n")
                                               : problem(503, unhealthy_reason));
}

void status(const Routed& call) {
  Service& service = call.backend.service;
  service.refresh(
      [&service, reply = call.json_reply<NodeReport>(), facts = call.backend.node_facts()] {
        reply(NodeReport{service.status(), facts});
      });
}

void metrics(const Routed& call) {
  const Backend& backend = call.backend;
  const auto answer = [&service = backend.service, &reporter = backend.reporter,
                       responder = call.responder,
                       gateway = backend.node_facts().gateway](const HttpStatistics& http) {
    Readings readings{service.status(), service.metrics(), http, reporter.log().unwritten(),
                      gateway};
    reporter.answer(responder, [readings = std::move(readings)] {
      return typed_response(200, "text/plain; version=0.0.4; charset=utf-8",
                            format_metrics(readings));
    });
  };
  backend.http_statistics([&service = backend.service, answer](HttpStatistics http) {
    service.refresh(std::bind_front(answer, std::move(http)));
  });
}

void logs(const Routed& call) {
  LogQuery query = log_query_in(call.query);
  query.after = call.query.number("after", 0, std::numeric_limits<std::int64_t>::max());
  call.backend.reporter.answer_from_log(call.responder, std::move(query),
                                        call.query.duration("wait"));
}

void openapi(const Routed& call) {
  call.responder.send(call.backend.files.response("openapi.json"));
}

void dashboard(const Routed& call) {
  const std::string& name = call.names[0];
  call.responder.send(
      call.backend.files.response("dashboard/" + (name.empty() ? "index.html" : name)));
}

}  // namespace sakia::impl::routes
