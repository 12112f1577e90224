#pragma once

#include "buckets/journal/server_clock.hpp"
#include "net/async/thread_pool.hpp"
#include "net/etcd/membership.hpp"

#include <atomic>

namespace sakia::impl {

/// Keeps a cluster's nodes on one time, whenever they start. One live node stores a `ClockAnchor`
/// under `PREFIX/clock` in etcd, and each node reads that before it first joins.
class ClusterClock {
 public:
  ClusterClock(const MembershipSettings& settings, std::string node, Clock own);
  ~ClusterClock();

  /// The cluster's clock, if this node's differs from it. Throws as `etcd::Client` does.
  [[nodiscard]] std::optional<Clock> correction();
  /// Once the node has joined: from now on it stores the anchor, if no other live node does.
  void start();

 private:
  void look();
  void store_if_due();

  const std::string root_;
  const std::string node_;
  const ServerClock own_;
  etcd::Client client_;
  std::atomic<bool> is_stopping_{false};
  ThreadPool thread_{1};
};

}  // namespace sakia::impl
