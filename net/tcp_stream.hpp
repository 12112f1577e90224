#pragma once

#include <sakia/time.hpp>
#include "core/fd.hpp"
#include "net/listener.hpp"
#include "net/tls_context.hpp"

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct ssl_st;

namespace sakia::impl {

class Loop;

/// A TCP connection on a loop, plain or in TLS. It knows no protocol above that. No call blocks or
/// raises SIGPIPE, and only the loop's thread may make one.
///
/// Its owner works in turns: it reads and writes until a call gives 0, and gets another turn when
/// the socket is ready. It reads into its own buffer, so many connections can share one.
class TcpStream {
 public:
  class Owner {
   public:
    /// A job of the loop. The first comes unasked. It may destroy the stream, and must not throw.
    virtual void take_turn() = 0;

   protected:
    ~Owner() = default;
  };

  struct Failure {
    enum class Kind {
      none,        ///< Also if the peer has closed it in good order.
      cut,         ///< A reset, or an end in the middle of TLS.
      system,      ///< Any other error of the socket.
      tls,         ///< Such as a certificate that is refused.
      not_tls,     ///< The peer speaks something else.
      plain_http,  ///< The peer has sent an HTTP request in place of a handshake.
    };

    Kind kind = Kind::none;
    std::string text;
  };

  enum class PeerState { open, done_sending, gone };

  /// How many bytes were moved, which is 0 if it must wait for a turn. None once it has ended.
  using Moved = std::optional<std::size_t>;

  /// A connection that is on no loop. Any thread may have it.
  struct Detached {
    Fd socket;
    std::optional<TlsContext> context{};
    std::unique_ptr<ssl_st, void (*)(ssl_st*)> session{nullptr, nullptr};
    std::string unsent{};  ///< Encrypted.
  };

  /// The server's side. Throws `Error`.
  TcpStream(Loop& loop, Owner& owner, Fd accepted, const std::optional<TlsContext>& tls);
  /// Starts to connect to an address in numbers. The server's certificate must be for
  /// `server_name`, unless that is empty. Throws `Error`.
  TcpStream(Loop& loop, Owner& owner, const Address& to, const std::optional<TlsContext>& tls,
            const std::string& server_name);
  /// Goes on where another stream was. Throws `Error`.
  TcpStream(Loop& loop, Owner& owner, Detached detached);
  TcpStream(const TcpStream&) = delete;
  ~TcpStream();

  /// Gives the connection up, open. After that, the stream is only good for destroying.
  Detached detach();

  /// For the few connections that are always busy. In TLS it then encrypts many records at once,
  /// and keeps its buffers while it is idle. It writes to a full socket again only once the kernel
  /// reports room.
  void favour_speed();

  void ask_for_turn();
  /// For a turn when `uptime` reaches `deadline`, or earlier. Ask again at the end of each turn.
  /// That turn looks at the socket afresh, so a stall of this process is not blamed on the peer.
  void ask_for_turn_by(Duration deadline);
  /// The next read or write asks the kernel, though the loop has seen nothing new yet.
  void look_afresh();

  Moved read(std::span<char> into);
  /// Takes bytes from `first` and then from `second`. In TLS it keeps what it has encrypted and the
  /// socket has no room for. Reading may go on after it has failed.
  Moved write(std::string_view first, std::string_view second = {});
  /// Whether it keeps such bytes. It sends them by itself, but loses them if it is closed.
  [[nodiscard]] bool has_unsent() const;

  /// For an owner that is not reading. After `open`, a turn comes when that changes.
  PeerState peer_state();
  /// The first one.
  [[nodiscard]] const Failure& failure() const;

  [[nodiscard]] int fd() const;
  [[nodiscard]] bool has_tls() const;
  /// Goes on in plain text, to answer a peer that does not speak TLS.
  void drop_tls();
  /// Sends the end of the stream. What is read afterwards is only good for discarding.
  void end_writing();
  /// Makes closing reset the connection, and drop what is unsent.
  void abort();

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;  ///< Shared with the waits that are under way.
};

}  // namespace sakia::impl
