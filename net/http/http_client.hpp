#pragma once

#include "net/http/http_call.hpp"

#include <functional>
#include <memory>

namespace sakia::impl {

/// An HTTP/1.1 client with no thread of its own, which is driven as an `HttpServer` is. It keeps
/// connections for later calls, and never repeats a call.
class HttpClient {
 public:
  /// Connections that it keeps for each upstream.
  static constexpr std::size_t most_idle = 256;

  /// `wake` asks for a call of `work`.
  explicit HttpClient(std::function<void()> wake);
  ~HttpClient();

  /// `listener` must live as long as the call. Throws `Error` if it cannot begin to connect.
  [[nodiscard]] CallPtr start(const Upstream& upstream, const CallHead& head,
                              CallListener& listener);

  /// Call `poll` while this is readable.
  [[nodiscard]] int fd() const;
  /// Takes the sockets' news, and does `work`.
  void poll();
  void work();
  /// When to call `work` at the latest, by `uptime`. `poll` and `work` may change it.
  [[nodiscard]] Duration deadline() const;

  /// Open ones, idle or not.
  [[nodiscard]] std::size_t connections() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
