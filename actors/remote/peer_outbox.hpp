#pragma once

#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/node_options.hpp"
#include "actors/remote/circuit_breaker.hpp"
#include "actors/remote/messages.hpp"
#include "actors/remote/node_load.hpp"
#include "actors/remote/peers.hpp"
#include "actors/remote/placer.hpp"
#include "core/clock.hpp"

#include <boost/container/flat_set.hpp>

#include <functional>
#include <map>
#include <vector>

namespace sakia::impl {

struct ClusterRouterOptions {
  ClusterOptions cluster;
  std::size_t executors = 0;  ///< For each version. 0 unless it is a worker.
  std::uint64_t seed = 0;     ///< Random: the node's IDs count up from there.
  std::function<Time()> now;
  /// Asks for a call of `ClusterRouter::advance`, but not from within this one.
  std::function<void()> wake;
  std::function<void(const Span&)> on_span;   ///< Of attempts on other nodes.
  std::function<void(CoordinatorCall)> post;  ///< As the checkpoint coordinator's.
  CollectionBudget collection_budget;
};

/// What the parts of a router share: the sessions, and what waits to be sent in them.
class PeerOutbox {
 public:
  struct Session {
    bool is_worker = false;
    std::uint64_t last_received = 0;  ///< An `Envelope::number`.
    std::int64_t load = 0;            ///< That node's `NodeLoad`, as last heard.
  };

  explicit PeerOutbox(ClusterRouterOptions given)
      : options{std::move(given)}, last_number_{options.seed} {}

  [[nodiscard]] Time now() const { return options.now(); }
  /// A number for an ID that no other node has.
  std::uint64_t draw() { return ++last_number_; }
  /// The start of a range of such numbers, for a caller that counts by itself.
  std::uint64_t draw_range() { return last_number_ + (++range_count_ << 40U); }
  [[nodiscard]] bool is_up(NodeId peer) const { return sessions.contains(peer); }
  [[nodiscard]] bool has_tree() const {
    return options.cluster.placer && options.cluster.placer->has_tree();
  }

  void wake() {
    if (!std::exchange(is_woken_, true)) options.wake();
  }
  /// The message leaves at the end of the turn. It is dropped if there is no session.
  void send(NodeId to, PeerMessage message);
  /// Runs `job` in the next turn.
  void defer(std::function<void()> job);

  void begin_turn();
  void end_turn();
  void end_session(NodeId peer);

  const ClusterRouterOptions options;
  Peers* peers = nullptr;        ///< Null while it is not connected.
  Recorder* recorder = nullptr;  ///< This node's.
  std::map<NodeId, Session> sessions;
  bool takes_work = options.executors > 0;
  std::map<NodeId, CircuitBreaker> breakers;  ///< For nodes that have failed lately.
  ClusterCounts counts;
  NodeLoad load{options.executors};
  /// The versions that the next turn visits, beside those whose timers are due. Whatever changes a
  /// version from outside the router's calls must add it. Some may have gone.
  boost::container::flat_set<AppId> active_versions;

 private:
  std::uint64_t last_number_;
  std::uint64_t range_count_ = 0;
  std::uint64_t sent_count_ = 0;
  bool is_woken_ = false;
  std::map<NodeId, std::vector<PeerMessage>> unsent_;
  std::vector<std::function<void()>> jobs_;
};

}  // namespace sakia::impl
