#pragma once

#include "actors/remote/version_context.hpp"

#include <deque>
#include <map>
#include <optional>

namespace sakia::impl {

/// A worker's side of scheduling across nodes: the invocations that it runs for other owner shards.
/// Its dispatcher has each under its task ID, as `RequestInfo::remote_task`.
class RemoteTaskRunner {
 public:
  explicit RemoteTaskRunner(VersionContext& context) : context_{context} {}
  RemoteTaskRunner(const RemoteTaskRunner&) = delete;
  /// Declines them all.
  ~RemoteTaskRunner();

  void on(NodeId from, message::Run& run);
  void on(NodeId from, const message::Rerun& rerun);
  void on(NodeId from, const message::MayStart& permit);
  void on(NodeId from, const message::Stop& stop);
  void on(NodeId from, message::Found& found);
  void on_down(NodeId peer);

  /// Sends a task's event to its owner shard.
  void on(Event& event);
  /// Declines a task that has found no executor.
  void on(const to_router::Dequeued& dequeued);
  /// Asks the scheduler for the tasks that have waited too long. Returns when to call it again.
  Time dequeue_waiting(Time now);
  /// If the remote task is stopped first, `done` gets an error.
  void look_up(RemoteTaskId task_id, message::Question question, LookUpHandler done);

  [[nodiscard]] std::size_t size() const { return tasks_.size(); }
  /// Those that the dispatcher does not have yet.
  [[nodiscard]] std::size_t fetching() const { return fetching_; }
  [[nodiscard]] std::size_t count_of(NodeId owner) const;
  /// None once the task has gone.
  [[nodiscard]] std::optional<NodeId> owner_of(RemoteTaskId task_id) const {
    const auto found = tasks_.find(task_id);
    return found == tasks_.end() ? std::nullopt : std::optional{found->second.owner};
  }

 private:
  struct RemoteTask {
    NodeId owner{};
    InvocationKey key;
    bool is_fetching = false;
    bool is_scheduled = false;
    std::map<RemoteTaskId, LookUpHandler> questions{};
  };

  RemoteTask* find(RemoteTaskId task_id);
  void start(RemoteTaskId task_id, Invocation invocation);
  /// Calls `then` with local copies, unless the remote task has gone or is declined for want of
  /// them.
  void fetch(RemoteTaskId task_id, std::vector<ObjectPtr> objects,
             std::function<void(std::vector<ObjectPtr>)> then);
  void commit(RemoteTaskId task_id, Commit done);
  void tell_owner(const RemoteTask& task, Message message);
  void decline(const message::Declined& declined);
  /// Forgets a task, and cancels it if the scheduler has it.
  void erase(RemoteTaskId task_id);

  VersionContext& context_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  std::map<RemoteTaskId, RemoteTask> tasks_;
  std::map<NodeId, std::size_t> counts_;
  std::size_t fetching_ = 0;
  std::deque<std::pair<Time, RemoteTaskId>> patience_;  ///< When each must have begun.
};

}  // namespace sakia::impl
