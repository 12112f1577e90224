#include "core/text.hpp"
#include "server/api/metrics.hpp"
#include "server/api/routes.hpp"

#include <limits>

namespace sakia::impl::routes {

void health(const Routed& call) {
  const std::string ailment = call.backend.service.ailment();
  call.responder.send(ailment.empty() ? typed_response(200, "text/plain", "ok\n")
                                      : problem(503, ailment));
}

void status(const Routed& call) { call.json_reply<ServerStatus>()(call.backend.service.status()); }

void metrics(const Routed& call) {
  const Backend& backend = call.backend;
  Readings readings{backend.service.status(), backend.service.metrics(), backend.http_statistics(),
                    backend.reporter.log().unwritten()};
  backend.reporter.answer(call.responder, [readings = std::move(readings)] {
    return typed_response(200, "text/plain; version=0.0.4; charset=utf-8",
                          format_metrics(readings));
  });
}

void logs(const Routed& call) {
  const auto parse_id = [](std::string_view text) {
    if (const auto id = parse_request_id(text)) return *id;
    throw UsageError{quote(text) + " is not a request's ID"};
  };
  LogQuery query{.app = call.query.text("app"),
                 .request = call.query.parsed("request", parse_id),
                 .after = call.query.number("after", 0, std::numeric_limits<std::int64_t>::max())};
  query.limit = call.query.number("limit", 1, most_listed).value_or(query.limit);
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
