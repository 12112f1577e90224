#pragma once

#include "actors/apps/ownership.hpp"
#include "actors/remote/mesh/directory.hpp"
#include "server/cluster/app_stores.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

namespace sakia::impl {

/// What one incarnation of a node knows of its cluster, for its gateway and its service.
/// Thread-safe.
class NodeDirectory final : public Directory, public Ownership {
 public:
  /// `wake` is called when the node's claims may have to change. It must not block.
  NodeDirectory(Member self, AppStores& stores, std::function<void()> wake);

  void set_self(Member self);
  void set_restored_requests(RestoredRequests requests);
  /// `lease_end` is a value of `uptime`.
  void see(std::shared_ptr<const ClusterView> view, Duration lease_end);
  void set_unhealthy_reason(std::string unhealthy_reason);

  /// Whether `on_change` has been called, or a name is newly wanted, since the last call.
  bool take_change() { return has_changed_.exchange(false); }
  /// The names that deploys wait for.
  [[nodiscard]] std::set<std::string> wanted();
  /// Tells a deploy that waits for that name why it has not been claimed.
  void disappoint(const std::string& app, std::string reason);
  /// It counts for a few seconds, so each try to take the app must set it again. Empty ends it.
  void set_stop_reason(const std::string& app, std::string reason);

  /// Blocks until the view passes the test, for a change that this node has made.
  /// Throws `Error` after a few seconds, or once `is_stopping`.
  std::shared_ptr<const ClusterView> await_view(
      const std::atomic<bool>& is_stopping,
      const std::function<bool(const ClusterView&)>& test) const;

  [[nodiscard]] std::shared_ptr<const ClusterView> view() const override;
  [[nodiscard]] bool is_in_touch() const override;
  [[nodiscard]] Member self() const override;
  [[nodiscard]] std::vector<std::string> apps() const override;
  [[nodiscard]] std::optional<std::string> app_of(RequestId request) const override;
  [[nodiscard]] std::optional<std::string> app_at(const std::string& host, std::string_view method,
                                                  const PathSegments& path) const override;
  [[nodiscard]] std::optional<Member> coordinator_of(const std::string& app) const override;

  [[nodiscard]] std::string unhealthy_reason() const override;
  [[nodiscard]] std::string name_of(NodeId node) const override;
  [[nodiscard]] bool is_deployed(const std::string& app) const override;
  [[nodiscard]] std::string salted_name_of(const std::string& app) const override;
  [[nodiscard]] std::string conflict(const std::string& app,
                                     const RouteClaims& claims) const override;
  [[nodiscard]] bool shows(const std::string& app, const RouteClaims& claims) const override;
  [[nodiscard]] bool would_own(const std::string& app) const override;
  [[nodiscard]] std::string stop_reason(const std::string& app) const override;
  void want(const std::string& app) override;
  void on_change() override {
    has_changed_ = true;
    wake_();
  }
  std::unique_ptr<DurableStore> open_reader(const std::string& app) override;
  void close_partition(const std::string& app, PartitionId partition) override {
    stores_.close_partition(app, partition);
  }

 private:
  struct Wish {
    Duration until{};
    std::string trouble;
  };

  struct Stop {
    Duration until{};
    std::string reason;
  };

  AppStores& stores_;
  const std::function<void()> wake_;
  std::atomic<bool> has_changed_{false};

  mutable std::mutex mutex_;
  Member self_;
  std::shared_ptr<const ClusterView> view_ = std::make_shared<ClusterView>();
  Duration lease_end_ = Duration::min();
  std::string unhealthy_reason_ = "the node has not joined its cluster yet";
  std::unordered_map<AppTag, std::string> tags_;
  RestoredRequests restored_;
  std::unordered_map<NodeId, std::string> names_;  ///< Also of some that have left.
  ClaimTable claims_;
  std::map<std::string, Wish> wishes_;
  std::map<std::string, Stop> stops_;
};

}  // namespace sakia::impl
