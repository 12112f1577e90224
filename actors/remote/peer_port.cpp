#include "actors/remote/peer_port.hpp"

#include <utility>

namespace sakia::impl {

template <class Result>
std::function<void(Result)> PeerPort::by_mailbox(std::function<void(Result)> done) {
  return [this, done = std::move(done)](Result result) mutable {
    post_({PeerEvent::Finished{[done = std::move(done), result = std::move(result)]() mutable {
      done(std::move(result));
    }}});
  };
}

void PeerPort::close() {
  network_ = nullptr;
  post_({PeerEvent::Disconnected{}});
}

void PeerPort::on_down(NodeId peer, const std::string& reason) {
  std::erase_if(ended_, [](const auto& entry) { return entry.second.expired(); });
  auto unhandled = std::make_shared<bool>();
  ended_[peer] = unhandled;
  post_({PeerEvent::Down{peer, reason, std::move(unhandled)}});
}

void PeerPort::send(NodeId to, std::vector<PeerMessage> messages) {
  const auto ended = ended_.find(to);
  if (ended != ended_.end() && !ended->second.expired()) return;
  if (network_ != nullptr) network_->send(to, std::move(messages));
}

void PeerPort::end_session(NodeId peer, const std::string& reason) {
  if (network_ != nullptr) network_->end_session(peer, reason);
}

void PeerPort::offer(OfferId id, const std::shared_ptr<const Block>& block) {
  if (network_ != nullptr) network_->offer(id, block);
}

void PeerPort::overflow(OfferId id, Payload bytes, std::function<void(std::string)> done) {
  if (network_ != nullptr) network_->overflow(id, std::move(bytes), by_mailbox(std::move(done)));
}

void PeerPort::withdraw(OfferId id) {
  if (network_ != nullptr) network_->withdraw(id);
}

void PeerPort::fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
                     std::shared_ptr<AppStore> into,
                     std::function<void(std::variant<Payload, FetchFailure>)> done) {
  if (network_ == nullptr) return;
  network_->fetch(source, offset, size, std::move(into), by_mailbox(std::move(done)));
}

void PeerPort::load(CodeName name,
                    std::function<void(std::variant<LoadedCode, std::string>)> done) {
  if (network_ != nullptr) network_->load(std::move(name), by_mailbox(std::move(done)));
}

}  // namespace sakia::impl
