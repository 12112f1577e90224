#include "actors/remote/mesh/mesh_peers.hpp"

#include "net/run_on.hpp"

namespace sakia::impl {

MeshPeers::MeshPeers(Loop& loop, PeersUser user, const ClusterSettings& settings, PeerId self,
                     PeerSecurity security, CodeLoader load)
    : loop_{loop},
      user_{std::move(user)},
      self_{std::move(self)},
      advertise_{settings.advertise},
      wants_sessions_{settings.is_coordinator || settings.is_worker},
      load_{std::move(load)},
      inbox_{std::make_shared<Inbox>(loop)},
      server_{{self_, security}, settings.data},
      fetcher_{{self_, security}},
      overflow_{{.postgres = settings.postgres,
                 .cluster = settings.name,
                 .self = NodeId{self_.incarnation},
                 .sweeps = wants_sessions_ && !settings.postgres.connection.empty()}} {
  run_on(loop_, [&] {
    try {
      link_.emplace(loop_, LinkOptions{self_, settings.control, security, cluster_protocol},
                    static_cast<LinkHandler&>(*this));
      fetches_.emplace(loop_, *inbox_, book_, fetcher_, overflow_);
      listener_ = &user_.connect(*this);
    } catch (...) {
      close();
      throw;
    }
  });
}

MeshPeers::~MeshPeers() {
  run_on(loop_, [this] {
    user_.disconnect();
    close();
  });
}

void MeshPeers::close() {
  inbox_->close();
  // Whatever a handler owns may still make a call as it goes.
  std::exchange(overflowing_, {});
  std::exchange(loading_, {});
  fetches_.reset();
  remote_actors_.clear();
  link_.reset();
}

Address MeshPeers::advertised(const Address& address) const {
  return {advertise_.empty() ? address.host : advertise_, address.port};
}

void MeshPeers::see(const ClusterView& view) {
  inbox_->post([this, members = ClusterView{.members = view.members}] { follow(members); });
}

void MeshPeers::follow(const ClusterView& view) {
  const std::vector<NodeId> left = book_.see(view);
  std::vector<Peer> wanted;
  for (const auto& [node, entry] : book_.entries()) {
    const bool is_wanted = wants_sessions_ && entry.id.name != self_.name && entry.flaw.empty();
    if (is_wanted) wanted.push_back({entry.id, entry.control});
  }
  link_->want(wanted);
  for (const NodeId node : left) fetches_->on_left(node);
}

void MeshPeers::send(NodeId to, std::vector<PeerMessage> messages) {
  const auto found = remote_actors_.find(to);
  if (found != remote_actors_.end()) send_messages(found->second, std::move(messages));
}

void MeshPeers::end_session(NodeId peer, const std::string& reason) {
  const auto* known = book_.find(peer);
  if (known != nullptr && link_) link_->end_session(known->id, reason);
}

void MeshPeers::offer(OfferId id, const std::shared_ptr<const Block>& block) {
  server_.offer(id, block);
}

void MeshPeers::overflow(OfferId id, Payload bytes, std::function<void(std::string)> done) {
  const std::uint64_t number = ++last_number_;
  overflowing_.emplace(number, std::move(done));
  overflowed_[id] = number;
  overflow_.put(id, std::move(bytes), [this, id, number](std::string error) {
    inbox_->post([this, id, number, error = std::move(error)] {
      const auto latest = overflowed_.find(id);
      if (!error.empty() && latest != overflowed_.end() && latest->second == number) {
        overflowed_.erase(latest);
      }
      overflowing_.extract(number).mapped()(error);
    });
  });
}

void MeshPeers::withdraw(OfferId id) {
  server_.withdraw(id);
  if (overflowed_.erase(id) > 0) overflow_.erase(id);
}

void MeshPeers::fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
                      std::shared_ptr<AppStore> into, Fetches::Done done) {
  if (fetches_) fetches_->add(source, offset, size, std::move(into), std::move(done));
}

void MeshPeers::load(CodeName name, std::function<void(Loaded)> done) {
  const std::uint64_t number = ++last_number_;
  loading_.emplace(number, std::move(done));
  load_(std::move(name), [this, inbox = inbox_, number](Loaded loaded) {
    inbox->post([this, number, loaded = std::move(loaded)]() mutable {
      loading_.extract(number).mapped()(std::move(loaded));
    });
  });
}

void MeshPeers::on_up(const PeerId& peer, PeerActor remote) {
  const NodeId node{peer.incarnation};
  remote_actors_[node] = std::move(remote);
  listener_->on_up(node, book_.find(node)->is_worker);
}

void MeshPeers::on_message(const PeerId& peer, PeerMessage message) {
  listener_->on_message(NodeId{peer.incarnation}, std::move(message));
}

void MeshPeers::on_down(const PeerId& peer, const std::string& reason) {
  const NodeId node{peer.incarnation};
  remote_actors_.erase(node);
  listener_->on_down(node, book_.has_left(node) ? "it has left the cluster" : reason);
}

}  // namespace sakia::impl
