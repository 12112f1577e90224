#include "actors/remote/peer_outbox.hpp"

namespace sakia::impl {

void PeerOutbox::send(NodeId to, PeerMessage message) {
  if (!is_up(to)) return;
  message.envelope.number = ++sent_count_;
  unsent_[to].push_back(std::move(message));
  wake();
}

void PeerOutbox::defer(std::function<void()> job) {
  jobs_.push_back(std::move(job));
  wake();
}

void PeerOutbox::begin_turn() {
  is_woken_ = true;
  for (const auto& job : std::exchange(jobs_, {})) job();
}

void PeerOutbox::end_turn() {
  for (auto& [to, messages] : std::exchange(unsent_, {})) peers->send(to, std::move(messages));
  is_woken_ = false;
  if (!jobs_.empty()) wake();
}

void PeerOutbox::end_session(NodeId peer) {
  sessions.erase(peer);
  unsent_.erase(peer);
  load.unsubscribe(peer);
  wake();
}

}  // namespace sakia::impl
