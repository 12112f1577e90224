#include "server/edge/edge_request.hpp"

#include <sakia/detail/fields.hpp>
#include "core/log.hpp"
#include "core/text.hpp"
#include "server/edge/responses.hpp"

namespace sakia::impl {
namespace {

/// A body of up to this size is kept for another try at the origin.
constexpr std::size_t kept_body_size = 64 * limits::kib;
constexpr long most_replays = 128;  ///< Of one app at once.

template <class T>
T value_of(Answer<T> answer) {
  if (const auto* refusal = std::get_if<Refusal>(&answer)) {
    throw Refused{refusal->kind, refusal->detail};
  }
  return std::get<T>(std::move(answer));
}

}  // namespace

class EdgeRequest::Reader final : public BodyReader {
 public:
  Reader(std::weak_ptr<EdgeRequest> edge_request, AdmittedInput admitted_input)
      : edge_request_{std::move(edge_request)}, admitted_input_{std::move(admitted_input)} {}

  void feed(std::string_view bytes) override {
    const auto edge_request = edge_request_.lock();
    if (!edge_request) return;
    if ((size_ += bytes.size()) > edge_request->edge_.settings.body_size)
      return edge_request->fail(413, {});
    edge_request->guarded([&] { admitted_input_.append(bytes); });
  }

  void finish() override {
    const auto edge_request = edge_request_.lock();
    if (!edge_request) return;
    edge_request->guarded([&] {
      admitted_input_.end();
      if (edge_request->binding_.routes->origin() || edge_request->check_.old_route) {
        edge_request->body_ = admitted_input_.last();
      }
      edge_request->call(std::move(admitted_input_));
    });
  }

 private:
  std::weak_ptr<EdgeRequest> edge_request_;
  AdmittedInput admitted_input_;
  std::uint64_t size_ = 0;
};

EdgeRequest::EdgeRequest(EdgeContext& edge, std::string app, RouteBinding binding,
                         const RouteMap::Route* route, Responder responder,
                         std::function<void(const EdgeRequest&)> on_end)
    : edge_{edge},
      on_end_{std::move(on_end)},
      app_{std::move(app)},
      binding_{std::move(binding)},
      route_{route},
      responder_{std::move(responder)} {}

template <class Action>
void EdgeRequest::guarded(Action step) {
  try {
    step();
  } catch (const Refused& refused) {
    const int status = public_status(refused.refusal());
    // A gateway would make it again elsewhere.
    if (status == 421 && has_run_ && !is_repeatable_) return fail(503, {});
    fail(status, status == 502 || status == 500 ? refused.what() : "");
  } catch (const std::exception& error) {
    fail(502, std::string{"a route's function has answered wrongly: "} + error.what());
  }
}

void EdgeRequest::begin(const Arrival& arrival, RolloutCheck check) {
  const HttpRequest& request = arrival.request;
  const Forwarding forwarding{request, arrival.visitor, edge_.settings.trusted_proxies};
  site_ = arrival.site(forwarding);
  head_ = arrival.packed(forwarding);
  check_ = std::move(check);
  if (check_.old_route) old_params_ = check_.old_route->parameters_in(arrival.path.segments);
  is_head_request_ = request.method == "HEAD";
  is_repeatable_ = is_idempotent(request.method);
  if (route_ == nullptr) {
    return guarded([&] {
      ProxiedRequest passed = origin_request(head_, site_, *binding_.routes->origin(), false);
      passed.body_size = request.body_size;
      passed.asks_first = passed.expects_continue = request.expects_continue;
      passed.most_kept = kept_body_size;
      ask_origin(std::move(passed));
    });
  }
  is_repeatable_ = route_->spec.idempotent.value_or(is_repeatable_);
  params_ = route_->parameters_in(arrival.path.segments);
  if (request.body_size > edge_.settings.body_size) return fail(413, {});
  watch_visitor();
  guarded([&] {
    AdmittedInput inputs = admit(route_->spec.run, request.body_size);
    inputs.begin({}, request.body_size);
    if (request.body_size != 0) {
      return responder_.read_body(std::make_unique<Reader>(weak_from_this(), std::move(inputs)));
    }
    inputs.end();
    call(std::move(inputs));
  });
}

void EdgeRequest::watch_visitor() {
  responder_.on_abandon([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    if (self->is_running_) self->edge_.service.cancel(*self->last_, [](auto) {});
    // What its function has committed to start is started all the same.
    if (!self->is_running_ && !self->verdict_) self->end();
  });
}

AdmittedInput EdgeRequest::admit(const std::string& entry, std::optional<std::uint64_t> size) {
  return value_of(
      edge_.service.admit(app_,
                          {.entry = entry,
                           .params = params_,
                           .timeout = edge_.settings.timeout,
                           .version = binding_.version,
                           .repeats = is_repeatable_ ? Repeats::sparingly : Repeats::not_at_all,
                           .is_later_step = has_run_,
                           .attribution = attribution()},
                          size));
}

void EdgeRequest::add_heads(AdmittedInput& inputs) const {
  inputs.add({.key = std::string{http::detail::request_key}}, head_);
  if (held_) inputs.add({.key = std::string{http::detail::response_key}}, pack_response(*held_));
}

void EdgeRequest::call(AdmittedInput inputs) {
  add_heads(inputs);
  last_ = edge_.service.call(std::move(inputs), reply_to(&EdgeRequest::on_result));
  is_running_ = last_.has_value();
  has_run_ |= is_running_;
}

void EdgeRequest::on_result(Answer<RequestResult> answer) {
  is_running_ = false;
  guarded([&] {
    RequestResult result = value_of(std::move(answer));
    if (result.state == RequestState::cancelled) return fail(503, {});
    if (result.state != RequestState::succeeded) {
      replay();
      return fail(result.is_timed_out ? 504 : 500, {});
    }
    verdict_.emplace(std::move(result.replies));
    if (!origin_ && verdict_->response && verdict_->response->status >= 500) replay();
    started_ = 0;
    go_on();
  });
}

FailureAttribution EdgeRequest::attribution() const {
  if (!held_ || !check_.old_route) return check_.attribution;
  const RouteSpec& old = check_.old_route->spec;
  const bool has_twin = old.on_response && old.response_body == route_->spec.response_body;
  return has_twin ? check_.attribution : FailureAttribution{FailureAttribution::Kind::unmatched};
}

void EdgeRequest::replay() {
  if (attribution().kind != FailureAttribution::Kind::replayable) return;
  std::shared_ptr<const void>& permit = edge_.replays_by_app[app_];
  if (!permit) permit = std::make_shared<bool>();
  auto version = check_.old_version.lock();
  if (!version || permit.use_count() > most_replays) return;
  const auto function_in = [this](const RouteSpec& one) {
    return held_ ? one.on_response.value() : one.run;
  };
  std::string_view body = body_ ? body_->payload().bytes() : "";
  if (held_) body = held_->body;
  try {
    AdmittedInput inputs = value_of(edge_.service.admit(
        app_,
        {.entry = function_in(check_.old_route->spec),
         .params = old_params_,
         .timeout = edge_.settings.timeout,
         .version = std::move(version),
         .repeats = Repeats::not_at_all,
         .attribution = {FailureAttribution::Kind::replay, function_in(route_->spec)}},
        body.size()));
    inputs.add({}, body);
    add_heads(inputs);
    edge_.service.call(std::move(inputs), [permit](auto) {});
  } catch (const Refused&) {
    // It then proves nothing, and the visitor's answer does not depend on it.
  }
}

void EdgeRequest::go_on() {
  if (started_ < verdict_->starts.size()) {
    Verdict::Start& start = verdict_->starts[started_++];
    FailureAttribution attribution = check_.attribution;
    if (attribution.kind == FailureAttribution::Kind::replayable)
      attribution.kind = FailureAttribution::Kind::suspicion;
    if (attribution.kind == FailureAttribution::Kind::unmatched)
      attribution.kind = FailureAttribution::Kind::none;
    AdmittedInput input = value_of(edge_.service.admit(app_,
                                                       {.entry = start.entry,
                                                        .is_async = true,
                                                        .idempotency_key = start.idempotency_key,
                                                        .params = std::move(start.params),
                                                        .version = binding_.version,
                                                        .is_later_step = true,
                                                        .attribution = std::move(attribution)},
                                                       start.input.size()));
    input.add({}, start.input);
    edge_.service.call(std::move(input), reply_to(&EdgeRequest::on_started));
    return;
  }
  Verdict verdict = *std::exchange(verdict_, {});
  if (!responder_.is_awaited()) return end();
  if (verdict.next) return pass_on(std::move(verdict));
  send(visitor_response(std::move(verdict), std::exchange(held_, {}), is_head_request_));
}

void EdgeRequest::on_started(Answer<RequestResult> answer) {
  guarded([&] {
    value_of(std::move(answer));
    go_on();
  });
}

void EdgeRequest::pass_on(Verdict verdict) {
  if (origin_) throw Error{"on_response cannot pass a request on"};
  const auto& origin = binding_.routes->origin();
  if (!origin) return send(plain_error(404));
  ProxiedRequest request = origin_request(verdict.next->empty() ? head_ : *verdict.next, site_,
                                          *origin, route_->spec.response_body);
  if (route_->spec.response_body && request.method == "HEAD") request.method = "GET";
  if (!verdict.replaces_body) verdict.body.assign(body_ ? 1 : 0, body_);
  body_.reset();
  for (const ObjectPtr& part : verdict.body) {
    if (request.body.size() + part->payload().size() > edge_.settings.body_size) {
      throw Error{"the body that it passes on is larger than the server's edge.body_size"};
    }
    request.body += part->payload().bytes();
  }
  request.body_size = request.body.size();
  request.is_whole = true;
  ask_origin(std::move(request));
}

void EdgeRequest::ask_origin(ProxiedRequest request) {
  const bool has_no_body = request.method == "HEAD";
  OriginCall::Terms terms{*binding_.routes->origin(), site_,
                          is_repeatable_ && is_idempotent(request.method)};
  if (route_ != nullptr && route_->spec.idempotent) terms.is_repeatable = is_repeatable_;
  if (route_ != nullptr && route_->spec.response_body) {
    terms.most_gathered = edge_.settings.body_size;
  }
  // Their headers would get past on_response.
  terms.passes_interims = route_ == nullptr || !route_->spec.on_response;
  // A long response must not keep an old version loaded.
  if (route_ == nullptr || !route_->spec.on_response) binding_.let_go();
  has_run_ = true;
  const auto on_response = [weak = weak_from_this(), has_no_body](HttpResponse response) {
    const auto self = weak.lock();
    if (!self) return;
    // Its length is that of a body which does not come.
    if ((has_no_body && !self->is_head_request_) || response.status == 204 ||
        response.status == 304) {
      response.source.reset();
    }
    self->guarded([&] { self->on_origin_response(std::move(response)); });
  };
  const auto on_failure = [weak = weak_from_this()](int status, const std::string& cause) {
    if (const auto self = weak.lock()) self->fail(status, cause);
  };
  const auto on_over = [tell = reply_to(&EdgeRequest::on_origin_over)] { tell({}); };
  origin_ =
      std::make_shared<OriginCall>(edge_.origins, std::move(terms), std::move(request), responder_,
                                   OriginCall::Handlers{on_response, on_failure, on_over});
  origin_->begin();
}

void EdgeRequest::on_origin_response(HttpResponse response) {
  if (route_ == nullptr || !route_->spec.on_response) return send(std::move(response));
  watch_visitor();
  if (!route_->spec.response_body) return show_response(std::move(response));
  if (is_partial(response)) {
    return fail(502, "the origin sent a part of a body, and the route needs all of it");
  }
  if (is_encoded(response)) return decode(std::move(response));
  make_whole(response, edge_.settings.body_size);
  show_response(std::move(response));
}

void EdgeRequest::decode(HttpResponse response) {
  decoding_ = std::make_shared<HttpResponse>(std::move(response));
  edge_.decoders.post([weak = std::weak_ptr{decoding_}, most = edge_.settings.body_size,
                       reply = reply_to(&EdgeRequest::on_decoded)] {
    try {
      if (const auto awaited = weak.lock()) make_whole(*awaited, most);
      reply(RequestResult{});
    } catch (const std::exception& error) {
      reply(Refusal{Refusal::Kind::invalid,
                    std::string{"the origin's response cannot be read: "} + error.what()});
    }
  });
}

void EdgeRequest::on_decoded(Answer<RequestResult> answer) {
  guarded([&] {
    value_of(std::move(answer));
    show_response(std::move(*std::exchange(decoding_, {})));
  });
}

void EdgeRequest::show_response(HttpResponse response) {
  held_ = std::move(response);
  AdmittedInput inputs = admit(*route_->spec.on_response, held_->body.size());
  inputs.add({}, held_->body);
  call(std::move(inputs));
}

void EdgeRequest::send(HttpResponse response) {
  is_answered_ = true;
  held_.reset();
  binding_.let_go();
  responder_.send(std::move(response));
  end_if_over();
}

void EdgeRequest::fail(int status, const std::string& cause) {
  if (!cause.empty()) log(LogLevel::warn, cause, {app_, last_});
  HttpResponse response = plain_error(status);
  if (last_) response.add_field("Sakia-Request-Id", to_string(*last_));
  verdict_.reset();
  send(std::move(response));
}

Reply<RequestResult> EdgeRequest::reply_to(Step step) {
  return [inbox = edge_.inbox, weak = weak_from_this(), step](Answer<RequestResult> answer) {
    inbox->post([weak, step, answer = std::move(answer)]() mutable {
      const auto self = weak.lock();
      if (self && self->on_end_) ((*self).*step)(std::move(answer));
    });
  };
}

void EdgeRequest::end() {
  if (on_end_) std::exchange(on_end_, nullptr)(*this);
}

void EdgeRequest::end_if_over() {
  if (is_running_ || verdict_ || (origin_ && origin_->is_trying())) return;
  if (is_answered_ || !responder_.is_awaited()) end();
}

}  // namespace sakia::impl
