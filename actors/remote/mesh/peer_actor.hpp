// The remote actors of a cluster. Each side of a session has one `PeerActor`, which receives the
// other node's messages and monitors the other node's `PeerActor`.
#pragma once

#include "actors/remote/messages.hpp"
#include "net/link/link.hpp"

#include <caf/typed_actor.hpp>

namespace sakia::impl {

/// Messages of one type that follow each other in a turn. Each CAF message costs about 4 µs of
/// CPU between two nodes, twice as much as a typical body.
template <class Body>
struct MessageBatch {
  std::vector<std::pair<Body, Envelope>> messages;
  /// The `FreeSlots` after them. Those end nearly every turn, so a hop would otherwise take two CAF
  /// messages.
  std::vector<std::pair<message::FreeSlots, Envelope>> free_slots;
  auto fields() { return std::tie(messages, free_slots); }
};

template <class... Body>
using ReceivesMessages =
    caf::typed_actor<caf::reacts_to<MessageBatch<Body>>...,
                     caf::reacts_to<caf::connect_atom, caf::strong_actor_ptr>>;  // From the `Link`.

/// actors/remote/messages.hpp says what each message means.
using PeerActor = ReceivesMessages<
    // From the coordinator to an owner shard.
    message::Open, message::Close, message::Restart, message::Tell, message::Fetched,
    message::Shortlist, message::Routes, message::Accepted, message::SpansTaken,
    // From an owner shard to the coordinator.
    message::Start, message::Returned, message::Demand, message::Ready, message::CannotLoad,
    message::News, message::Answer, message::Want, message::Spans,
    // From an owner shard to a worker.
    message::Run, message::Rerun, message::MayStart, message::Stop, message::Found, message::Forget,
    // From a worker to an owner shard.
    message::WantsStart, message::Started, message::Continued, message::Committed, message::GaveUp,
    message::Declined, message::Ask, message::FreeSlots,
    // Between the replicas of collections.
    Note>;

/// Call it on the loop's thread. The messages are dropped if the actor's session has ended.
void send_messages(const PeerActor& to, std::vector<PeerMessage> messages);

/// Gives a `Link` a `PeerActor` for each session, and hears what those receive. For each node's
/// name, ups and downs alternate, and messages come only between them.
class PeerHandler : public LinkHandler {
 public:
  /// `remote` is the other node's actor. Let go of it before the `Link` is destroyed.
  virtual void on_up(const PeerId& peer, PeerActor remote) = 0;
  /// May throw `Error`, which ends the session.
  virtual void on_message(const PeerId& peer, PeerMessage message) = 0;
  /// A `down_msg` has come for `remote`.
  virtual void on_down(const PeerId& peer, const std::string& reason) = 0;

 protected:
  ~PeerHandler() = default;

 private:
  void add_types(caf::actor_system_config& config) final;
  caf::strong_actor_ptr spawn(caf::actor_system& system, const PeerId& peer,
                              EndSession end_session) final;
};

}  // namespace sakia::impl
