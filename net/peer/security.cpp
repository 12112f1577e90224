#include "net/peer/security.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "net/openssl.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace sakia::impl {
namespace {

/// Peers would refuse it too, but could not say as clearly why.
void check_own_certificate(SSL_CTX* context, const NodeTlsFiles& files) {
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
    throw UsageError{"cannot use the certificate " + quote(files.certificate.native()) + ": " +
                     ::X509_verify_cert_error_string(::X509_STORE_CTX_get_error(check.get())) +
                     "; it must be in date, for servers and clients, and from the CA in " +
                     quote(files.authority.native())};
  }
}

}  // namespace

PeerSecurity PeerSecurity::insecure() {
  PeerSecurity security;
  security.is_insecure_ = true;
  return security;
}

PeerSecurity::PeerSecurity(const NodeTlsFiles& files)
    : tls_{::SSL_CTX_new(::TLS_method()), ::SSL_CTX_free} {
  SSL_CTX* context = tls_.get();
  if (context == nullptr) throw Error{"cannot set up TLS: " + take_openssl_error()};
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  ::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
  ::SSL_CTX_set_num_tickets(context, 0);
  ::SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_read_ahead(context, 1);
  ::SSL_CTX_set_default_read_buffer_len(context, 128 * limits::kib);
  ::SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);

  const auto refuse = [](const char* what, const std::filesystem::path& path, const char* rule) {
    throw UsageError{std::string{"cannot use the "} + what + " " + quote(path.native()) + ": " +
                     take_openssl_error() + "; it must be " + rule};
  };
  if (::SSL_CTX_load_verify_file(context, files.authority.c_str()) != 1) {
    refuse("CA", files.authority, "a certificate in a PEM file");
  }
  if (::SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    refuse("certificate", files.certificate, "a PEM file");
  }
  if (::SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(context) != 1) {
    refuse("key", files.key, "the certificate's, in a PEM file with no passphrase");
  }
  check_own_certificate(context, files);
}

void PeerSecurity::check_listening(const Address& address) const {
  if (NumericAddress{address}.is_loopback || tls_ || is_insecure_) return;
  throw UsageError{"will not listen for other nodes on " + to_string(address) +
                   " without TLS, since whoever reaches it could read objects and run functions;"
                   " give this node a certificate, or allow an insecure cluster"};
}

Listener PeerSecurity::listen(const Address& address) const {
  check_listening(address);
  return Listener::open(address);
}

NumericAddress::NumericAddress(const Address& address) {
  auto& v4 = reinterpret_cast<sockaddr_in&>(storage);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(storage);
  if (::inet_pton(AF_INET, address.host.c_str(), &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    v4.sin_port = htons(address.port);
    size = sizeof v4;
    is_loopback = ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  } else if (::inet_pton(AF_INET6, address.host.c_str(), &v6.sin6_addr) == 1) {
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(address.port);
    size = sizeof v6;
    is_loopback = IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
  } else {
    throw UsageError{quote(address.host) + " is not an IP address, such as 10.0.0.1"};
  }
}

}  // namespace sakia::impl
