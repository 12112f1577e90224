// CAF's remote actors with no thread and no socket: the caller moves the bytes of CAF's protocol,
// BASP, and the actors run within its calls. Make, use and destroy all of it on one thread.
#pragma once

#include "net/link/parts.hpp"

#include <deque>
#include <memory>
#include <string_view>

namespace sakia::impl {

/// An actor system. It must outlive its conversations.
class RemoteActors {
 public:
  RemoteActors();
  ~RemoteActors();

 private:
  friend class Conversation;
  struct System;

  std::unique_ptr<System> system_;
};

/// One connection's actor, and a BASP broker of its own, so that nothing is routed through a third
/// node and no state outlives the connection.
class Conversation {
 public:
  Conversation(RemoteActors& actors, bool is_caller);
  ~Conversation();

  /// Whether it has found the actor at the other end.
  [[nodiscard]] bool is_open() const;
  /// Only once it is open.
  void say(MessagePart part);
  /// What has come, oldest first, for the caller to remove.
  [[nodiscard]] std::deque<MessagePart>& heard();

  /// Takes bytes from the connection. Throws `Error` if they break the protocol. Too large a part
  /// is refused before room is made for it.
  void receive(std::string_view bytes);
  /// Bytes for the connection. Valid until the next call.
  [[nodiscard]] std::string_view unsent() const;
  void mark_sent(std::size_t size);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sakia::impl
