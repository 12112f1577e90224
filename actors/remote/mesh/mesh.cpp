#include "actors/remote/mesh/mesh.hpp"

#include "actors/remote/mesh/mesh_peers.hpp"

namespace sakia::impl {

Mesh::Mesh(Node& node, const ClusterSettings& settings, PeerId self, PeerSecurity security,
           CodeLoader load)
    : peers_{std::make_unique<MeshPeers>(
          node.loop(),
          PeersUser{[&node](Peers& peers) -> PeerListener& { return node.connect(peers); },
                    [&node] { node.disconnect(); }},
          settings, std::move(self), std::move(security), std::move(load))} {}

Mesh::~Mesh() = default;

Address Mesh::control_address() const { return peers_->control_address(); }

Address Mesh::data_address() const { return peers_->data_address(); }

void Mesh::see(const ClusterView& view) { peers_->see(view); }

}  // namespace sakia::impl
