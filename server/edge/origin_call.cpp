#include "server/edge/origin_call.hpp"

#include "server/edge/heads.hpp"

namespace sakia::impl {

OriginCall::OriginCall(Origins& origins, Terms terms, ProxiedRequest request, Responder responder,
                       Handlers handlers)
    : ProxyCall{origins.client(), std::move(request), std::move(responder)},
      origins_{origins},
      terms_{std::move(terms)},
      handlers_{std::move(handlers)} {
  if (terms_.most_gathered) gather_response(*terms_.most_gathered);
}

void OriginCall::on_ready() {
  origins_.find(terms_.origin, [this, weak = weak_from_this()](const auto& place) {
    const auto self = weak.lock();
    if (!self) return;
    if (place->addresses.empty()) return fail(502, place->trouble);
    place_ = place;
    place_->retries.count_first_try();
    try_preferred();
  });
}

void OriginCall::try_preferred() {
  address_ = place_->preferred;
  Upstream upstream = origins_.upstream_of(terms_.origin, *place_);
  // A try that cannot be repeated must not meet an origin that is just closing an idle connection.
  // Origins wait for a second or more before they do. A repeat is not put at that risk again.
  constexpr Duration safe_idle_time = std::chrono::milliseconds{250};
  if (!terms_.is_repeatable || !will_keep_body()) upstream.most_idle_time = safe_idle_time;
  if (tries_ > 0) upstream.most_idle_time = {};
  try_at(upstream);
}

void OriginCall::on_setback(const CallFailure& failure) {
  constexpr int most_tries = 3;
  const bool has_not_arrived = failure.sent == CallFailure::Sent::nothing;
  // Another call may have met the same, and have moved on already.
  if (has_not_arrived && place_->preferred == address_) ++place_->preferred;
  // What fails at once is mostly a kept connection that the origin has just closed.
  const bool may_pass = has_not_arrived || (terms_.is_repeatable && !failure.is_lasting);
  if (may_pass && is_body_at_hand() && ++tries_ < most_tries &&
      place_->retries.take(Time{uptime()})) {
    return try_preferred();
  }
  fail(failure.is_late ? 504 : 502, failure.text);
}

void OriginCall::on_turned_down(int status) { fail(502, "it answered " + std::to_string(status)); }

void OriginCall::on_response(const ResponseHead& head, HttpResponse response) {
  const auto self = shared_from_this();
  if (tries_ > 0) place_->retries.refund();
  if (head.status / 100 == 3 || head.status == 201) {
    ResponseHead moved = head;
    relocate(moved, terms_.origin, terms_.site);
    response.fields = proxied_response(moved).fields;
  }
  handlers_.on_response(std::move(response));
}

void OriginCall::fail(int status, const std::string& cause) {
  const auto self = shared_from_this();
  handlers_.on_failure(status, "the origin " + terms_.origin.server() + " failed: " + cause);
}

}  // namespace sakia::impl
