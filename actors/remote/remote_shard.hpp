#pragma once

#include "actors/remote/version_context.hpp"

#include <deque>
#include <map>
#include <optional>

namespace sakia::impl {

/// A worker's side of a version that another node coordinates. It stands where the
/// `CheckpointCoordinator` would: its engine hears the coordinator's events, and the coordinator
/// gets its news.
class RemoteShard {
 public:
  /// `files` is only held.
  RemoteShard(VersionContext& context, NodeId coordinator, std::shared_ptr<void> files);
  RemoteShard(const RemoteShard&) = delete;

  [[nodiscard]] NodeId coordinator() const { return coordinator_; }
  std::shared_ptr<void> take_files() { return std::move(files_); }

  void on(message::Tell& told);
  void on(const message::Restart& restart);
  void on(const message::Fetched& fetched) { pinned_.erase(fetched.task_id); }
  void on(const message::Shortlist& list);

  /// From its engine.
  void hear(std::vector<News> news);
  /// The engine is gone, and the coordinator is to hear of a new epoch.
  void lose(const std::string& cause);
  std::vector<Event> take_events() { return std::exchange(unsent_, {}); }
  [[nodiscard]] bool has_events() const { return !unsent_.empty(); }
  /// Whether the coordinator has been told of the present epoch.
  [[nodiscard]] bool is_announced() const { return ready_at_ == never; }
  /// Of an attempt on this node. `owner` is that of its remote task, if that is still here.
  void add(message::Span span, std::optional<NodeId> owner);
  /// From a worker that runs invocations for this shard.
  void on(NodeId from, message::Spans& spans);

  /// So many invocations have found no worker.
  void want(std::size_t count);
  /// Its free slots, as the coordinator counts it, may have changed.
  void note_free_slots(std::int64_t free_slots);
  /// At the end of each turn. It may make the coordinator an addressee.
  void report(Time now, std::int64_t free_slots);
  [[nodiscard]] Time next_timer() const { return std::min(ready_at_, report_at_); }
  [[nodiscard]] std::size_t pinned_count() const { return pinned_.size(); }

 private:
  /// Is sent to the coordinator once its last owner lets go.
  template <class T>
  std::shared_ptr<T> answer(RemoteTaskId task_id, T initial);
  void tell(decltype(message::News::news) news);
  void queue(NodeId to, message::Span span);
  void plan_report(Duration delay);

  VersionContext& context_;
  PeerOutbox& outbox_;
  const NodeId coordinator_;
  std::shared_ptr<void> files_;

  std::uint64_t epoch_ = 0;
  Time ready_at_;  ///< When to tell of it; `never` once that is done.
  Time last_loss_;
  std::string cause_;
  std::map<const void*, RemoteTaskId> unanswered_;
  std::vector<Event> unsent_;
  std::map<RemoteTaskId, std::vector<ObjectPtr>>
      pinned_;  ///< Until the coordinator has fetched them.

  /// The owners of the latest remote tasks that have published. An attempt may outlive its task,
  /// and its end must not overtake what went before.
  std::map<RemoteTaskId, NodeId> publishers_;
  std::deque<RemoteTaskId> oldest_publishers_;
  std::int64_t told_free_slots_ = 0;
  Time report_at_ = never;
  Time next_want_;
  Duration want_pause_{};
  const std::shared_ptr<int> life_ = std::make_shared<int>();  ///< Goes before the answers do.
};

}  // namespace sakia::impl
