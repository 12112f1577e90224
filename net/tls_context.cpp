#include "net/tls_context.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "net/openssl.hpp"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace sakia::impl {
namespace {

[[noreturn]] void refuse_file(const char* what, const std::filesystem::path& path,
                              const char* rule) {
  throw UsageError{std::string{"cannot use the "} + what + " " + quote(path.native()) + ": " +
                   take_openssl_error() + "; it must be " + rule};
}

/// Peers would refuse it too, but could not say as clearly why.
void check_own_certificate(SSL_CTX* context, const std::filesystem::path& authority,
                           const std::filesystem::path& certificate) {
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(context, &chain);
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const Owned<X509_STORE_CTX, ::X509_STORE_CTX_free> check{::X509_STORE_CTX_new()};
    if (!check ||
        ::X509_STORE_CTX_init(check.get(), ::SSL_CTX_get_cert_store(context),
                              ::SSL_CTX_get0_certificate(context), chain) != 1 ||
        ::X509_STORE_CTX_set_purpose(check.get(), purpose) != 1) {
      throw Error{"cannot set up TLS: " + take_openssl_error()};
    }
    if (::X509_verify_cert(check.get()) == 1) continue;
    ::ERR_clear_error();
    throw UsageError{"cannot use the certificate " + quote(certificate.native()) + ": " +
                     ::X509_verify_cert_error_string(::X509_STORE_CTX_get_error(check.get())) +
                     "; it must be in date, for servers and clients, and from the CA in " +
                     quote(authority.native())};
  }
}

}  // namespace

TlsContext::TlsContext() : context_{::SSL_CTX_new(::TLS_method()), ::SSL_CTX_free} {
  if (!context_) throw Error{"cannot set up TLS: " + take_openssl_error()};
  SSL_CTX_set_min_proto_version(native(), TLS1_2_VERSION);
  ::SSL_CTX_set_options(native(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(native(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(native(), 1);
  ::SSL_CTX_set_default_passwd_cb(native(), refuse_passphrase);
}

TlsContext::TlsContext(const Path& certificate, const Path& key) : TlsContext{} {
  use(certificate, key);
}

void TlsContext::use(const Path& certificate, const Path& key) const {
  if (::SSL_CTX_use_certificate_chain_file(native(), certificate.c_str()) != 1) {
    refuse_file("certificate", certificate, "a PEM file");
  }
  if (::SSL_CTX_use_PrivateKey_file(native(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(native()) != 1) {
    refuse_file("key", key, "the certificate's, in a PEM file with no passphrase");
  }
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

TlsContext TlsContext::trusting(const std::optional<Path>& authority) {
  TlsContext context;
  ::SSL_CTX_set_verify(context.native(), SSL_VERIFY_PEER, nullptr);
  if (!authority) {
    ::SSL_CTX_set_default_verify_paths(context.native());
  } else if (::SSL_CTX_load_verify_file(context.native(), authority->c_str()) != 1) {
    refuse_file("CA", *authority, "a certificate in a PEM file");
  }
  return context;
}

TlsContext TlsContext::mutual(const Path& authority, const Path& certificate, const Path& key) {
  TlsContext both = trusting(authority);
  SSL_CTX* context = both.native();
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  ::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
  ::SSL_CTX_set_num_tickets(context, 0);
  ::SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  ::SSL_CTX_set_default_read_buffer_len(context, 128 * limits::kib);
  both.use(certificate, key);
  check_own_certificate(context, authority, certificate);
  return both;
}

}  // namespace sakia::impl
