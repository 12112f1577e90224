#pragma once

#include "actors/remote/version_context.hpp"
#include "actors/scheduler/dispatcher.hpp"

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

namespace sakia::impl {

/// An owner shard's side of scheduling across nodes. It stands between the engine and the
/// dispatcher, and has the invocations whose inputs are elsewhere, and those that run elsewhere.
/// Each is in one place at a time, and only the word of its present task ID counts.
class Forwarder {
 public:
  Forwarder(VersionContext& context, Dispatcher& dispatcher)
      : context_{context}, outbox_{context.outbox}, dispatcher_{dispatcher} {}
  Forwarder(const Forwarder&) = delete;
  /// Stops what runs elsewhere.
  ~Forwarder();

  void apply(Order order, Time now);
  /// Passes an event of the dispatcher on to the engine.
  void take(Event& event);
  /// After the dispatcher has handed out work: places what is left. Returns when to call it again.
  Time place(Time now);
  /// How many invocations have waited too long and found no worker, as of then.
  [[nodiscard]] std::size_t unplaced() const { return unplaced_; }
  /// Whether an invocation has lately waited too long for an executor here.
  [[nodiscard]] bool is_pressed(Time now) const { return now < pressed_until_; }
  [[nodiscard]] std::size_t forwarded() const { return forwarded_; }
  /// Those that wait for this node's executors, and that the dispatcher does not have.
  [[nodiscard]] std::size_t waiting() const { return away_.size() - forwarded_; }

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
  };
  using Aways = std::map<InvocationKey, Away>;

  void on(order::Run& run);
  void on(const order::Rerun& rerun);
  void on(const order::Cancel& cancel);
  void on(const event::InspectRequest& inspect);
  void on(const event::InspectApp& inspect);
  void on(const order::Restrict& restriction) { pass(restriction); }
  void on(event::Warm& warm) { pass(std::move(warm)); }
  void pass(Order order);
  void tell_engine(Event event);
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
  /// When one that was cut off on another node may start again.
  [[nodiscard]] Time safe_time(const Invocation& invocation) const;
  /// Whether it is better off waiting here, where its collections are.
  [[nodiscard]] bool stays(FunctionIndex function) const;
  /// Among workers with free slots: the one with the most of the inputs, or else with the most free
  /// slots. It fills `bytes` if there is one.
  std::optional<NodeId> pick(const Invocation& invocation, Time waiting_since,
                             ObjectDirectory::BytesByNode& bytes);
  /// Returns false if the first that needs objects must wait.
  bool place_needy(Away& away, bool is_due);

  VersionContext& context_;
  PeerOutbox& outbox_;
  Dispatcher& dispatcher_;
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
};

}  // namespace sakia::impl
