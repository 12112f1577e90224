// Implements `Mesh`, for any user in place of a `Node`.
#pragma once

#include "actors/remote/mesh/fetches.hpp"
#include "actors/remote/mesh/mesh_types.hpp"
#include "actors/remote/mesh/peer_actor.hpp"
#include "actors/remote/mesh/settings.hpp"
#include "buckets/transfer/data_server.hpp"

#include <map>
#include <unordered_map>

namespace sakia::impl {

/// Attaches and detaches whoever uses the peers. Each is called once, on the loop.
struct PeersUser {
  std::function<PeerListener&(Peers&)> connect;
  std::function<void()> disconnect;
};

/// Its public calls follow the rules of `Mesh`. The user's handlers stay on the loop's thread, and
/// other threads refer to them by number.
class MeshPeers final : Peers, PeerHandler {
 public:
  MeshPeers(Loop& loop, PeersUser user, const ClusterSettings& settings, PeerId self,
            PeerSecurity security, CodeLoader load);
  ~MeshPeers();

  [[nodiscard]] Address control_address() const { return advertised(link_->address()); }
  [[nodiscard]] Address data_address() const { return advertised(server_.address()); }
  void see(const ClusterView& view);

 private:
  using Loaded = std::variant<LoadedCode, std::string>;

  void send(NodeId to, std::vector<PeerMessage> messages) override;
  void end_session(NodeId peer, const std::string& reason) override;
  void offer(OfferId id, const std::shared_ptr<const Block>& block) override;
  void overflow(OfferId id, Payload bytes, std::function<void(std::string)> done) override;
  void withdraw(OfferId id) override;
  void fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
             std::shared_ptr<AppStore> into, Fetches::Done done) override;
  void load(CodeName name, std::function<void(Loaded)> done) override;

  void on_up(const PeerId& peer, PeerActor remote) override;
  void on_message(const PeerId& peer, PeerMessage message) override;
  void on_down(const PeerId& peer, const std::string& reason) override;

  [[nodiscard]] Address advertised(const Address& address) const;
  void follow(const ClusterView& view);
  void close();

  Loop& loop_;
  const PeersUser user_;
  const PeerId self_;
  const std::string advertise_;
  const bool wants_sessions_;
  const CodeLoader load_;
  const std::shared_ptr<Inbox> inbox_;
  DataServer server_;
  DataFetcher fetcher_;
  Overflow overflow_;

  // Only for the loop's thread.
  AddressBook book_;
  std::optional<Link> link_;
  std::optional<Fetches> fetches_;
  PeerListener* listener_ = nullptr;
  std::unordered_map<NodeId, PeerActor> remote_actors_;
  std::unordered_map<OfferId, std::uint64_t> overflowed_;  ///< With the number of the last call.
  std::unordered_map<std::uint64_t, std::function<void(std::string)>> overflowing_;
  std::unordered_map<std::uint64_t, std::function<void(Loaded)>> loading_;
  std::uint64_t last_number_ = 0;
};

}  // namespace sakia::impl
