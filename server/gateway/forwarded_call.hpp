#pragma once

#include "net/http/proxy_call.hpp"
#include "server/gateway/destination.hpp"
#include "server/gateway/gateway_call.hpp"
#include "server/gateway/retry_backoff.hpp"

namespace sakia::impl {

/// A call on its way to its app's home, or first to a follower. It is held while the app changes
/// hands.
class ForwardedCall final : public ProxyCall, public GatewayCall {
 public:
  ForwardedCall(NodeCaller& nodes, Destination destination, ProxiedRequest request,
                Responder responder);

  void tick(Duration now, const ClusterView* changed) override;
  [[nodiscard]] bool is_finished() const override { return is_over(); }
  [[nodiscard]] bool is_worth_waiting_for() const override;
  void give_up() override;

 private:
  void on_ready() override;
  void on_setback(const CallFailure& failure) override;
  void on_turned_down(int status) override;
  [[nodiscard]] bool passes(const ResponseHead& head) override;

  /// The node that is asked before the home in this try, if there is one.
  std::optional<Member> take_first_stop();
  void await_app_of_request(bool is_in_touch);
  /// For a try that has done nothing, or that may be repeated.
  void hold(const std::string& trouble);
  void fail(HttpResponse response);

  NodeCaller& nodes_;
  Destination destination_;
  Member coordinator_;      ///< Of the last try.
  bool is_at_home_ = true;  ///< The same.
  RetryBackoff hold_;
  const Duration begun_at_ = uptime();
  Duration tried_at_{};
  std::optional<Duration> next_try_;
};

}  // namespace sakia::impl
