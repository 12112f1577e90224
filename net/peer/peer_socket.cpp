#include "net/peer/peer_socket.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "net/openssl.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>

#include <array>
#include <cerrno>

namespace sakia::impl {
namespace {

constexpr std::size_t most_encrypted_at_once = 128 * limits::kib;

/// OpenSSL would blame an older error on the next call. Looking is cheaper than clearing.
void forget_openssl_errors() {
  if (::ERR_peek_error() != 0) ::ERR_clear_error();
}

Fd start_connecting(const Address& to) {
  const NumericAddress address{to};
  Fd socket =
      checked_fd(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                 "cannot make a socket");
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
  if (::connect(socket.get(), target, address.size) != 0 && errno != EINPROGRESS) {
    throw_errno("cannot connect");
  }
  return socket;
}

}  // namespace

void PeerSocket::FreeTls::operator()(ssl_st* tls) const { ::SSL_free(tls); }

PeerSocket::PeerSocket(const PeerSecurity& security, Greeting own, const Address& to)
    : PeerSocket{security, std::move(own), start_connecting(to), true} {}

PeerSocket::PeerSocket(const PeerSecurity& security, Greeting own, Fd accepted)
    : PeerSocket{security, std::move(own), std::move(accepted), false} {}

PeerSocket::PeerSocket(const PeerSecurity& security, Greeting own, Fd socket, bool is_caller)
    : socket_{std::move(socket)}, own_{std::move(own)}, unsent_greeting_{encode(own_)} {
  if (!security.tls()) return;
  tls_.reset(::SSL_new(security.tls()->native()));
  BIO* plumbing = tls_ ? ::BIO_new(tls_plumbing()) : nullptr;
  if (plumbing == nullptr) throw Error{"cannot start TLS: " + take_openssl_error()};
  ::BIO_set_data(plumbing, this);
  ::BIO_set_init(plumbing, 1);
  ::SSL_set_bio(tls_.get(), plumbing, plumbing);
  (is_caller ? ::SSL_set_connect_state : ::SSL_set_accept_state)(tls_.get());
}

const BIO_METHOD* PeerSocket::tls_plumbing() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = ::BIO_meth_new(::BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "peer");
    ::BIO_meth_set_write(made, [](BIO* bio, const char* data, int size) {
      static_cast<PeerSocket*>(::BIO_get_data(bio))->encrypted_.append(data, size);
      return size;
    });
    ::BIO_meth_set_read(made, [](BIO* bio, char* data, int size) {
      const std::size_t got = static_cast<PeerSocket*>(::BIO_get_data(bio))
                                  ->receive({data, static_cast<std::size_t>(size)});
      BIO_clear_retry_flags(bio);
      if (got > 0) return static_cast<int>(got);
      BIO_set_retry_read(bio);
      return -1;
    });
    ::BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

void PeerSocket::on_events(std::uint32_t events) {
  peer_has_closed_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  may_read_ |= peer_has_closed_ || (events & EPOLLIN) != 0;
}

const std::optional<PeerId>& PeerSocket::greet() {
  if (peer_) return peer_;
  if (tls_ && ::SSL_is_init_finished(tls_.get()) == 0) {
    forget_openssl_errors();
    const int result = ::SSL_do_handshake(tls_.get());
    if (result != 1) {
      check_tls(result);
      flush();
      return peer_;
    }
  }
  if (!unsent_greeting_.empty()) unsent_greeting_.erase(0, write(unsent_greeting_));
  if (!flush() || !unsent_greeting_.empty()) return peer_;
  while (const std::size_t missing = missing_of_greeting(heard_greeting_, own_)) {
    std::string more(missing, '\0');
    const std::size_t got = read(more);
    if (got == 0) return peer_;
    heard_greeting_.append(more, 0, got);
  }
  peer_ = greeter_of(heard_greeting_);
  return peer_;
}

std::size_t PeerSocket::read(std::span<char> into) {
  std::size_t got = 0;
  if (!tls_) {
    got = receive(into);
  } else if (may_read_ || ::SSL_has_pending(tls_.get()) == 1) {
    forget_openssl_errors();
    if (::SSL_read_ex(tls_.get(), into.data(), into.size(), &got) != 1) check_tls(0);
  }
  if (got == 0) check_end();
  return got;
}

std::size_t PeerSocket::write(std::string_view first, std::string_view second) {
  std::size_t taken = 0;
  if (!tls_) {
    taken = transmit(first, second);
    check_end();
  } else if (flush()) {
    for (const std::string_view whole : {first, second}) {
      const std::string_view part = whole.substr(0, most_encrypted_at_once);
      std::size_t written = 0;
      forget_openssl_errors();
      if (!part.empty() && ::SSL_write_ex(tls_.get(), part.data(), part.size(), &written) != 1) {
        check_tls(0);
      }
      taken += written;
      if (written < whole.size()) break;
    }
    flush();
  }
  return taken;
}

bool PeerSocket::flush() {
  if (encrypted_.empty()) return true;
  encrypted_sent_ += transmit(std::string_view{encrypted_}.substr(encrypted_sent_), {});
  check_end();
  if (encrypted_sent_ < encrypted_.size()) return false;
  encrypted_.clear();
  encrypted_sent_ = 0;
  return true;
}

std::size_t PeerSocket::receive(std::span<char> into) {
  if (!may_read_) return 0;
  const ssize_t got = ::recv(socket_.get(), into.data(), into.size(), 0);
  // A short read has emptied the socket, so more bytes will bring another event.
  may_read_ = got == std::ssize(into) || peer_has_closed_;
  if (got > 0) return got;
  if (!end_ && (got == 0 || errno != EAGAIN)) end_ = got == 0 ? 0 : errno;
  return 0;
}

std::size_t PeerSocket::transmit(std::string_view first, std::string_view second) {
  std::array parts{iovec{const_cast<char*>(first.data()), first.size()},
                   iovec{const_cast<char*>(second.data()), second.size()}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t sent = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  if (!end_ && errno != EAGAIN) end_ = errno;
  return 0;
}

void PeerSocket::check_tls(int result) {
  const int error = ::SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_ZERO_RETURN) end_ = 0;
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN) return check_end();

  const long verdict = ::SSL_get_verify_result(tls_.get());
  const bool is_plain = ERR_GET_REASON(::ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
  const std::string reason = take_openssl_error();
  transmit(std::string_view{encrypted_}.substr(encrypted_sent_), {});  // The alert tells it why.
  if (peer_) throw Error{"TLS failed: " + reason};
  if (is_plain) {
    throw PeerMismatch{"this node uses TLS and it does not; give all nodes certificates, or none"};
  }
  throw PeerMismatch{(verdict == X509_V_OK ? "TLS failed: " + reason
                                           : std::string{"its certificate is refused: "} +
                                                 ::X509_verify_cert_error_string(verdict)) +
                     "; both nodes need certificates from one CA"};
}

void PeerSocket::check_end() const {
  if (!end_) return;
  if (*end_ != 0 && *end_ != EPIPE && *end_ != ECONNRESET) {
    throw Error{std::generic_category().message(*end_)};
  }
  throw Error{peer_ ? "it closed the connection"
                    : "it closed the connection before it greeted; check that both nodes have "
                      "the same TLS settings"};
}

Fd accept_peer(const Listener& listener) {
  while (true) {
    Fd socket{::accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (socket || errno == EAGAIN) return socket;
    if (errno != ECONNABORTED) throw_errno("cannot accept a connection");
  }
}

}  // namespace sakia::impl
