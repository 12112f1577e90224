#pragma once

#include "actors/requests/child_host.hpp"
#include "actors/requests/child_start_queue.hpp"
#include "actors/requests/live_request_table.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// The parents' side of child requests. It takes each call through its steps: start the child, wait
/// for its result, and answer the parent, or else cancel the child. A step is repeated for as long
/// as the child's app is out of reach. It stores nothing: after a restart, the parents'
/// checkpoints and the `ChildOutbox` bring the calls back.
class ChildCalls {
 public:
  /// A parent waits for `overload_patience` to start a child whose result it needs in a full app.
  /// If the requests that fill the app all wait for children, no room will ever come.
  ChildCalls(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
             ChildHost& local, Duration overload_patience = std::chrono::seconds{10})
      : context_{context},
        apps_{apps},
        requests_{requests},
        local_{local},
        overload_patience_{overload_patience} {}

  /// For the apps of other nodes. Null while there is no way to them.
  void reach_with(ChildHost* remote);

  /// As in `Recorder`.
  void start(ChildStart start, const ChildCaller& caller);
  void abandon(RequestId parent);
  /// For a call in `storage`, whose parent may have ended. `settled` is called once its child is
  /// stored, or can never start. If the storage closes first, the call is left to its next owner.
  void start_stored(const AppStoragePtr& storage, const DetachedCall& stored,
                    std::function<void()> settled);
  /// Whether that request will never repeat its calls. The answer is false if that is not known.
  void ask_if_done(RequestId parent, std::function<void(bool)> answer);

  /// A child that its parent waits for has started here, or goes on from the store. It is cancelled
  /// once its parent has ended, even if the parent's node does not live to do that.
  void on_awaited(RequestId child, RequestId parent);
  void on_resumed(const Checkpoint& child);

 private:
  struct Call {
    /// Whether the parent's app has left this node.
    [[nodiscard]] bool has_moved() const { return parent_storage && parent_storage->is_closed; }

    ChildStart start;
    ChildCaller caller;
    AppStoragePtr parent_storage{};  ///< Null if another node coordinates the parent's app.
    std::optional<RequestId> child{};
    bool may_have_started = false;
    bool is_abandoned = false;  ///< Its parent has ended.
    bool is_over = false;
    Duration pause{};         ///< Before its last repeat.
    Time give_up_at = never;  ///< On cancelling its child.
    std::optional<Time> overloaded_since{};
    Time parked_until = never;        ///< At the latest.
    std::function<void()> settled{};  ///< As in `start_stored`.
  };
  using CallPtr = std::shared_ptr<Call>;
  /// An app in which children are to start.
  struct Target {
    ChildStartQueue<CallPtr> queue;
    bool is_dequeuing = false;
    bool has_warned = false;
  };

  /// Calls `step(host, reply)` here and, if the app is not here, at its coordinator.
  template <class T, class Step>
  void ask(Step step, Reply<T> reply);

  void queue(CallPtr call);
  void start_queued(const std::string& app);
  void try_to_start(const CallPtr& call);
  void end_pause(const std::string& app);
  void on_started(const CallPtr& call, Answer<RequestId> answer);
  void on_refused(const CallPtr& call, const Refusal& refusal);
  /// For a call that must not start a child: goes on with one that it has, or else fails.
  void find(const CallPtr& call, const std::string& otherwise);
  void await(const CallPtr& call);
  void on_result(const CallPtr& call, Answer<RequestResult> answer);
  void cancel(const CallPtr& call);
  void check_parent(RequestId child, RequestId parent, Duration pause);

  /// Does `step` after a pause that grows, unless the call is to be given up.
  void repeat(const CallPtr& call, std::function<void()> step);
  /// Tells the parent, if that still waits, and forgets the call.
  void answer(Call& call, std::string error, ObjectPtr result = {});
  void forget(Call& call);
  [[nodiscard]] bool is_running(RequestId id) const;
  [[nodiscard]] bool has_stopped() const { return context_.phase >= ServicePhase::drained; }

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  ChildHost& local_;
  const Duration overload_patience_;
  ChildHost* remote_ = nullptr;
  std::map<std::pair<RequestId, std::uint64_t>, CallPtr> calls_;  ///< By parent and number.
  std::map<std::string, Target> targets_;
};

}  // namespace sakia::impl
