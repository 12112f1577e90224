#pragma once

#include "buckets/transfer/data_server.hpp"
#include "buckets/transfer/transfers.hpp"
#include "net/peer/peer_socket.hpp"

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// One connection of the fetcher, on which transfers take turns, one read each. For one thread.
class Lane final : private TcpStream::Owner {
 public:
  /// Starts to connect. `on_closed` is called once its transfers have failed, or it has been idle
  /// for long, and must destroy it. Throws `Error`.
  Lane(Loop& loop, const DataPortOptions& options, const Peer& node, Transfers& transfers,
       std::function<void()> on_closed);

  void add(std::shared_ptr<Transfer> transfer);

 private:
  enum class Next { go_on, wait, close };

  struct Asked {
    std::shared_ptr<Transfer> transfer;
    ReadFrame read;
  };

  void take_turn() override;
  /// Receives one reply at most, and asks for more.
  Next advance();
  /// By `uptime`.
  [[nodiscard]] Duration deadline() const;
  void ask();
  bool receive_header();
  bool receive_body();
  void finish_reply();
  Next fail(FetchError::Kind kind, const std::string& reason);

  PeerSocket socket_;
  const PeerId node_;
  const Duration patience_;
  Transfers& transfers_;
  std::function<void()> on_closed_;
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
