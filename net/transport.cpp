#include "net/transport.hpp"

#include "core/text.hpp"
#include "net/http_message.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace sakia::impl {
namespace {

std::string take_tls_error() {
  const unsigned long error = ::ERR_get_error();
  ::ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ::ERR_reason_error_string(error);
  return reason != nullptr ? reason : "unknown error";
}

}  // namespace

TlsContext::TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key)
    : context_{::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free} {
  SSL_CTX* context = context_.get();
  if (context == nullptr) throw Error{"cannot set up TLS: " + take_tls_error()};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  ::SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
  // By default it would ask the terminal for a passphrase.
  ::SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (::SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    throw UsageError{"cannot use the certificate " + quote(certificate.native()) + ": " +
                     take_tls_error() + "; it must be a PEM file"};
  }
  if (::SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(context) != 1) {
    throw UsageError{"cannot use the key " + quote(key.native()) + ": " + take_tls_error() +
                     "; it must be the certificate's, in a PEM file with no passphrase"};
  }
}

void Transport::FreeTls::operator()(ssl_st* tls) const { ::SSL_free(tls); }

Transport::Transport(Fd socket, const std::optional<TlsContext>& tls) : socket_{std::move(socket)} {
  if (!tls) return;
  tls_.reset(::SSL_new(tls->context_.get()));
  if (!tls_ || ::SSL_set_fd(tls_.get(), socket_.get()) != 1) {
    throw Error{"cannot start TLS: " + take_tls_error()};
  }
  ::SSL_set_accept_state(tls_.get());
}

void Transport::on_events(std::uint32_t events) {
  is_broken_ |= (events & (EPOLLHUP | EPOLLERR)) != 0;
  peer_has_closed_ |= is_broken_ || (events & EPOLLRDHUP) != 0;
  // In TLS, reading may have waited to write.
  may_read_ |= tls_ || peer_has_closed_ || (events & EPOLLIN) != 0;
}

Transport::Moved Transport::read(std::span<char> into) {
  if (!may_read_) return 0;
  if (tls_) {
    ::ERR_clear_error();
    const Moved moved =
        tls_result(::SSL_read(tls_.get(), into.data(), static_cast<int>(into.size())));
    may_read_ = moved != 0;
    return moved;
  }
  const ssize_t size = ::recv(socket_.get(), into.data(), into.size(), 0);
  // A short read has emptied the socket, so more bytes will bring another event.
  may_read_ = size == std::ssize(into) || peer_has_closed_;
  if (size > 0) return size;
  return size < 0 && errno == EAGAIN ? Moved{0} : std::nullopt;
}

Transport::Moved Transport::write(std::string_view bytes) {
  if (tls_) {
    ::ERR_clear_error();
    return tls_result(::SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())));
  }
  const ssize_t size = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (size >= 0) return size;
  return errno == EAGAIN ? Moved{0} : std::nullopt;
}

Transport::Moved Transport::tls_result(int result) {
  if (result > 0) return result;
  const int error = ::SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  if (error == SSL_ERROR_SSL && ERR_GET_REASON(::ERR_peek_error()) == SSL_R_HTTP_REQUEST) {
    tls_.reset();
    throw HttpError{400, "this port takes TLS; use https://"};
  }
  return std::nullopt;
}

void Transport::end_writing() {
  if (tls_) ::SSL_shutdown(tls_.get());
  tls_.reset();
  ::shutdown(socket_.get(), SHUT_WR);
  may_read_ = true;
}

void Transport::abort() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace sakia::impl
