#pragma once

#include "actors/remote/peers.hpp"
#include "core/clock.hpp"

#include <cstdint>
#include <map>
#include <vector>

namespace sakia::impl {

/// How many executors all versions together keep busy on this node, and which nodes must hear of a
/// change. One message tells a node of it for all its apps, so idle versions report nothing.
class NodeLoad {
 public:
  explicit NodeLoad(std::size_t executors) : executors_{static_cast<std::int64_t>(executors)} {}

  [[nodiscard]] std::int64_t total() const { return total_; }
  void add(std::int64_t change);
  /// Whether it has been at least the node's executors for so long, and for more than a moment.
  [[nodiscard]] bool has_been_full_for(Duration time, Time now) const;

  /// That node coordinates a version which is loaded here.
  void subscribe(NodeId node) { told_.try_emplace(node); }
  void unsubscribe(NodeId node) { told_.erase(node); }
  /// Gives `total`, for a message to that node.
  std::int64_t tell(NodeId node);

  /// Ends a turn. Returns the nodes that must be told now.
  std::vector<NodeId> advance(Time now);
  [[nodiscard]] Time next_timer() const { return report_at_; }

 private:
  std::int64_t executors_;
  std::int64_t total_ = 0;
  bool has_changed_ = false;
  Time full_since_ = never;
  std::map<NodeId, std::int64_t> told_;
  Time report_at_ = never;
};

}  // namespace sakia::impl
