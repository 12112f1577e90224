#pragma once

#include "net/http/responder.hpp"
#include "server/log/server_log.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace sakia::impl {

/// A thread for responses that would hold up the node: long JSON, metrics and the log. Thread-safe.
class Reporter {
 public:
  explicit Reporter(ServerLog& log);
  ~Reporter();

  /// Answers with what `make` returns, if anything, unless the client has gone by then.
  void answer(Responder responder, std::function<std::optional<HttpResponse>()> make);
  /// Answers once the log has such a line, or after `wait`.
  void answer_from_log(Responder responder, LogQuery query, Duration wait);

  [[nodiscard]] ServerLog& log() const { return log_; }

 private:
  struct Task {
    Responder responder;
    /// With nothing, it is tried again after a new line of the log, and at the deadline if that is
    /// still to come.
    std::function<std::optional<HttpResponse>(bool is_last)> attempt;
    std::chrono::steady_clock::time_point deadline;
  };

  void add(Task task);
  void run();

  ServerLog& log_;
  std::mutex mutex_;  ///< Guards the next three.
  std::vector<Task> added_;
  bool has_line_ = false;
  bool is_stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace sakia::impl
