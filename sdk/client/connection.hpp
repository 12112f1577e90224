// HTTP calls that outlast a server's restart. sdk/python/sakia/_connection.py has the same rules.
#pragma once

#include "sdk/client/endpoint_list.hpp"
#include "sdk/client/exchange.hpp"
#include "sdk/client/reconnect_policy.hpp"
#include "sdk/client/transfer.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace sakia::impl::remote {

/// All that leads to one server, at any of its addresses. Thread-safe.
class Connection {
 public:
  /// Is told why a call is taking long, on the thread that makes it.
  using WaitListener = void (*)(std::string_view message);

  Connection(const ClientOptions& options, OptionNames names, WaitListener tell)
      : Connection{std::make_shared<EndpointList>(options, names), options.patience, tell} {}

  /// The address that answered last, or that is tried next.
  [[nodiscard]] const Endpoint& endpoint() const { return endpoints_->at(endpoints_->current()); }
  [[nodiscard]] ReconnectPolicy patience() const { return {patience_, endpoints_->size()}; }
  /// Another connection, which tries each address only once.
  [[nodiscard]] Connection impatient() const { return {endpoints_, Duration::zero(), tell_}; }

  /// Tries until the server answers. Throws `Error` once patience is at an end.
  Response send(const Exchange& exchange);
  /// The same, with `Response::checked`.
  Json ask(const Exchange& exchange) { return send(exchange).checked(); }

  /// One try: gives the response, or the pause before the next try.
  std::variant<Response, Duration> attempt(const Exchange& exchange, ReconnectPolicy& patience);

  // The same in steps, for a try that is made elsewhere.
  [[nodiscard]] std::size_t pick(const ReconnectPolicy& patience) const {
    return patience.pick(endpoints_->current());
  }
  void prepare(Transfer& transfer, std::size_t address, const Exchange& exchange) const;
  std::variant<Response, Duration> judge(std::size_t address,
                                         std::variant<Response, TransientFailure> tried,
                                         ReconnectPolicy& patience);

 private:
  Connection(std::shared_ptr<EndpointList> endpoints, Duration patience, WaitListener tell)
      : endpoints_{std::move(endpoints)}, patience_{patience}, tell_{tell} {}

  std::variant<Response, TransientFailure> perform(std::size_t address, const Exchange& exchange);

  const std::shared_ptr<EndpointList> endpoints_;
  const Duration patience_;
  const WaitListener tell_;
  std::atomic<bool> has_connected_{false};
  std::atomic<bool> has_answered_{false};
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Transfer>> idle_;
};

}  // namespace sakia::impl::remote
