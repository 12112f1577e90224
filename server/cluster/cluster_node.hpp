#pragma once

#include "actors/remote/mesh/directory.hpp"
#include "actors/remote/mesh/settings.hpp"
#include "actors/service/service.hpp"
#include "net/peer/security.hpp"

#include <functional>
#include <memory>

namespace sakia::impl {

/// One incarnation of a cluster's node, but for its HTTP: its service, its mesh, and its place in
/// etcd. After a lost lease it serves no app, and a new one must take its place. One thread uses
/// it, which is not the node's.
class ClusterNode {
 public:
  /// Joins on a thread of its own, as soon as etcd and PostgreSQL answer. `calls` is where this
  /// node's `calls` port listens. `on_end` is called on that thread if the lease is lost or it
  /// cannot join; it must not block. Throws as `Service` and `Mesh` do.
  ClusterNode(const ClusterSettings& settings, ServiceOptions options, const PeerSecurity& security,
              const Address& calls, std::function<void()> on_end);
  ~ClusterNode();

  [[nodiscard]] Service& service();
  [[nodiscard]] const Directory& directory() const;

  /// Whether `on_end` has been called. Throws what has kept it from joining.
  [[nodiscard]] bool has_ended() const;
  /// Once it has ended: the cluster's, which the next incarnation must be given.
  [[nodiscard]] Clock clock() const;

  /// Hands its apps over, finishes the work of other nodes, and leaves. What has not ended by
  /// `deadline`, which is a value of `uptime`, is cut off.
  void drain(Duration deadline);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
