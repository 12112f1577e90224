#pragma once

#include "actors/node.hpp"
#include "sdk/runtime/shard_chooser.hpp"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

namespace sakia::impl {

/// An app that the first shard has loaded, and its handles on the shards that have had its calls.
class EmbeddedApp {
 public:
  EmbeddedApp(AppHandle loaded, std::size_t shards);

  [[nodiscard]] const AppHandle& loaded() const { return loaded_; }

 private:
  friend class EmbeddedShards;

  const AppHandle loaded_;
  const bool is_spread_;
  std::vector<std::atomic<const AppHandle*>> handles_;  ///< By shard. Null until that has joined.
  std::deque<AppHandle> joined_;
  std::atomic<std::uint64_t> placed_{0};  ///< Its calls so far, if they are spread.
};

/// The shards of an embedded runtime. Those after the first start when they get their first call.
/// Thread-safe.
class EmbeddedShards {
 public:
  EmbeddedShards(NodeOptions options, std::size_t most);
  EmbeddedShards(const EmbeddedShards&) = delete;
  ~EmbeddedShards();

  Node& first() { return *nodes_.front(); }
  [[nodiscard]] std::size_t most() const { return nodes_.size(); }

  /// Picks the shard for a call, which counts there until `on_end`.
  std::size_t place(EmbeddedApp& app);
  void on_end(std::size_t shard) {
    if (most() > 1) chooser_.on_end(shard);
  }

  // These two take a shard that `place` has given for that app.
  void start_request(const EmbeddedApp& app, std::size_t shard, RequestStart start);
  void cancel(const EmbeddedApp& app, std::size_t shard, RequestId request);

  void drain(const EmbeddedApp& app, std::optional<Duration> timeout);

 private:
  /// Starts the shard if need be. Returns false if the system allows no further thread.
  bool join(EmbeddedApp& app, std::size_t shard);

  const NodeOptions options_;
  ShardChooser chooser_;
  std::mutex joining_;
  std::vector<std::optional<Node>> nodes_;
  std::size_t started_ = 1;
  std::atomic<std::size_t> usable_;  ///< Those that have started, and the next.
};

}  // namespace sakia::impl
