#pragma once

#include "buckets/journal/redis/connection.hpp"
#include "buckets/journal/redis/settings.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::redis {

/// What the script has answered.
class Answer {
 public:
  explicit Answer(Reply reply) : reply_{std::move(reply)} {}

  [[nodiscard]] std::size_t size() const { return reply_->elements; }
  /// Empty past the end.
  std::string_view operator[](std::size_t at) const {
    return at < size() ? text_of(*reply_->element[at]) : std::string_view{};
  }

 private:
  Reply reply_;
};

/// Runs the script on one store's keys. It connects again and repeats a command for as long as its
/// patience lasts, and checks the server's settings with each connection. Calls throw `Error`, and
/// come from one thread at a time.
class Session {
 public:
  Session(RedisSettings settings, const std::string& prefix);

  /// Repeats it while the answer is `again`.
  Answer run(const std::vector<std::string_view>& arguments);
  /// Null if it is gone.
  Reply chunk(std::string_view name);
  /// Any command that may be repeated.
  Reply call(std::vector<std::string_view>& command);

  /// Whether the last `run` sent a command to which no answer came.
  [[nodiscard]] bool has_lost_answer() const { return has_lost_answer_; }
  [[nodiscard]] bool is_connected() const { return connection_.has_value(); }
  /// The server's `appendfsync` at its worst, or empty if it does not tell.
  [[nodiscard]] const std::string& sync_policy() const { return sync_policy_; }
  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[noreturn]] void fail(const std::string& reason) const;

 private:
  void connect(Duration deadline);
  void check_server(std::string_view info) const;
  /// Throws for an error from Redis: `Interrupted` if it will pass.
  [[nodiscard]] Reply accept(Reply reply) const;

  const RedisSettings settings_;
  const std::string name_;
  std::vector<std::string> keys_;
  std::optional<Connection> connection_;
  std::string script_hash_;
  std::string sync_policy_;
  bool has_lost_answer_ = false;
};

}  // namespace sakia::impl::redis
