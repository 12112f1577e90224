#pragma once

#include "core/retry_budget.hpp"
#include "core/route_pattern.hpp"
#include "net/async/thread_pool.hpp"
#include "net/http/http_client.hpp"
#include "net/inbox.hpp"
#include "server/edge/settings.hpp"

#include <map>
#include <memory>

namespace sakia::impl {

/// How to reach apps' origins. Only the edge's thread may use it.
class Origins {
 public:
  /// What is known of one server.
  struct Place {
    std::vector<std::string> addresses;  ///< Empty if they cannot be had.
    std::string trouble;                 ///< Then, why.
    std::size_t preferred = 0;           ///< It moves on from one that fails.
    RetryBudget retries;
  };
  using Found = std::function<void(const std::shared_ptr<Place>&)>;

  Origins(const EdgeSettings& settings, HttpClient& client, std::shared_ptr<Inbox> inbox);

  /// Calls `found` now if the addresses are known, even if they are due to be looked up again.
  void find(const OriginUrl& origin, Found found);
  [[nodiscard]] Upstream upstream_of(const OriginUrl& origin, const Place& place);
  [[nodiscard]] HttpClient& client() const { return client_; }

 private:
  struct Entry {
    std::shared_ptr<Place> place = std::make_shared<Place>();
    Duration fresh_until{};  ///< An uptime.
    bool is_looking = false;
    std::vector<Found> waiting;
  };

  void look_up(const OriginUrl& origin);

  const EdgeSettings& settings_;
  HttpClient& client_;
  const std::shared_ptr<Inbox> inbox_;
  std::optional<TlsContext> trust_;  ///< The system's takes long to load, so it waits for a use.
  std::map<std::string, Entry> entries_;
  ThreadPool lookers_{2};
};

}  // namespace sakia::impl
