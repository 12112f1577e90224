#pragma once

#include "actors/remote/version_context.hpp"
#include "actors/scheduler/dispatcher.hpp"

#include <deque>
#include <map>

namespace sakia::impl {

/// A worker's side of scheduling across nodes: the invocations that it runs for other owner shards.
/// Its dispatcher has each under its task ID, as `RequestInfo::remote_task`.
class RemoteTaskRunner {
 public:
  RemoteTaskRunner(VersionContext& context, Dispatcher& dispatcher)
      : context_{context}, dispatcher_{dispatcher} {}
  RemoteTaskRunner(const RemoteTaskRunner&) = delete;
  /// Declines them all.
  ~RemoteTaskRunner();

  void on(NodeId from, message::Run& run);
  void on(NodeId from, const message::Rerun& rerun);
  void on(NodeId from, const message::Stop& stop);
  void on(NodeId from, message::Found& found);
  void on_down(NodeId peer);

  /// Sends a remote task's event to its owner shard. Returns false for an event of this node's
  /// engine.
  bool take(Event& event);
  /// Declines those that have found no executor. Returns when to call it again.
  Time decline_waiting(Time now);
  /// If the remote task is stopped first, `done` gets an error.
  void look_up(RemoteTaskId task_id, message::Question question, LookUpHandler done);

  [[nodiscard]] std::size_t size() const { return task_runner_.size(); }
  /// Those that the dispatcher does not have yet.
  [[nodiscard]] std::size_t fetching() const { return fetching_; }
  [[nodiscard]] std::size_t count_of(NodeId owner) const;

 private:
  struct RemoteTask {
    NodeId owner{};
    InvocationKey key;
    bool is_fetching = false;
    std::map<RemoteTaskId, LookUpHandler> questions{};
  };

  RemoteTask* find(RemoteTaskId task_id);
  void start(RemoteTaskId task_id, Invocation invocation);
  /// Calls `then` with local copies, unless the remote task has gone or is declined for want of
  /// them.
  void fetch(RemoteTaskId task_id, std::vector<ObjectPtr> objects,
             std::function<void(std::vector<ObjectPtr>)> then);
  void commit(RemoteTaskId task_id, Commit done);
  void tell_owner(const RemoteTask& remote_task, Message message);
  void decline(const message::Declined& declined);
  void erase(RemoteTaskId task_id);

  VersionContext& context_;
  Dispatcher& dispatcher_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  std::map<RemoteTaskId, RemoteTask> task_runner_;
  std::map<NodeId, std::size_t> counts_;
  std::size_t fetching_ = 0;
  std::deque<std::pair<Time, RemoteTaskId>> patience_;  ///< When each must have begun.
};

}  // namespace sakia::impl
