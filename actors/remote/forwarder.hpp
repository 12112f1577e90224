#pragma once

#include "actors/remote/version_context.hpp"

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

namespace sakia::impl {

/// An owner shard's side of scheduling across nodes. It has the invocations that the scheduler has
/// referred to it: it fetches their inputs, or sends them to a worker. Each is in one place at a
/// time, and only messages with its present task ID count.
class Forwarder {
 public:
  explicit Forwarder(VersionContext& context)
      : context_{context}, outbox_{context.outbox}, scheduler_{context.scheduler} {}
  Forwarder(const Forwarder&) = delete;
  /// Stops what runs elsewhere.
  ~Forwarder();

  void apply(Referral referral);
  /// Places what waits, as far as it can. Returns when to call it again.
  Time place(Time now);
  /// How many invocations have waited too long and found no worker, as of then.
  [[nodiscard]] std::size_t unplaced() const { return unplaced_; }
  /// Whether an invocation has lately waited too long for an executor here.
  [[nodiscard]] bool is_pressed(Time now) const { return now < pressed_until_; }
  [[nodiscard]] std::size_t forwarded() const { return forwarded_; }
  /// Those that wait for this node's executors, and that the dispatcher does not have.
  [[nodiscard]] std::size_t waiting() const { return away_.size() - forwarded_; }

  void on(NodeId from, const message::WantsStart& wants);
  void on(NodeId from, const message::Started& started);
  void on(NodeId from, message::Continued& continued);
  void on(NodeId from, message::Committed& committed);
  void on(NodeId from, message::GaveUp& gave_up);
  void on(NodeId from, const message::Declined& declined);
  void on(NodeId from, const message::Ask& ask);
  void on_down(NodeId peer);

  /// For a function that runs on this node.
  void look_up(RequestId request, const message::Question& question, LookUpHandler done);

 private:
  struct Away {
    InvocationPtr invocation;
    RemoteTaskId task_id{};
    Time since;
    std::optional<NodeId> worker{};  ///< None while it waits, or its objects are fetched.
    std::vector<ObjectPtr> looked_up{};
    bool wants_start = false;  ///< Its worker waits for a permit.
  };
  using Aways = std::map<InvocationKey, Away>;

  void on(order::Run& run);
  void on(const order::Rerun& rerun);
  void on(const order::MayStart& permit);
  void on(to_router::Dequeued& dequeued);
  void on(const to_router::Released& released);
  void on(Event& event);
  void on(const event::InspectRequest& inspect);
  void on(const event::InspectApp& inspect);

  void run_here(order::Run run) { scheduler_.send(Order{std::move(run)}); }
  void tell_engine(Event event) { scheduler_.send(std::move(event)); }
  void give_up(const InvocationPtr& invocation, const std::string& cause);

  Away& enter(InvocationPtr invocation);
  Away* find(RemoteTaskId task_id);
  Away* find(NodeId from, RemoteTaskId task_id);
  /// Returns its invocation.
  InvocationPtr leave(Away& away);
  void forward(InvocationPtr invocation, NodeId worker);
  /// Fetches `objects`, and then hands them to `then` with the invocation, if that still matters.
  void pull(InvocationPtr invocation, std::vector<ObjectPtr> objects,
            std::function<void(InvocationPtr, std::vector<ObjectPtr>)> then);
  void pull_and_run(InvocationPtr invocation, std::vector<ObjectPtr> more, Time not_before);
  /// For one that was cut off on another node: gives up its permit, if its function has a rate, and
  /// returns when it may start again.
  Time cut_off(const Invocation& invocation);
  /// A worker for an invocation that has waited since then, and how many it can take.
  std::optional<WorkerLoadTable::Choice> find_worker(Time waiting_since);
  /// Asks the scheduler for the invocations that have waited too long, if a worker can take them.
  void place_overdue();
  /// Among workers with free slots: the one with the most of the inputs, or else with the most free
  /// slots. It fills `bytes` if there is one.
  std::optional<NodeId> pick(const Invocation& invocation, Time waiting_since,
                             ObjectDirectory::BytesByNode& bytes);
  /// Returns false if the first that needs objects must wait.
  bool place_needy(Away& away, bool is_due);

  VersionContext& context_;
  PeerOutbox& outbox_;
  SchedulerLink& scheduler_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  Time now_;
  Aways away_;
  std::unordered_map<RemoteTaskId, Aways::iterator> task_ids_;
  std::size_t forwarded_ = 0;
  std::deque<RemoteTaskId> needy_;  ///< Those that wait with inputs elsewhere; some have left.
  std::set<InvocationKey> pulled_;  ///< From the fetch of their inputs to their end here.
  /// How often each has not fitted in a worker's store, if it cannot run here.
  std::map<InvocationKey, std::uint32_t> misfits_;
  std::size_t unplaced_ = 0;
  Time pressed_until_;
  std::uint64_t last_dequeue_ = 0;  ///< The number of that command.
  NodeId dequeued_for_{};           ///< The worker that had room for those.
};

}  // namespace sakia::impl
