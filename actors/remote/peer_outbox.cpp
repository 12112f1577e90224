#include "actors/remote/peer_outbox.hpp"

#include "actors/remote/codec.hpp"

namespace sakia::impl {

void PeerOutbox::send(NodeId to, Frame frame) {
  if (!is_up(to)) return;
  unsent_[to].push_back(std::move(frame));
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
  for (auto& [to, frames] : std::exchange(unsent_, {})) {
    peers->send(to, pack_bundle({++bundle_count_, std::move(frames)}));
  }
  is_woken_ = false;
  if (!jobs_.empty()) wake();
}

void PeerOutbox::end_session(NodeId peer) {
  sessions.erase(peer);
  unsent_.erase(peer);
  wake();
}

}  // namespace sakia::impl
