// Joins a `Node` to the other nodes of its cluster: its `Peers`, on the control port, the data port
// and PostgreSQL.
#pragma once

#include "actors/node.hpp"
#include "actors/remote/mesh/mesh_types.hpp"
#include "actors/remote/mesh/settings.hpp"
#include "net/etcd/view.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"

#include <memory>
#include <vector>

namespace sakia::impl {

class MeshPeers;

/// Thread-safe. Make and destroy it on another thread than the node's, and while the node lives.
class Mesh {
 public:
  /// Listens on both ports, and calls `Node::connect`. It needs PostgreSQL only once objects
  /// overflow. Throws `Error`.
  Mesh(Node& node, const ClusterSettings& settings, PeerId self, PeerSecurity security,
       CodeLoader load);
  /// Calls `Node::disconnect`.
  ~Mesh();

  /// For "control" and "data" in `Member::addresses`: with the ports that it got, and
  /// `ClusterSettings::advertise`.
  [[nodiscard]] Address control_address() const;
  [[nodiscard]] Address data_address() const;

  /// Does not block. Coordinators and workers have sessions with each other. A node that is no
  /// longer in the view loses its session, and fetches from it fail. The last call counts.
  void see(const ClusterView& view);

 private:
  std::unique_ptr<MeshPeers> peers_;
};

}  // namespace sakia::impl
