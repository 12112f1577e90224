// HTTP calls that outlast a server's restart. sdk/python/sakia/_connection.py has the same rules.
#pragma once

#include "sdk/client/endpoint.hpp"
#include "sdk/client/exchange.hpp"
#include "sdk/client/reconnect_policy.hpp"
#include "sdk/client/transfer.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <variant>
#include <vector>

namespace sakia::impl::remote {

/// All that leads to one server. Thread-safe.
class Connection {
 public:
  /// Is told why a call is taking long, on the thread that makes it.
  using WaitListener = void (*)(std::string_view message);

  Connection(const ClientOptions& options, OptionNames names, WaitListener tell)
      : endpoint_{options, names}, patience_{options.patience}, tell_{tell} {}

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] ReconnectPolicy patience() const { return ReconnectPolicy{patience_}; }

  /// Tries until the server answers. Throws `Error` once patience is at an end.
  Response send(const Exchange& exchange);
  /// The same, with `Response::checked`.
  Json ask(const Exchange& exchange) { return send(exchange).checked(); }

  /// One try: gives the response, or the pause before the next try.
  std::variant<Response, Duration> attempt(const Exchange& exchange, ReconnectPolicy& patience);
  /// The same for a try that was made elsewhere.
  std::variant<Response, Duration> judge(std::variant<Response, TransientFailure> tried,
                                         ReconnectPolicy& patience);

 private:
  std::variant<Response, TransientFailure> perform(const Exchange& exchange);

  const Endpoint endpoint_;
  const Duration patience_;
  const WaitListener tell_;
  std::atomic<bool> has_connected_{false};
  std::atomic<bool> has_answered_{false};
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Transfer>> idle_;
};

}  // namespace sakia::impl::remote
