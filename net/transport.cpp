#include "net/transport.hpp"

#include "core/text.hpp"
#include "net/http/http_message.hpp"
#include "net/openssl.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace sakia::impl {

TlsContext::TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key)
    : context_{::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free} {
  SSL_CTX* context = context_.get();
  if (context == nullptr) throw Error{"cannot set up TLS: " + take_openssl_error()};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // By default it would ask the terminal for a passphrase.
  ::SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (::SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    throw UsageError{"cannot use the certificate " + quote(certificate.native()) + ": " +
                     take_openssl_error() + "; it must be a PEM file"};
  }
  if (::SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(context) != 1) {
    throw UsageError{"cannot use the key " + quote(key.native()) + ": " + take_openssl_error() +
                     "; it must be the certificate's, in a PEM file with no passphrase"};
  }
}

TlsContext::TlsContext(ssl_ctx_st& context) : context_{&context, ::SSL_CTX_free} {
  ::SSL_CTX_up_ref(&context);
}

TlsContext TlsContext::choosing(std::vector<TlsContext> choices) {
  using Choices = std::vector<TlsContext>;
  const auto choose = +[](SSL* tls, int* /*alert*/, void* all) {
    const char* name = ::SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    if (name == nullptr) return SSL_TLSEXT_ERR_OK;
    for (const TlsContext& choice : *static_cast<const Choices*>(all)) {
      X509* certificate = ::SSL_CTX_get0_certificate(choice.context_.get());
      if (::X509_check_host(certificate, name, 0, 0, nullptr) != 1) continue;
      ::SSL_set_SSL_CTX(tls, choice.context_.get());
      break;
    }
    return SSL_TLSEXT_ERR_OK;
  };
  const auto all = std::make_shared<Choices>(std::move(choices));
  TlsContext first = all->front();
  SSL_CTX_set_tlsext_servername_callback(first.context_.get(), choose);
  SSL_CTX_set_tlsext_servername_arg(first.context_.get(), all.get());
  first.context_ = {all, first.context_.get()};
  return first;
}

TlsContext TlsContext::trusting(const std::optional<std::filesystem::path>& authority) {
  const std::shared_ptr<SSL_CTX> owner{::SSL_CTX_new(::TLS_client_method()), ::SSL_CTX_free};
  SSL_CTX* context = owner.get();
  if (context == nullptr) throw Error{"cannot set up TLS: " + take_openssl_error()};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  ::SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (!authority) {
    ::SSL_CTX_set_default_verify_paths(context);
  } else if (::SSL_CTX_load_verify_file(context, authority->c_str()) != 1) {
    throw UsageError{"cannot use the CA " + quote(authority->native()) + ": " +
                     take_openssl_error() + "; it must be a certificate in a PEM file"};
  }
  return TlsContext{*context};
}

void Transport::FreeTls::operator()(ssl_st* tls) const { ::SSL_free(tls); }

Transport::Transport(Fd socket, const std::optional<TlsContext>& tls) : socket_{std::move(socket)} {
  if (!tls) return;
  start_tls(*tls);
  ::SSL_set_options(tls_.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  ::SSL_set_accept_state(tls_.get());
}

Transport::Transport(Fd socket, const std::optional<TlsContext>& tls,
                     const std::string& server_name)
    : socket_{std::move(socket)} {
  if (!tls) return;
  start_tls(*tls);
  ::SSL_set_connect_state(tls_.get());
  if (server_name.empty()) return;
  // An address is checked too, but must not be sent as a name.
  if (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(tls_.get()), server_name.c_str()) == 1) {
    return;
  }
  if (::SSL_set1_host(tls_.get(), server_name.c_str()) != 1 ||
      SSL_set_tlsext_host_name(tls_.get(), server_name.c_str()) != 1) {
    throw Error{"cannot start TLS with " + quote(server_name) + ": " + take_openssl_error()};
  }
}

void Transport::start_tls(const TlsContext& tls) {
  tls_.reset(::SSL_new(tls.context_.get()));
  if (!tls_ || ::SSL_set_fd(tls_.get(), socket_.get()) != 1) {
    throw Error{"cannot start TLS: " + take_openssl_error()};
  }
  ::SSL_set_options(tls_.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                               SSL_MODE_RELEASE_BUFFERS);
  ::SSL_set_read_ahead(tls_.get(), 1);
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
  return size < 0 ? system_failure() : std::nullopt;
}

Transport::Moved Transport::write(std::string_view bytes) {
  if (tls_) {
    ::ERR_clear_error();
    return tls_result(::SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())));
  }
  const ssize_t size = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (size >= 0) return size;
  return system_failure();
}

Transport::Moved Transport::system_failure() {
  if (errno == EAGAIN) return 0;
  return fail(std::generic_category().message(errno));
}

Transport::Moved Transport::fail(std::string cause) {
  if (failure_.empty()) failure_ = std::move(cause);
  return std::nullopt;
}

Transport::Moved Transport::tls_result(int result) {
  if (result > 0) return result;
  const int error = ::SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  if (error == SSL_ERROR_SSL && ERR_GET_REASON(::ERR_peek_error()) == SSL_R_HTTP_REQUEST) {
    tls_.reset();
    throw HttpError{400, "this port takes TLS; use https://"};
  }
  if (error == SSL_ERROR_ZERO_RETURN) return std::nullopt;
  if (error == SSL_ERROR_SYSCALL) return fail(std::generic_category().message(errno));
  const long verdict = ::SSL_get_verify_result(tls_.get());
  if (verdict != X509_V_OK) {
    return fail(std::string{"its certificate is refused: "} +
                ::X509_verify_cert_error_string(verdict));
  }
  if (ERR_GET_REASON(::ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
    return fail("the connection was cut");
  }
  return fail("TLS failed: " + take_openssl_error());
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
