#pragma once

#include "core/fd.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct bio_method_st;
struct ssl_st;

namespace sakia::impl {

/// A connection between two nodes: TCP, TLS if it is on, greetings, and then bytes. No call blocks
/// or raises SIGPIPE. Once the connection has ended, calls throw `Error` with the reason, in which
/// "it" is the peer. One thread at a time may use it.
class PeerSocket {
 public:
  /// Starts to connect.
  PeerSocket(const PeerSecurity& security, Greeting own, const Address& to);
  PeerSocket(const PeerSecurity& security, Greeting own, Fd accepted);
  PeerSocket(const PeerSocket&) = delete;
  PeerSocket& operator=(const PeerSocket&) = delete;

  [[nodiscard]] int fd() const { return socket_.get(); }
  /// Takes what a `Poller` has reported.
  void on_events(std::uint32_t events);

  /// Goes on with the handshake. Gives who is there once it is done; only then may bytes move.
  const std::optional<PeerId>& greet();

  /// Both give how many bytes were moved, which is 0 if they must wait for an event.
  std::size_t read(std::span<char> into);
  std::size_t write(std::string_view first, std::string_view second = {});
  /// Sends what `write` has taken and encrypted. False if some of it must wait for an event.
  bool flush();

 private:
  struct FreeTls {
    void operator()(ssl_st* tls) const;
  };

  PeerSocket(const PeerSecurity& security, Greeting own, Fd socket, bool is_caller);

  static const bio_method_st* tls_plumbing();
  /// These two do not throw, but set `end_`.
  std::size_t receive(std::span<char> into);
  std::size_t transmit(std::string_view first, std::string_view second);
  void check_tls(int result);
  void check_end() const;

  Fd socket_;
  const Greeting own_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  std::string encrypted_;  ///< Many records go in one system call.
  std::size_t encrypted_sent_ = 0;
  std::string unsent_greeting_;
  std::string heard_greeting_;
  std::optional<PeerId> peer_;
  bool may_read_ = true;
  bool peer_has_closed_ = false;
  std::optional<int> end_;  ///< An `errno`, or 0 if the peer has closed it.
};

/// The next connection that waits at a listening socket, if any. Throws `Error` if the process is
/// out of descriptors or memory; no new event will announce those that wait.
Fd accept_peer(const Listener& listener);

}  // namespace sakia::impl
