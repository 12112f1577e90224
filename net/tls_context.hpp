#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

struct ssl_ctx_st;

namespace sakia::impl {

/// Certificates, and whom to trust, for TLS 1.2 and later. Copies share it. All files are PEM, and
/// are read once. A certificate's file may go on with the chain. The makers throw `UsageError`.
class TlsContext {
 public:
  using Path = std::filesystem::path;

  /// A server's.
  TlsContext(const Path& certificate, const Path& key);
  /// A server's, with the first of them whose certificate is for the name that a client asks for,
  /// or else the first of all.
  static TlsContext choosing(std::vector<TlsContext> choices);
  /// A client's, which trusts the CAs in that file, or else the system's.
  static TlsContext trusting(const std::optional<Path>& authority);
  /// For both sides of TLS 1.3, where each needs a certificate from `authority`.
  static TlsContext mutual(const Path& authority, const Path& certificate, const Path& key);

  [[nodiscard]] ssl_ctx_st* native() const { return context_.get(); }

 private:
  TlsContext();
  void use(const Path& certificate, const Path& key) const;

  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace sakia::impl
