#include "core/text.hpp"
#include "server/api/bodies.hpp"
#include "server/api/detour.hpp"
#include "server/api/routes.hpp"

#include <algorithm>

namespace sakia::impl {

RequestId request_named(std::string_view name) {
  if (const auto id = parse_request_id(name)) return *id;
  throw HttpError{404, "there is no request " + quote(name)};
}

RequestFilter request_filter_in(const Query& query) {
  RequestFilter filter{.app = query.text("app"),
                       .state = query.parsed("state", parse_state),
                       .before = query.text("before").value_or("")};
  filter.limit = query.number("limit", 1, most_listed).value_or(filter.limit);
  return filter;
}

}  // namespace sakia::impl

namespace sakia::impl::routes {
namespace {

/// A longer wait is asked for in parts, so that one whose client has gone ends soon.
constexpr Duration wait_part = std::chrono::seconds{5};

RequestId request_in(const Routed& call) { return request_named(call.names[0]); }

std::string idempotency_key(const HttpRequest& request) {
  const auto key = request.field("Idempotency-Key");
  if (key && key->empty()) throw UsageError{"the header Idempotency-Key is empty"};
  return std::string{key.value_or("")};
}

Detour detour_for(const HttpRequest& request) {
  if (!request.body_size || *request.body_size > detour_body_size) return Detour::nowhere;
  return request.field(detour_field) ? Detour::to_home : Detour::anywhere;
}

/// Cancels the request if its caller goes away, or has gone.
std::function<void(RequestId)> tie_to(const Responder& responder, Service& service) {
  return [&service, responder](RequestId id) {
    if (!responder.is_awaited()) return service.abandon(id);
    responder.on_abandon([&service, id] { service.abandon(id); });
  };
}

/// A call, or a put that is a request of its own.
void start(const Routed& call, CallOptions options) {
  Service& service = call.backend.service;
  BodyFormat format{call.request, call.query};
  options.idempotency_key = idempotency_key(call.request);
  options.params = call.query.params();
  options.timeout = call.query.timeout();
  options.detour = detour_for(call.request);
  const auto respond = [is_async = options.is_async,
                        form = accepted_format(call.request)](RequestResult result) {
    return is_async ? accepted(result.id) : result_response(std::move(result), form);
  };

  Answer<AdmittedInput> admitted =
      service.admit(call.names[0], std::move(options), call.request.body_size);
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) {
    return call.responder.send(problem(*refusal));
  }
  call.responder.read_body(read_objects(
      std::move(format), std::get<AdmittedInput>(std::move(admitted)),
      [&service, responder = call.responder, respond](AdmittedInput inputs) {
        const auto id = service.call(std::move(inputs), reply_to<RequestResult>(responder, respond),
                                     tie_to(responder, service));
        if (id) responder.on_abandon([&service, id] { service.cancel(*id, [](auto) {}); });
      }));
}

bool is_running(const RequestResult& result) { return result.state == RequestState::running; }
bool is_running(const RequestDetails& request) {
  return request.summary.state == RequestState::running;
}

/// Asks the service until the request has ended, the time is over or the client has gone.
template <class T>
struct Wait {
  void begin() const {
    const Duration left = std::max(until - uptime(), Duration{});
    (service.*ask)(request, std::min(left, wait_part), [*this, left](Answer<T> answer) {
      const T* value = std::get_if<T>(&answer);
      if (!responder.is_awaited()) return;
      if (value != nullptr && is_running(*value) && left > wait_part &&
          service.unhealthy_reason().empty()) {
        return begin();
      }
      reply(std::move(answer));
    });
  }

  Service& service;
  void (Service::*ask)(RequestId, Duration, Reply<T>);
  RequestId request;
  Duration until;  ///< By `uptime`.
  Responder responder;
  Reply<T> reply;
};

template <class T>
void await(const Routed& call, void (Service::*ask)(RequestId, Duration, Reply<T>),
           Reply<T> reply) {
  const Duration until = uptime() + call.query.duration("wait");
  Wait<T>{call.backend.service, ask, request_in(call), until, call.responder, std::move(reply)}
      .begin();
}

}  // namespace

void call_app(const Routed& call) {
  start(call,
        {.entry = call.query.text("entry").value_or(""), .is_async = call.query.flag("async")});
}

void put_into_app(const Routed& call) {
  start(call, {.bucket = call.names[1], .is_async = true, .delay = call.query.duration("delay")});
}

void put_into_request(const Routed& call) {
  Service& service = call.backend.service;
  service.admit_put(
      request_in(call), call.names[1], idempotency_key(call.request), call.request.body_size,
      [&service, responder = call.responder,
       format = BodyFormat{call.request, call.query}](Answer<AdmittedInput> admitted) {
        if (const auto* refusal = std::get_if<Refusal>(&admitted)) {
          return responder.send(problem(*refusal));
        }
        const auto put = [&service, responder](AdmittedInput objects) {
          service.put(std::move(objects), no_content_reply(responder));
        };
        try {
          responder.read_body(
              read_objects(format, std::get<AdmittedInput>(std::move(admitted)), put));
        } catch (const std::exception& error) {
          responder.send(problem(error));
        }
      });
}

void list_requests(const Routed& call) {
  call.backend.service.list(request_filter_in(call.query), call.json_reply<RequestPage>());
}

void describe_request(const Routed& call) {
  await(call, &Service::describe, call.json_reply<RequestDetails>());
}

void get_result(const Routed& call) {
  const auto respond = [&service = call.backend.service, responder = call.responder,
                        format = accepted_format(call.request)](Answer<RequestResult> answer) {
    auto* result = std::get_if<RequestResult>(&answer);
    if (result == nullptr) return responder.send(problem(std::get<Refusal>(answer)));
    if (!is_running(*result)) return responder.send(result_response(std::move(*result), format));
    service.describe(result->id, {}, reply_to<RequestDetails>(responder, [&service](auto request) {
                       HttpResponse response = to_response(request.summary, service.clock_lag());
                       response.status = 202;
                       return response;
                     }));
  };
  await<RequestResult>(call, &Service::result, respond);
}

void cancel(const Routed& call) {
  call.backend.service.cancel(request_in(call), call.json_reply<RequestSummary>());
}

void retry(const Routed& call) {
  const RequestId id = request_in(call);
  call.backend.service.retry(id, call.query.timeout(),
                             reply_to<Done>(call.responder, [id](Done) { return accepted(id); }));
}

}  // namespace sakia::impl::routes
