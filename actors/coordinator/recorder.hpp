#pragma once

#include "actors/coordinator/trigger_feed.hpp"
#include "buckets/checkpoint.hpp"
#include "buckets/work.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

class AppStore;
struct CollectionCatalog;

/// A version of an app on a server. Later ones have higher numbers.
struct Deployment {
  AppId app{};
  std::uint64_t number = 0;
  std::string hash{};  ///< In a cluster, other nodes ask for its code by these two.
  /// The app's, if this version has collections. It is the same for all that are loaded together.
  std::shared_ptr<CollectionCatalog> catalog{};
};

/// A child request to start. Its parent and its number name it, so it starts only once.
struct ChildStart {
  ChildCall call;  ///< Its `app` is set.
  Parent parent;
  std::optional<Duration> timeout{};  ///< None: the server's default.
  std::uint64_t parent_version = 0;   ///< Its `Deployment::number`, if that is known.
};

/// Where a parent runs.
struct ChildCaller {
  std::string app;
  std::shared_ptr<AppStore> store;
  std::function<void(event::ChildResult)> answer;  ///< It takes effect in a later turn.
  bool is_resumed = false;  ///< An earlier run of the parent may have started the child.
  bool is_at_edge = false;  ///< Another node coordinates its app, and does not know of it.
};

/// A server's ear on its node. Calls come on the node's thread, in order, and must neither block
/// nor throw. Each request ends in exactly one of them, unless the node is destroyed first.
class Recorder {
 public:
  /// Requests have ended, with no effect that waits to be stored.
  virtual void on_ended(std::vector<Ended> ended) = 0;

  /// Stores `changes` after all earlier ones, and then calls `stored`, from any thread, while the
  /// node lives. An engine has one such call open at a time. The requests in `ended` must not be
  /// answered before that, and those in `fired` start after it. With either call, it sees to it
  /// that the `Ended::unstarted` children start.
  virtual void record(Changes changes, std::function<void()> stored) = 0;

  /// How all the sinks of that version's app stand now.
  virtual void on_sinks(std::uint64_t /*deployment*/, std::vector<SinkStatus> /*sinks*/) {}

  /// A stored checkpoint has that call. It comes again whenever the parent goes on from there.
  virtual void start_child(ChildStart /*start*/, const ChildCaller& /*caller*/) {}
  /// A request that has called others has left this node. It comes before its end is told.
  virtual void abandon_children(RequestId /*parent*/) {}

  /// Whether another shard has the cross-request triggers. It then gets what `feed` does.
  [[nodiscard]] virtual bool feeds_triggers() const { return false; }
  virtual void feed(const std::string& /*app*/, TriggerFeed /*feed*/) {}

 protected:
  ~Recorder() = default;
};

}  // namespace sakia::impl
