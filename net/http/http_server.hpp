#pragma once

#include "core/fd.hpp"
#include "net/http/http_limits.hpp"
#include "net/http/http_server_group.hpp"
#include "net/http/responder.hpp"
#include "net/tls_context.hpp"

#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

class Loop;

struct HttpStatistics {
  std::uint64_t connections = 0;
  std::map<int, std::uint64_t> responses;  ///< By status.
};

/// An HTTP/1.1 server on a loop. Make, use and destroy it on the loop's thread. No call blocks, and
/// each connection does a bounded amount of work in a turn.
class HttpServer {
 public:
  HttpServer(Loop& loop, Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
             HttpHandler& handler);
  /// The server of `group` with that index. One of them has the `listener`, and gives each new
  /// connection to the least loaded; the others get an empty one. All have the same `tls`.
  HttpServer(Loop& loop, std::shared_ptr<HttpServerGroup> group, std::size_t index, Fd listener,
             std::optional<TlsContext> tls, HttpLimits limits, HttpHandler& handler);
  ~HttpServer();

  /// Stops listening, answers 503 to who still waits, and closes each connection once all is sent.
  /// That includes those which are on their way from a sibling.
  void stop();
  [[nodiscard]] bool has_stopped() const;

  /// Without its siblings'.
  [[nodiscard]] HttpStatistics statistics() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
