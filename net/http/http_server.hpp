#pragma once

#include "core/fd.hpp"
#include "net/http/http_limits.hpp"
#include "net/http/responder.hpp"
#include "net/transport.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

struct HttpStatistics {
  std::uint64_t connections = 0;
  std::map<int, std::uint64_t> responses;  ///< By status.
};

/// An HTTP/1.1 server with no thread of its own. One thread makes all calls, of which none blocks,
/// and each does a bounded amount of work for a connection.
class HttpServer {
 public:
  /// `wake` asks for a call of `work`. Any thread may call it, until the server is destroyed.
  HttpServer(Fd listener, std::optional<TlsContext> tls, HttpLimits limits, HttpHandler& handler,
             std::function<void()> wake);
  ~HttpServer();

  /// Call `poll` while this is readable.
  [[nodiscard]] int fd() const;
  /// Takes the sockets' news, and does `work`. Returns whether there was any.
  bool poll();
  void work();
  /// When to call `work` at the latest, by `uptime`. Each call above may change it.
  [[nodiscard]] Duration deadline() const;

  /// Stops listening, answers 503 to who still waits, and closes each connection once all is sent.
  void stop();
  [[nodiscard]] bool has_stopped() const;

  [[nodiscard]] HttpStatistics statistics() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
