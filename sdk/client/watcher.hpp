#pragma once

#include "buckets/outcome.hpp"
#include "sdk/client/connection.hpp"

#include <curl/curl.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace sakia::impl::remote {

/// Waits for any number of requests on one thread, over at most `limits::client_polls` connections,
/// on which they take turns. Thread-safe.
class Watcher {
 public:
  /// Called once, on the watcher's thread. It must not throw. If the request's end cannot be
  /// learned, it gets a failure that says so.
  using Handler = std::function<void(Outcome)>;

  /// `connection` must outlive it.
  explicit Watcher(Connection& connection);
  ~Watcher();

  /// The first call starts the thread. Returns false, and drops `handler`, once it is stopping.
  bool watch(std::string request, std::string app, Handler handler);
  /// Waits until the handlers of that app's requests have returned, and says whether they have.
  bool await_handlers(const std::string& app, std::optional<Duration> limit);
  /// Calls the handlers that are left, and ends the thread.
  void stop();

 private:
  struct Watched {
    std::string request;
    std::string app;
    Handler handler;
  };
  struct Poll;

  void run();
  /// False once it is stopping.
  bool start_polls(std::size_t most);
  void conclude(CURL* handle, CURLcode code);
  void end(Watched watched, Outcome outcome);
  void give_up(Watched watched, const std::string& cause);
  void give_up_all(const std::string& cause);

  Connection& connection_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;

  // Only for `thread_`.
  std::map<CURL*, std::unique_ptr<Poll>> polls_;
  ReconnectPolicy patience_;
  Duration paused_until_{};

  std::mutex mutex_;  ///< Guards what follows.
  std::condition_variable has_ended_;
  std::deque<Watched> queued_;
  std::map<std::string, std::size_t> open_by_app_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sakia::impl::remote
