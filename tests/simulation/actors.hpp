#pragma once

#include "actors/executor/attempt_deadlines.hpp"
#include "actors/remote/cluster_router.hpp"
#include "actors/scheduler/router_link.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/simulation/world.hpp"

#include <deque>

namespace sakia::impl::sim {

/// One start of a version's actors: the real engine, dispatcher and deadlines, with mailboxes and
/// simulated executor processes. Nothing more happens once it is destroyed.
class Actors : public std::enable_shared_from_this<Actors> {
 public:
  Actors(Machine& machine, AppHandle app);
  Actors(const Actors&) = delete;
  ~Actors();

  /// To its collections, once it has an owner.
  void listen();
  void tell_engine(std::vector<Event> events);
  /// What the router has gathered for the scheduler and the engine.
  void hear(ClusterVersion& version);

 private:
  struct Executor {
    AttemptDeadlines deadlines;
    Time alarm = never;
    std::deque<Assignment> work{};  ///< The first has begun.
    Ticket preempted = 0;
    bool asks_owner = false;
    std::shared_ptr<void> charge{};
  };

  /// Wraps a job so that it does nothing once these actors have gone, or are about to.
  std::function<void()> guard(std::function<void()> job);
  void flush_engine();
  void flush_scheduler();
  void report(ExecutorId id, Report report);
  void obey(ExecutorId id, Command command);
  void watch_deadline(ExecutorId id);
  void recall(ExecutorId id);
  void begin(ExecutorId id);
  void finish(ExecutorId id, const ObjectPtr& table);
  void end(ExecutorId id, Report last);
  void die(ExecutorId id);

  Machine& machine_;
  World& world_;
  Agenda& agenda_;
  AppHandle app_;
  WorkflowEngine engine_;
  Dispatcher dispatcher_;
  RouterLink router_link_{dispatcher_, app_.plan, app_.store};
  std::map<ExecutorId, Executor> executors_;
  std::set<RequestId> resumed_;
  bool has_commit_batch_ = false;
  Time engine_alarm_ = never;
  Time scheduler_alarm_ = never;
};

}  // namespace sakia::impl::sim
