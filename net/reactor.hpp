// Asio is slow to compile, so only sources in net/ include this.
#pragma once

#include <sakia/time.hpp>
#include "core/fd.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// A `Loop`'s `io_context`: how it hears of descriptors, and sleeps. It takes no lock, so only the
/// loop's thread may use it, except for `wake`.
///
/// A handler must only note its event, and start no further wait. Otherwise a busy socket could
/// keep `poll` from returning.
class Reactor {
 public:
  /// Throws `Error`.
  Reactor();

  [[nodiscard]] boost::asio::io_context& context() { return context_; }

  /// Calls `on_readable` while `fd` is readable, and makes `fd` non-blocking. With no function,
  /// each write to `fd` only ends a `sleep`. Throws `Error`.
  void watch(int fd, std::function<void()> on_readable);
  void unwatch(int fd) { watches_.erase(fd); }

  /// Handles what has happened. Returns whether there was anything.
  bool poll();
  /// Handles one event, and waits for it for `limit` at most. It may return early.
  void sleep(std::optional<Duration> limit);
  /// Ends a `sleep`, or the next one. Any thread may call it.
  void wake() const;

 private:
  struct Watch;

  void await_readable(const std::shared_ptr<Watch>& watch);
  void call_readable();
  void wake_within(Duration limit);

  boost::asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keeps_running_{
      context_.get_executor()};
  boost::asio::steady_timer timer_{context_};
  bool is_timer_set_ = false;
  bool was_timer_replaced_ = false;
  const Fd wake_;
  std::unordered_map<int, std::shared_ptr<Watch>> watches_;
  std::vector<std::weak_ptr<Watch>> readable_;
};

}  // namespace sakia::impl
