#pragma once

#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/remote/version_context.hpp"

#include <map>

namespace sakia::impl {

/// A coordinator's side of a version: the workers that have it loaded, each with a **remote shard**
/// of its engine. The `CheckpointCoordinator` hears of a commit batch or an end only once all its
/// objects are on this node, and only from the remote shard's present epoch.
class RemoteShardManager {
 public:
  RemoteShardManager(VersionContext& context, CheckpointCoordinator& checkpoint_coordinator,
                     message::Open open);
  RemoteShardManager(const RemoteShardManager&) = delete;
  /// Has the workers unload it.
  ~RemoteShardManager();

  void on(NodeId from, const message::Ready& ready);
  void on(NodeId from, const message::CannotLoad& refusal);
  /// With `has_locators`, the owner shard waits for `Fetched`.
  void on(NodeId from, message::News& news, bool has_locators);
  void on(NodeId from, message::Answer& answer);
  void on(NodeId from, const message::Spans& spans) const;
  /// `own_free_slots` is this node's, for that owner shard.
  void on(NodeId from, const message::Want& want, std::int64_t own_free_slots);
  void on_down(NodeId peer, const std::string& reason);

  /// From this node's engine.
  void hear(std::vector<News> news);
  /// That is lost, with all of it that the checkpoint coordinator has not heard.
  void on_own_loss() { own_ = std::make_shared<Own>(); }
  void tell(OwnerId owner, Event event);

  /// For a request that cannot start here soon: a remote shard with more free slots than this node
  /// has.
  OwnerId place(std::int64_t own_free_slots);
  /// So many invocations have found no executor: has more workers load the version.
  void grow(std::size_t demand);
  /// Has two workers load it, if fewer have.
  void keep_some();
  /// Has every worker load it.
  void grow_everywhere() { open_on(SIZE_MAX); }
  /// The workers that have a remote shard.
  [[nodiscard]] const std::map<OwnerId, NodeId>& owners() const { return owners_; }

 private:
  /// What is told of a `PutInto` or an `Inspect`. Whoever asked reads it once it is let go of.
  using Question = std::variant<std::shared_ptr<PutResult>, std::shared_ptr<RequestActivity>,
                                std::shared_ptr<AppActivity>>;

  struct Worker {
    std::optional<OwnerId> owner;  ///< None while it loads, or starts again.
    std::uint64_t epoch = 0;
    std::map<RemoteTaskId, Question> questions;
  };
  struct Refusal {
    Time retry_at;
    Duration pause{};
  };
  struct Own {
    std::size_t fetching = 0;
    std::vector<News> drains;  ///< Meanwhile.
  };

  using Heard = decltype(message::News::news);
  /// Calls `then` with the same news on local objects, or else `fail`, now or in a later turn.
  void localise(Heard news, std::function<void(Heard)> then,
                std::function<void(VersionContext::Loss)> fail);
  /// Has so many more workers load it.
  void open_on(std::size_t count);
  void hear_own(News news);
  void hear(Worker& worker, Heard news);
  /// Null unless that remote shard still stands.
  Worker* find(OwnerId owner);
  void lose(NodeId node, Worker& worker, const std::string& cause);
  RemoteTaskId ask(Worker& worker, Question question);

  VersionContext& context_;
  PeerOutbox& outbox_;
  CheckpointCoordinator& checkpoint_coordinator_;
  const message::Open open_;
  std::map<NodeId, Worker> workers_;
  std::map<OwnerId, NodeId> owners_;
  std::map<NodeId, Refusal> refusals_;
  Time next_growth_;
  std::shared_ptr<Own> own_ = std::make_shared<Own>();
};

}  // namespace sakia::impl
