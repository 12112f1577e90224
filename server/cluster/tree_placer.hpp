#pragma once

#include "actors/remote/mesh/settings.hpp"
#include "actors/remote/placer.hpp"
#include "net/async/thread_pool.hpp"
#include "net/etcd/view.hpp"
#include "placement/live/planner.hpp"
#include "server/cluster/node_tree.hpp"

#include <atomic>
#include <filesystem>
#include <mutex>

namespace sakia::impl {

/// Lays out the apps that this node coordinates, by its policy and on a thread of its own.
/// Thread-safe.
class TreePlacer final : public Placer {
 public:
  explicit TreePlacer(const ClusterSettings& settings)
      : policy_{settings.placement}, epoch_{settings.epoch} {}

  /// For the solver's file. Call it before the first `see`.
  void use_folder(std::filesystem::path folder) { folder_ = std::move(folder); }
  void see(const ClusterView& view);

  [[nodiscard]] bool has_tree() const override { return has_tree_; }
  [[nodiscard]] Duration epoch() const override { return epoch_; }
  [[nodiscard]] Duration distance(NodeId from, NodeId to) const override;
  std::future<Layout> place(Observation seen) override;

 private:
  struct Map {
    std::map<NodeId, std::string> names;
    NodeTree tree{{}};
  };
  struct App {
    placement::LivePlanner planner;
    std::map<std::string, double> used_mb{};  ///< By node.
    Duration planned_at{};
  };

  [[nodiscard]] std::shared_ptr<const Map> map() const;
  Layout lay_out(const Observation& seen);

  const placement::Policy policy_;
  const Duration epoch_;
  std::filesystem::path folder_;
  std::atomic<bool> has_tree_{false};

  mutable std::mutex mutex_;
  std::map<std::string, TreePosition> positions_;  ///< Also of the parents that have left.
  std::shared_ptr<const Map> map_ = std::make_shared<Map>();

  std::map<std::string, App> apps_;  ///< The thread's.
  ThreadPool thread_{1};
};

}  // namespace sakia::impl
