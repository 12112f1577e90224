#pragma once

#include "actors/remote/messages.hpp"
#include "actors/remote/peers.hpp"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

namespace sakia::impl {

/// What the network tells the router.
struct PeerEvent {
  struct Connected {
    std::shared_ptr<Peers> peers;
  };
  struct Disconnected {};
  struct Up {
    NodeId peer{};
    bool is_worker = false;
  };
  struct Received {
    NodeId peer{};
    PeerMessage message;
  };
  struct Down {
    NodeId peer{};
    std::string reason;
    std::shared_ptr<void> unhandled;  ///< Held until the router has heard of it.
  };
  /// A call of `Peers` has finished. This runs its handler.
  using Finished = std::function<void()>;

  std::variant<Connected, Disconnected, Up, Received, Down, Finished> what;
};

/// Stands between the router and the network, so that neither points into the other. All that the
/// network says reaches the router through the coordinator's mailbox. For the node's thread.
class PeerPort final : public Peers, public PeerListener {
 public:
  PeerPort(Peers& network, std::function<void(PeerEvent)> post)
      : network_{&network}, post_{std::move(post)} {}
  virtual ~PeerPort() = default;

  /// The network is about to go. Later calls are dropped.
  void close();

  void send(NodeId to, std::vector<PeerMessage> messages) override;
  void end_session(NodeId peer, const std::string& reason) override;
  void offer(OfferId id, const std::shared_ptr<const Block>& block) override;
  void overflow(OfferId id, Payload bytes, std::function<void(std::string)> done) override;
  void withdraw(OfferId id) override;
  void fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
             std::shared_ptr<AppStore> into,
             std::function<void(std::variant<Payload, FetchFailure>)> done) override;
  void load(CodeName name,
            std::function<void(std::variant<LoadedCode, std::string>)> done) override;

  void on_up(NodeId peer, bool is_worker) override { post_({PeerEvent::Up{peer, is_worker}}); }
  void on_message(NodeId peer, PeerMessage message) override {
    post_({PeerEvent::Received{peer, std::move(message)}});
  }
  void on_down(NodeId peer, const std::string& reason) override;

 private:
  template <class Result>
  std::function<void(Result)> by_mailbox(std::function<void(Result)> done);

  Peers* network_;
  std::function<void(PeerEvent)> post_;
  /// Ended sessions that the router still takes for open. What it sends for one of them must not go
  /// out in the next.
  std::map<NodeId, std::weak_ptr<void>> ended_;
};

}  // namespace sakia::impl
