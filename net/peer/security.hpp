#pragma once

#include "net/listener.hpp"
#include "net/tls_context.hpp"

#include <sys/socket.h>

#include <filesystem>
#include <optional>

namespace sakia::impl {

/// All are PEM.
struct NodeTlsFiles {
  std::filesystem::path authority;    ///< The CAs to trust: one, or more while one is replaced.
  std::filesystem::path certificate;  ///< It may go on with the chain.
  std::filesystem::path key;          ///< With no passphrase.
};

/// How both of a node's ports protect their connections. Copies share it. Thread-safe.
class PeerSecurity {
 public:
  /// No TLS, and so only for loopback.
  PeerSecurity() = default;
  /// No TLS, on any address.
  static PeerSecurity insecure();
  /// TLS 1.3, with a certificate from the CA on both sides. Whoever has one is trusted as a node,
  /// under any name. Reads the files once. Throws `UsageError`.
  explicit PeerSecurity(const NodeTlsFiles& files);

  /// Throws `UsageError` if these settings are not enough to listen there.
  void check_listening(const Address& address) const;
  /// Checks that first. Throws `Error`.
  [[nodiscard]] Listener listen(const Address& address) const;

  [[nodiscard]] const std::optional<TlsContext>& tls() const { return tls_; }

 private:
  std::optional<TlsContext> tls_;
  bool is_insecure_ = false;
};

/// An address as the kernel takes it.
struct NumericAddress {
  /// Throws `UsageError` if the host is a name.
  explicit NumericAddress(const Address& address);

  sockaddr_storage storage{};
  socklen_t size = 0;
  bool is_loopback = false;
};

}  // namespace sakia::impl
