#include "net/tcp_stream.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "net/loop.hpp"
#include "net/openssl.hpp"
#include "net/reactor.hpp"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <boost/asio/ip/tcp.hpp>

#include <array>
#include <cerrno>
#include <utility>

namespace sakia::impl {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using TcpSocket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

/// Asio's `open` cannot set close-on-exec, so a starting executor could inherit the socket.
Fd start_connecting(const Address& to) {
  error_code error;
  const asio::ip::tcp::endpoint target{asio::ip::make_address(to.host, error), to.port};
  if (error) throw Error{quote(to.host) + " is not an IP address"};
  Fd socket = checked_fd(
      ::socket(target.protocol().family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
      "cannot make a socket");
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (::connect(socket.get(), target.data(), target.size()) != 0 && errno != EINPROGRESS) {
    throw_errno("cannot connect");
  }
  return socket;
}

void require_server_name(SSL* tls, const std::string& name) {
  // An address is checked too, but must not be sent as a name.
  if (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(tls), name.c_str()) == 1) return;
  if (::SSL_set1_host(tls, name.c_str()) != 1 || SSL_set_tlsext_host_name(tls, name.c_str()) != 1) {
    throw Error{"cannot start TLS with " + quote(name) + ": " + take_openssl_error()};
  }
}

/// Takes this thread's OpenSSL errors.
TcpStream::Failure tls_failure(SSL* tls) {
  using Kind = TcpStream::Failure::Kind;
  const int reason = ERR_GET_REASON(::ERR_peek_error());
  const std::string text = "TLS failed: " + take_openssl_error();
  if (const long verdict = ::SSL_get_verify_result(tls); verdict != X509_V_OK) {
    return {Kind::tls,
            std::string{"its certificate is refused: "} + ::X509_verify_cert_error_string(verdict)};
  }
  if (reason == SSL_R_HTTP_REQUEST) return {Kind::plain_http, text};
  return {reason == SSL_R_WRONG_VERSION_NUMBER ? Kind::not_tls : Kind::tls, text};
}

/// OpenSSL would blame an older error on the next call. Looking is cheaper than clearing.
void forget_openssl_errors() {
  if (::ERR_peek_error() != 0) ::ERR_clear_error();
}

}  // namespace

class TcpStream::Impl final : private Loop::Job, public std::enable_shared_from_this<Impl> {
 public:
  Impl(Loop& loop, Owner& owner, Fd connected)
      : owner{&owner},
        fd{std::move(connected)},
        socket{loop.reactor().context()},
        timer{loop.reactor().context()},
        loop_{loop} {
    error_code error;
    socket.assign(asio::ip::tcp::v6(), fd.get(), error);  // Only `open` heeds the family.
    if (error) throw Error{"cannot watch a socket: " + error.message()};
    socket.non_blocking(true, error);
  }
  ~Impl() { close(); }

  void close() {
    owner = nullptr;
    timer.cancel();
    error_code ignored;
    socket.release(ignored);
    fd = {};
  }

  /// Not `asio::ssl::stream`. That copies all bytes twice more, and has four buffers for each
  /// connection: measured, it took 14% more CPU for large transfers, and twice the memory.
  SSL* start_tls(const TlsContext& context) {
    tls_context_ = context;
    tls.reset(::SSL_new(context.native()));
    BIO* socket_side = tls ? ::BIO_new(bio_method()) : nullptr;
    if (socket_side == nullptr) throw Error{"cannot start TLS: " + take_openssl_error()};
    ::BIO_set_data(socket_side, this);
    ::BIO_set_init(socket_side, 1);
    ::SSL_set_bio(tls.get(), socket_side, socket_side);
    return tls.get();
  }

  Detached detach() {
    Detached detached{
        std::move(fd), std::move(tls_context_), {tls.release(), ::SSL_free}, std::move(encrypted)};
    encrypted.clear();
    close();
    return detached;
  }

  void resume_tls(Detached& detached) {
    tls_context_ = std::move(detached.context);
    tls.reset(detached.session.release());
    encrypted = std::move(detached.unsent);
    ::BIO_set_data(::SSL_get_rbio(tls.get()), this);
  }

  void ask_for_turn() {
    if (while_posted_ || owner == nullptr) return;
    while_posted_ = shared_from_this();
    loop_.post(*this);
  }

  /// Deadlines mostly move further away, so the timer stays until it rings, or must ring earlier.
  void ask_for_turn_by(Duration deadline) {
    if (deadline >= timer_rings_at_) return;
    timer_rings_at_ = deadline;
    timer.expires_after(deadline - uptime());
    timer.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (cancelled) return;
      self->timer_rings_at_ = Duration::max();
      self->look_afresh();
      self->ask_for_turn();
    });
  }

  void look_afresh() { may_read_ = may_have_room_ = true; }

  Moved read(std::span<char> into) {
    if (!tls) return receive(into);
    if (!may_read_ && ::SSL_has_pending(tls.get()) == 0) return 0;
    forget_openssl_errors();
    std::size_t size = 0;
    const bool goes_on =
        ::SSL_read_ex(tls.get(), into.data(), into.size(), &size) == 1 || tls_waits();
    flush();  // A handshake, or an alert that tells the peer why it has failed.
    return goes_on ? Moved{size} : std::nullopt;
  }

  Moved write(std::string_view first, std::string_view second) {
    if (!tls) return send(first, second);
    if (!flush()) return std::nullopt;
    if (!encrypted.empty()) return 0;
    forget_openssl_errors();
    std::size_t taken = 0;
    bool goes_on = true;
    for (const std::string_view whole : {first, second}) {
      const std::string_view part = whole.substr(0, (favours_speed ? 128 : 16) * limits::kib);
      std::size_t size = 0;
      if (!part.empty() && ::SSL_write_ex(tls.get(), part.data(), part.size(), &size) != 1) {
        goes_on = tls_waits();
      }
      taken += size;
      if (size < whole.size()) break;
    }
    return flush() && goes_on ? Moved{taken} : std::nullopt;
  }

  /// Sends what it can of `encrypted`. False once that has failed.
  bool flush() {
    if (encrypted.empty()) return can_flush_;
    const Moved sent = send(encrypted, {});
    can_flush_ = sent.has_value();
    encrypted.erase(0, sent.value_or(encrypted.size()));
    return can_flush_;
  }

  PeerState peer_state() {
    if (!may_read_) return PeerState::open;
    pollfd asked{fd.get(), POLLIN | POLLRDHUP, 0};
    ::poll(&asked, 1, 0);
    if ((asked.revents & (POLLHUP | POLLERR)) != 0) return PeerState::gone;
    if ((asked.revents & POLLRDHUP) != 0) return PeerState::done_sending;
    if (asked.revents == 0) {
      await_bytes();
    } else {  // Asio cannot wait for an end that comes behind unread bytes.
      ask_for_turn_by(uptime() + std::chrono::milliseconds{250});
    }
    return PeerState::open;
  }

  Owner* owner;  ///< Null once it is closed.
  Fd fd;
  TcpSocket socket;
  asio::steady_timer timer;
  Owned<SSL, ::SSL_free> tls;
  std::string encrypted;  ///< Not sent yet.
  Failure failure;
  bool favours_speed = false;

 private:
  /// How OpenSSL reaches the socket. Writes are gathered, so that many records leave in one system
  /// call.
  static const BIO_METHOD* bio_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = ::BIO_meth_new(::BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
      ::BIO_meth_set_write(made, [](BIO* bio, const char* data, int size) {
        std::string& unsent = static_cast<Impl*>(::BIO_get_data(bio))->encrypted;
        BIO_clear_retry_flags(bio);
        // Only a peer that provokes alerts, and never reads them, gets this far.
        if (unsent.size() > limits::mib) return -1;
        unsent.append(data, size);
        return size;
      });
      ::BIO_meth_set_read(made, [](BIO* bio, char* data, int size) {
        Impl& self = *static_cast<Impl*>(::BIO_get_data(bio));
        const Moved got = self.receive({data, static_cast<std::size_t>(size)});
        self.has_read_end_ = !got;
        BIO_set_retry_read(bio);
        return got > 0U ? static_cast<int>(*got) : -1;
      });
      ::BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
        return command == BIO_CTRL_FLUSH ? 1 : 0;
      });
      return made;
    }();
    return method;
  }

  void run() override {
    const auto self = std::exchange(while_posted_, nullptr);
    if (owner == nullptr) return;
    // The thread may have stalled since this turn was asked for.
    if (timer_rings_at_ != Duration::max() && uptime() >= timer_rings_at_) look_afresh();
    flush();
    owner->take_turn();
    if (owner != nullptr && has_awaited_room_ && !awaits_room_) register_again();
    if (!favours_speed && encrypted.empty() && encrypted.capacity() > limits::kib)
      encrypted.shrink_to_fit();
  }

  /// After one wait for room, Asio would report "writable" with each later wait for bytes.
  void register_again() {
    has_awaited_room_ = false;
    error_code error;
    socket.release(error);
    socket.assign(asio::ip::tcp::v6(), fd.get(), error);
    socket.non_blocking(true, error);
  }

  Moved receive(std::span<char> into) {
    if (!may_read_) return 0;
    error_code error;
    const std::size_t size = socket.read_some(asio::buffer(into.data(), into.size()), error);
    const Moved moved = result(size, error);
    if (moved && size < into.size()) await_bytes();  // A short read has emptied the socket.
    return moved;
  }

  Moved send(std::string_view first, std::string_view second) {
    if (!may_have_room_ && favours_speed) return 0;
    const std::array<asio::const_buffer, 2> parts{
        {{first.data(), first.size()}, {second.data(), second.size()}}};
    error_code error;
    const std::size_t size =
        second.empty() ? socket.write_some(parts[0], error) : socket.write_some(parts, error);
    const Moved moved = result(size, error);
    if (moved && size < first.size() + second.size()) await_room();
    return moved;
  }

  Moved result(std::size_t size, const error_code& error) {
    if (!error || error == asio::error::would_block) return size;
    const bool is_cut = error == asio::error::broken_pipe || error == asio::error::connection_reset;
    if (error != asio::error::eof) {
      fail({is_cut ? Failure::Kind::cut : Failure::Kind::system, error.message()});
    }
    return std::nullopt;
  }

  /// After OpenSSL has moved nothing. False if the connection has ended.
  bool tls_waits() {
    const int error = ::SSL_get_error(tls.get(), 0);
    if (error == SSL_ERROR_WANT_READ) {
      if (!has_read_end_) return true;
      fail({Failure::Kind::cut, "the connection was cut"});
    } else if (error != SSL_ERROR_ZERO_RETURN) {
      fail(tls_failure(tls.get()));
    }
    return false;
  }

  void fail(Failure cause) {
    if (failure.kind == Failure::Kind::none) failure = std::move(cause);
  }

  void await_bytes() {
    may_read_ = false;
    if (std::exchange(awaits_bytes_, true)) return;
    socket.async_wait(TcpSocket::wait_read, [self = shared_from_this()](const error_code&) {
      self->awaits_bytes_ = false;
      self->may_read_ = true;
      self->ask_for_turn();
    });
  }

  void await_room() {
    may_have_room_ = false;
    has_awaited_room_ = true;
    if (std::exchange(awaits_room_, true)) return;
    socket.async_wait(TcpSocket::wait_write, [self = shared_from_this()](const error_code&) {
      self->awaits_room_ = false;
      self->may_have_room_ = true;
      self->ask_for_turn();
    });
  }

  Loop& loop_;
  std::optional<TlsContext> tls_context_;  ///< Its callbacks need it.
  std::shared_ptr<Impl> while_posted_;
  Duration timer_rings_at_ = Duration::max();
  bool may_read_ = true;
  bool awaits_bytes_ = false;
  bool may_have_room_ = true;
  bool awaits_room_ = false;
  bool has_awaited_room_ = false;
  bool can_flush_ = true;
  bool has_read_end_ = false;
};

TcpStream::TcpStream(Loop& loop, Owner& owner, Fd accepted, const std::optional<TlsContext>& tls)
    : impl_{std::make_shared<Impl>(loop, owner, std::move(accepted))} {
  if (tls) ::SSL_set_accept_state(impl_->start_tls(*tls));
  ask_for_turn();
}

TcpStream::TcpStream(Loop& loop, Owner& owner, const Address& to,
                     const std::optional<TlsContext>& tls, const std::string& server_name)
    : impl_{std::make_shared<Impl>(loop, owner, start_connecting(to))} {
  if (tls) {
    SSL* session = impl_->start_tls(*tls);
    ::SSL_set_connect_state(session);
    if (!server_name.empty()) require_server_name(session, server_name);
  }
  ask_for_turn();
}

TcpStream::TcpStream(Loop& loop, Owner& owner, Detached detached)
    : impl_{std::make_shared<Impl>(loop, owner, std::move(detached.socket))} {
  if (detached.session) impl_->resume_tls(detached);
  ask_for_turn();
}

TcpStream::~TcpStream() { impl_->close(); }
TcpStream::Detached TcpStream::detach() { return impl_->detach(); }

void TcpStream::favour_speed() {
  impl_->favours_speed = true;
  if (impl_->tls) SSL_clear_mode(impl_->tls.get(), SSL_MODE_RELEASE_BUFFERS);
}

void TcpStream::ask_for_turn() { impl_->ask_for_turn(); }

void TcpStream::look_afresh() { impl_->look_afresh(); }

void TcpStream::ask_for_turn_by(Duration deadline) { impl_->ask_for_turn_by(deadline); }

TcpStream::Moved TcpStream::read(std::span<char> into) { return impl_->read(into); }

TcpStream::Moved TcpStream::write(std::string_view first, std::string_view second) {
  return impl_->write(first, second);
}

bool TcpStream::has_unsent() const { return !impl_->encrypted.empty(); }

TcpStream::PeerState TcpStream::peer_state() { return impl_->peer_state(); }

const TcpStream::Failure& TcpStream::failure() const { return impl_->failure; }

int TcpStream::fd() const { return impl_->fd.get(); }

bool TcpStream::has_tls() const { return impl_->tls != nullptr; }

void TcpStream::drop_tls() {
  impl_->tls.reset();
  impl_->encrypted.clear();
  impl_->failure = {};
}

void TcpStream::end_writing() {
  error_code ignored;
  if (impl_->tls) {
    ::SSL_shutdown(impl_->tls.get());
    ::ERR_clear_error();
    impl_->flush();
    drop_tls();
  }
  impl_->socket.shutdown(TcpSocket::shutdown_send, ignored);
}

void TcpStream::abort() {
  error_code ignored;
  impl_->socket.set_option(TcpSocket::linger{true, 0}, ignored);
}

}  // namespace sakia::impl
