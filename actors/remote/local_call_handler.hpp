#pragma once

#include "actors/coordinator/child_handover.hpp"
#include "actors/remote/replication_transport.hpp"
#include "actors/remote/version_context.hpp"

#include <deque>
#include <map>

namespace sakia::impl {

/// Takes what a local endpoint has counted. `dispatcher` may be null.
message::Demand take_demand(LocalEndpoint& endpoint, const SchedulerStatus& scheduler);

/// A remote shard's **edge requests**: synchronous calls that its own node has taken, and of which
/// the coordinator hears only what must last. If all of that is in eventual collections, the node
/// stores it by itself, and so an **orphan**, which has lost its coordinator, can go on with those.
class LocalCallHandler {
 public:
  LocalCallHandler(VersionContext& context, ReplicationTransport& replication_transport,
                   NodeId coordinator, message::Open open);
  LocalCallHandler(const LocalCallHandler&) = delete;
  ~LocalCallHandler() {
    withdraw();
    abandon_children();
  }

  void on(const message::Routes& routes);
  void on(const message::Accepted& accepted);
  /// `outcome` is read once its last owner has let go. Until then it says what has become of it.
  void begin(CheckpointPtr first, std::shared_ptr<Outcome> outcome);
  void begin(to_coordinator::StoreCall start);
  /// Takes what is about edge requests out of the engine's news.
  void sift(std::vector<News>& news);
  /// Adds to what the engine is to hear.
  void add_events(std::vector<Event>& events);
  [[nodiscard]] bool has_events() const { return !unsent_.empty(); }
  [[nodiscard]] bool has_requests() const { return !edge_requests_.empty(); }
  /// The engine is gone.
  void lose();

  /// Returns false if there is nothing that it could serve.
  bool become_orphan();
  [[nodiscard]] bool is_orphan() const { return is_orphan_; }
  /// An orphan is to take no more calls after that time.
  void give_up_at(Time time) { give_up_at_ = std::min(give_up_at_, time); }
  [[nodiscard]] bool is_done() const { return is_orphan_ && !is_posted_ && is_idle(); }

  void advance(Time now);
  [[nodiscard]] Time next_timer() const { return report_at_; }

 private:
  void post(std::vector<NodeId> targets, std::vector<bool> is_served);
  void withdraw();
  [[nodiscard]] bool is_idle() const {
    return edge_requests_.empty() && endpoint_.use_count() == 1;
  }
  /// Returns false if the coordinator must store it.
  bool keep_here(news::CommitBatch& commit_batch);
  /// Has the coordinator store those that are new, so that their children start even if the parent
  /// ends or this node is lost.
  void pass_on(std::vector<DetachedCall> calls, Changes& changes);
  void answer(Ended ended);
  /// Has this node start the children in a checkpoint, which the coordinator never sees.
  void start_children(const CheckpointPtr& checkpoint);
  /// Goes on with the request's `fetching_parents_`, until one has inputs on another node.
  void start_fetched_children(RequestId request);
  ChildCaller caller();
  void abandon_children();

  VersionContext& context_;
  PeerOutbox& outbox_;
  ReplicationTransport& replication_transport_;
  const NodeId coordinator_;
  const message::Open open_;
  const std::shared_ptr<LocalEndpoint> endpoint_ = std::make_shared<LocalEndpoint>(
      context_.app, context_.outbox.options.cluster.new_origin(context_.app.plan->spec.name));

  std::map<RequestId, std::shared_ptr<Outcome>> edge_requests_;
  std::map<RemoteTaskId, std::shared_ptr<std::string>> starts_;
  std::vector<Ended> storing_;  ///< They are answered once the last commit batch is stored.
  std::vector<CheckpointPtr> storing_parents_;  ///< Their children start then.
  /// A delta has only the new calls, so it must not overtake one whose inputs are being fetched.
  std::map<RequestId, std::deque<CheckpointPtr>> fetching_parents_;
  std::map<RequestId, ChildHandover> parents_;
  std::map<RequestId, std::uint64_t> last_passed_calls_;  ///< Their numbers, by parent.
  std::vector<Event> unsent_;
  bool is_posted_ = false;
  std::optional<std::uint64_t> to_return_;  ///< The number of the `Routes` that ended that.
  bool is_orphan_ = false;
  Time give_up_at_ = never;
  Time report_at_ = never;
  std::shared_ptr<int> life_ = std::make_shared<int>();  ///< Of the engine.
};

}  // namespace sakia::impl
