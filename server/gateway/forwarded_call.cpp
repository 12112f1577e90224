#include "server/gateway/forwarded_call.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "server/api/detour.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// How long this node may take to hear of an app that was just deployed through another.
constexpr Duration news_time = std::chrono::milliseconds{500};

}  // namespace

ForwardedCall::ForwardedCall(NodeCaller& nodes, Destination destination, ProxiedRequest request,
                             Responder responder)
    : ProxyCall{nodes.client, std::move(request), std::move(responder)},
      nodes_{nodes},
      destination_{std::move(destination)} {
  ++nodes_.counts->passed;
}

void ForwardedCall::tick(Duration now, const ClusterView* changed) {
  if (changed != nullptr && is_trying() && find_member(*changed, coordinator_) == nullptr) {
    break_off("it has left the cluster");
  }
  if (next_try_ && (changed != nullptr || now >= *next_try_) && !has_answered()) on_ready();
}

bool ForwardedCall::is_worth_waiting_for() const {
  if (destination_.is_event_stream) return false;
  return !is_over() && (has_answered() || destination_.repeat != Repeat::is_harmless);
}

void ForwardedCall::give_up() {
  if (has_answered()) {
    if (destination_.is_event_stream) break_off("this node is stopping");
    return;
  }
  break_off("this node is stopping");
  answer(destination_.explain(problem(503, "the server is stopping")));
}

void ForwardedCall::on_ready() {
  next_try_.reset();
  tried_at_ = uptime();
  if (!destination_.app) {
    const bool is_in_touch = nodes_.directory.is_in_touch();  // First, since it may join meanwhile.
    destination_.app = nodes_.directory.app_of(*destination_.request);
    if (!destination_.app) return await_app_of_request(is_in_touch);
  }
  auto coordinator = take_first_stop();
  is_at_home_ = !coordinator;
  if (is_at_home_) coordinator = nodes_.directory.coordinator_of(*destination_.app);
  if (!coordinator) return hold("the cluster has no coordinator that takes apps");
  coordinator_ = std::move(*coordinator);
  try {
    std::string fields = NodeCaller::fields_for(coordinator_);
    if (!destination_.edge_request.empty()) {
      fields.append(edge_request_field).append(": ").append(destination_.edge_request) += "\r\n";
    }
    if (destination_.has_made_detour) fields.append(detour_field) += ": 1\r\n";
    try_at(nodes_.upstream_of(coordinator_), fields);
  } catch (const Error& error) {
    on_setback({CallFailure::Sent::nothing, error.what()});
  }
}

std::optional<Member> ForwardedCall::take_first_stop() {
  const auto view = nodes_.directory.view();
  const Member* node = nullptr;
  if (const NodeId shortcut = std::exchange(destination_.shortcut, {}); shortcut != NodeId{}) {
    node = find_member(*view, shortcut);
    if (node != nullptr && node->is_draining) node = nullptr;
  } else if (!std::exchange(destination_.skips_holder, false) && destination_.request) {
    node = find_holder(*view, *destination_.app, *destination_.request);
  }
  return node != nullptr ? std::optional{*node} : std::nullopt;
}

void ForwardedCall::await_app_of_request(bool is_in_touch) {
  if (tried_at_ - begun_at_ < news_time) {
    next_try_ = tried_at_;
  } else if (!is_in_touch) {
    fail(problem(503, "this node cannot look for the request " + to_string(*destination_.request) +
                          ": it has not joined its cluster yet, or has lost touch with etcd"));
  } else {
    answer(problem(404, "there is no request " + to_string(*destination_.request) +
                            "; its app is not deployed"));
  }
}

bool ForwardedCall::passes(const ResponseHead& head) {
  if (head.status == static_cast<int>(Refusal::Kind::moved)) {
    for (const auto& [name, value] : head.fields) {
      if (equal_ignoring_case(name, holder_field)) destination_.take_detour(value);
    }
    return false;
  }
  if (head.status != 503 || destination_.repeat != Repeat::is_harmless) return true;
  const auto view = nodes_.directory.view();
  const Member* coordinator = find_member(*view, coordinator_);
  return !is_body_at_hand() || (coordinator != nullptr && !coordinator->is_draining);
}

void ForwardedCall::on_turned_down(int status) {
  if ((!is_at_home_ || destination_.shortcut != NodeId{}) && is_body_at_hand()) {
    destination_.skips_holder = true;
    return on_ready();
  }
  hold("the node " + quote(coordinator_.name) +
       (status == 503 ? " is stopping" : " does not serve it now"));
}

void ForwardedCall::on_setback(const CallFailure& failure) {
  const std::string trouble =
      "the call to the node " + quote(coordinator_.name) + " failed: " + failure.text;
  if (!is_in_doubt(destination_.repeat, failure.sent)) return hold(trouble);
  const bool takes_key = destination_.repeat == Repeat::starts_another;
  fail(problem_in_doubt(trouble + "; it may have taken effect" +
                        (takes_key ? " (a call with an Idempotency-Key is tried again)" : "")));
}

void ForwardedCall::hold(const std::string& trouble) {
  const auto refuse = [&](const std::string& remark) {
    fail(problem(
        503, "the app " + quote(*destination_.app) + " cannot be reached: " + trouble + remark));
  };
  if (!is_body_at_hand()) return refuse("; send the call again, since its body was not kept");
  if (!hold_.has_begun()) ++nodes_.counts->held;
  next_try_ = hold_.next_try(tried_at_, uptime());
  if (!next_try_) refuse(" (tried for " + format_duration(RetryBackoff::limit) + ")");
}

void ForwardedCall::fail(HttpResponse response) {
  ++nodes_.counts->failed;
  answer(destination_.explain(std::move(response)));
}

}  // namespace sakia::impl
