#pragma once

#include "buckets/transfer/transfers.hpp"
#include "net/peer/peer_socket.hpp"

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// One connection of the fetcher, on which transfers take turns, one read each. For one thread.
class Lane {
 public:
  /// Starts to connect. Throws `Error`.
  Lane(const DataPortOptions& options, const Peer& node, Transfers& transfers);

  [[nodiscard]] PeerSocket& socket() { return socket_; }
  void add(std::shared_ptr<Transfer> transfer);

  enum class Next { go_on, wait, close };
  /// Receives one reply at most, and asks for more. With `close`, its transfers have failed.
  Next take_turn();

  /// By `uptime`. When it has come, call `give_up` and close it.
  [[nodiscard]] Duration deadline() const;
  void give_up();

 private:
  struct Asked {
    std::shared_ptr<Transfer> transfer;
    ReadFrame read;
  };

  void ask();
  bool receive_header();
  bool receive_body();
  void finish_reply();
  Next fail(FetchError::Kind kind, const std::string& reason);

  PeerSocket socket_;
  const PeerId node_;
  const Duration patience_;
  Transfers& transfers_;
  Duration last_progress_;

  std::deque<std::shared_ptr<Transfer>> turns_;  ///< With more to ask for.
  std::deque<Asked> asked_;
  std::uint64_t in_flight_ = 0;
  std::string unsent_;

  // The reply to the first of `asked_`.
  std::array<char, ReplyHeader::encoded_size> header_;
  std::size_t header_received_ = 0;
  std::optional<ReplyHeader> reply_;
  std::size_t body_received_ = 0;
};

}  // namespace sakia::impl
