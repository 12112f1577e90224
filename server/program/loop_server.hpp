#pragma once

#include "actors/loop.hpp"
#include "net/http_server.hpp"

#include <atomic>
#include <functional>
#include <future>
#include <optional>

namespace sakia::impl {

/// Runs an `HttpServer` on a node's loop, so that a call wakes no thread between its socket and its
/// executor. Its owner is another thread.
class LoopServer final : private Loop::Member, private Loop::Job {
 public:
  explicit LoopServer(Loop& loop) : loop_{loop} {}
  LoopServer(const LoopServer&) = delete;
  ~LoopServer() { stop({}); }

  /// Once. The handler must live until `stop`.
  void start(Fd listener, std::optional<TlsContext> tls, HttpLimits limits, HttpHandler& handler);
  /// Returns once every response is sent, or after `patience`.
  void stop(Duration patience);

  /// Only for the handler.
  [[nodiscard]] HttpStatistics statistics() const { return server_->statistics(); }

 private:
  /// Returns when `action` has run, and throws what that throws.
  void on_loop(std::function<void()> action);
  void wake();
  void after_work();

  void run() override;
  void on_readable() override;
  void on_alarm() override;

  Loop& loop_;
  std::optional<HttpServer> server_;
  std::atomic<bool> is_posted_{false};
  std::optional<std::promise<void>> stopped_;
};

}  // namespace sakia::impl
