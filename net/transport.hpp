// The bytes of a connection, plain or in TLS.
#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct ssl_ctx_st;
struct ssl_st;

namespace sakia::impl {

/// Certificates, and whom to trust, for TLS 1.2 and later. Copies share it.
class TlsContext {
 public:
  /// A server's. Both files are PEM; the first may go on with the chain. Throws `UsageError`.
  TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key);
  /// Shares one that was set up elsewhere, such as for mutual TLS.
  explicit TlsContext(ssl_ctx_st& context);
  /// A server's, with the first of them whose certificate is for the name that a client asks for,
  /// or else the first of all.
  static TlsContext choosing(std::vector<TlsContext> choices);
  /// A client's, which trusts the CAs in that PEM file, or else the system's. Throws `UsageError`.
  static TlsContext trusting(const std::optional<std::filesystem::path>& authority);

 private:
  friend class Transport;

  std::shared_ptr<ssl_ctx_st> context_;
};

/// A connection's socket. No call blocks. One thread at a time may use it.
class Transport {
 public:
  /// How many bytes were moved, which is 0 if it must wait for the socket. None once it has ended.
  using Moved = std::optional<std::size_t>;

  /// For a server.
  Transport(Fd socket, const std::optional<TlsContext>& tls);
  /// For a client, whose socket may still be connecting. The server's certificate must be for
  /// `server_name`, unless that is empty.
  Transport(Fd socket, const std::optional<TlsContext>& tls, const std::string& server_name);

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool has_tls() const { return tls_ != nullptr; }

  /// Takes what an edge-triggered epoll has reported.
  void on_events(std::uint32_t events);
  /// Whether the peer will send no more than it has.
  [[nodiscard]] bool peer_has_closed() const { return peer_has_closed_; }
  /// Whether it can receive no more either.
  [[nodiscard]] bool is_broken() const { return is_broken_; }
  /// Why it has ended. Empty if the peer has closed it in good order.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// Throws `HttpError` if the peer speaks plain HTTP in place of TLS, and then does so too.
  Moved read(std::span<char> into);
  /// After 0, the next call must have the same bytes.
  Moved write(std::string_view bytes);
  /// Sends the end of the stream. What is read afterwards is only good for discarding.
  void end_writing();
  /// Makes closing drop what is unsent.
  void abort();

 private:
  struct FreeTls {
    void operator()(ssl_st* tls) const;
  };

  void start_tls(const TlsContext& tls);
  Moved tls_result(int result);
  Moved system_failure();
  Moved fail(std::string cause);

  Fd socket_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  std::string failure_;
  bool may_read_ = true;
  bool peer_has_closed_ = false;
  bool is_broken_ = false;
};

}  // namespace sakia::impl
