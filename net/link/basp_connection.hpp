#pragma once

#include "net/link/inline_actor_system.hpp"

#include <caf/actor_control_block.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Joins a local actor to one on another node, by CAF's protocol BASP. Its owner moves the bytes.
///
/// It has a BASP broker of its own, so nothing is routed through a third node and no state outlives
/// the connection. Its actors run within its calls, so no actor may call it.
class BaspConnection {
 public:
  /// Called when a message of `size` bytes has been added to the `waiting` ones that are unsent.
  using OnOutput = std::function<void(std::uint64_t waiting, std::uint64_t size)>;

  /// BASP cannot state the size of a larger message.
  static constexpr std::uint64_t largest_message = UINT32_MAX;

  BaspConnection(InlineActorSystem& actors, bool is_caller, caf::strong_actor_ptr local,
                 OnOutput on_output);
  /// Kills the local actor, which gets no `down_msg`.
  ~BaspConnection();

  /// Whether the two sides have exchanged their actors' handles.
  [[nodiscard]] bool has_remote() const;
  /// Sends the local actor `(connect_atom, strong_actor_ptr)` with the remote one.
  void introduce();
  /// Those who monitor the remote actor get a `down_msg` whose error has `reason` as its context.
  void disconnect(const std::string& reason);

  /// Takes bytes up to the end of one BASP frame, and returns the rest. Memory grows with the bytes
  /// that come, whatever a header claims. Throws `Error` if they break the protocol, as does a
  /// message that cannot be read.
  [[nodiscard]] std::string_view receive(std::string_view bytes);
  void send_heartbeat();
  /// The next bytes to write. Valid until the next call.
  [[nodiscard]] std::string_view unsent() const;
  void mark_sent(std::size_t size);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

inline constexpr const char* broken_protocol_text = "it broke the protocol";

}  // namespace sakia::impl
