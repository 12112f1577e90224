// A server's addresses. sdk/python/sakia/_endpoint_list.py has the same rules.
#pragma once

#include "sdk/client/endpoint.hpp"
#include "sdk/client/exchange.hpp"

#include <atomic>
#include <deque>
#include <optional>

namespace sakia::impl::remote {

/// The gateways of one cluster, or a single server, and what is known of each. Thread-safe.
class EndpointList {
 public:
  /// Fills what `options` lack from the environment. Throws `UsageError`.
  EndpointList(const ClientOptions& options, OptionNames names);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] const Endpoint& at(std::size_t index) const { return entries_.at(index).endpoint; }

  /// The one that calls go to first.
  [[nodiscard]] std::size_t current() const { return current_; }
  void stay_at(std::size_t index) { current_ = index; }
  void move_on_from(std::size_t index) {
    current_.compare_exchange_strong(index, (index + 1) % size());
  }

  /// Asks for `/healthz`, with no token. Any answer will do.
  std::optional<TransientFailure> probe(std::size_t index);
  /// Whether a try that has seen no byte since then is worth waiting for. It may `probe`.
  bool is_alive(std::size_t index, Duration quiet_since);

 private:
  struct Entry {
    Entry(const std::string& address, const ClientOptions& options, OptionNames names)
        : endpoint{address, options, names} {}

    Endpoint endpoint;
    // The ends of the last probes, by `uptime`.
    std::atomic<Duration> answered_at{};
    std::atomic<Duration> failed_at{};
  };

  std::deque<Entry> entries_;
  std::atomic<std::size_t> current_{0};
};

}  // namespace sakia::impl::remote
