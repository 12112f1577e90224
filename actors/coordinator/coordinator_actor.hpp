#pragma once

#include "actors/buckets/buckets_actor.hpp"
#include "actors/coordinator/archive_actor.hpp"
#include "actors/executor/app_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "actors/scheduler/scheduler_actor.hpp"
#include "core/latch.hpp"
#include "core/recycled.hpp"
#include "core/text.hpp"

#include <deque>
#include <map>

namespace sakia::impl {

/// The root of the node's actors. When an app's actors or the scheduler fail, it starts them again.
/// On a server, its `CheckpointCoordinator` has their requests go on; elsewhere they fail with the
/// cause.
class CoordinatorActorImpl final : public LoopActor<CoordinatorActor> {
 public:
  CoordinatorActorImpl(caf::actor_config& config, NodeContext* node)
      : LoopActor{config, node->loop}, node_{*node} {}

  const char* name() const override { return "coordinator"; }

 private:
  struct App {
    AppPtr context;
    OutcomeHandler on_firing;
    AppActor supervisor;  ///< Null from a failure until the app is next needed.
    BucketsActor buckets;
    std::vector<Event> unsent;
    RecycledHashMap<RequestId, Caller, RequestIdHash> requests;
    std::deque<std::shared_ptr<std::promise<void>>> drains;
    std::uint64_t firing_count = 0;
  };

  behavior_type make_behavior() override {
    scheduler_ = spawn<SchedulerActorImpl, caf::monitored>(&node_);
    archive_ = spawn<ArchiveActorImpl, caf::detached>(&node_.options);
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    if (node_.options.recorder != nullptr) open_desk();
    return {
        [this](msg::Load& load) {
          App& app = apps_[load.app->id];
          app.context = load.app;
          app.on_firing = std::move(load.on_firing);
          if (desk_)
            desk_->load({load.app->id, load.app->plan, load.app->store, {}, load.app->access});
          start(app, std::move(load.processes));
        },
        [this](msg::Submit& submit) {
          for (auto& [id, begin, caller] : submit.batch->take()) {
            App& app = apps_.at(id);
            app.requests.try_emplace(begin.request, std::move(caller));
            app.unsent.emplace_back(std::move(begin));
          }
        },
        [this](msg::Cancel cancel) {
          apps_.at(cancel.app).unsent.emplace_back(event::Cancel{cancel.request});
        },
        [this](msg::Drain& drain) {
          App& app = apps_.at(drain.app);
          app.drains.push_back(std::move(drain.done));
          app.unsent.emplace_back(event::Drain{drain.timeout});
        },
        [this](const msg::Skip& skip) {
          loop().skip(skip.duration, [done = skip.done](Time time) { done->set_value(time); });
        },
        [this](CoordinatorCall& call) {
          desk_ ? desk_->apply(std::move(call)) : std::get<keep::Job>(call).run();
        },
        [this](msg::Crash crash) { on_crash(crash); },
        [this](msg::TakeNoWork) { node_.router->take_no_work(); },
        [this](msg::NewsBatch& batch) { on_batch(batch); },
        [](msg::Tick) {},
    };
  }

  void open_desk() {
    const auto post = [self = address()](CoordinatorCall call) {
      caf::anon_send(caf::actor_cast<CoordinatorActor>(self), std::move(call));
    };
    const auto now = [this] { return loop().now(); };
    checkpoint_coordinator_.emplace(*node_.options.recorder, post, now, random_origin());
    if (const auto& cluster = node_.options.cluster) {
      auto router = std::make_unique<ClusterRouter>(
          ClusterRouterOptions{*cluster, node_.executors(), random_origin(), now,
                               [this] { tick(); }, node_.options.on_span, post,
                               node_.collection_budget},
          *checkpoint_coordinator_);
      node_.router = router.get();
      desk_ = std::move(router);
    } else {
      desk_ = std::make_unique<LoneDesk>(*checkpoint_coordinator_, now);
    }
  }

  void on_alarm() override { tick(); }

  void on_crash(msg::Crash crash) {
    if (crash.of_scheduler) return send_exit(scheduler_, caf::exit_reason::kill);
    for (auto& [id, app] : apps_) send_exit(app.buckets, caf::exit_reason::kill);
  }

  void on_batch(msg::NewsBatch& batch) {
    const auto found = apps_.find(batch.app);
    if (found == apps_.end() || batch.from != found->second.context->incarnation) return;
    if (desk_) return desk_->hear(batch.app, std::move(batch.news));
    const Latch::Batch one_wake_for_all;
    for (News& news : batch.news)
      std::visit([&](auto& which) { hear(found->second, which); }, news);
  }

  void unload() {
    for (auto& [id, done] : std::exchange(checkpoint_coordinator_->unloads, {})) {
      const App app = std::move(apps_.extract(id).mapped());
      desk_->remove(id);
      if (!app.supervisor) continue;
      send(app.supervisor, msg::Unload{});
      unloading_[app.supervisor.address()] = std::move(done);
    }
  }

  void start(App& app, std::shared_ptr<AppProcesses> processes) {
    const Incarnation incarnation = app.context->incarnation = Incarnation{++incarnation_count_};
    const AppLinks links{&node_, app.context, incarnation, scheduler_, archive_};
    app.buckets = spawn<BucketsActorImpl>(links, CoordinatorActor{this});
    app.supervisor = spawn<AppActorImpl, caf::monitored>(links, app.buckets, std::move(processes));
    send(scheduler_, msg::AddApp{app.context, incarnation, app.supervisor, app.buckets});
  }

  void tell_buckets(App& app, std::vector<Event> events) {
    if (events.empty()) return;
    if (!app.supervisor) start(app, nullptr);
    send(app.buckets, msg::Events{std::move(events)});
  }

  void flush() override {
    if (!desk_) {
      for (auto& [id, app] : apps_) tell_buckets(app, std::exchange(app.unsent, {}));
      return;
    }
    desk_->begin_turn();
    unload();
    if (node_.router != nullptr) {
      take_turn_in_cluster(*node_.router);
    } else {
      for (const AppId id : checkpoint_coordinator_->stirred())
        tell_buckets(apps_.at(id), desk_->take_events(id));
    }
    alarm = desk_->next_timer();
    node_.counters.active_requests.store(checkpoint_coordinator_->active_requests(),
                                         std::memory_order_relaxed);
  }

  void take_turn_in_cluster(ClusterRouter& router) {
    for (const auto& [id, cause] : std::exchange(router.losses, {})) {
      const auto found = apps_.find(id);
      if (found != apps_.end()) lose(found->second, cause);
    }
    // As a message, since the version's `Load` may still be in the mailbox.
    for (keep::Retire& retire : std::exchange(router.retires, {})) {
      send(CoordinatorActor{this}, CoordinatorCall{std::move(retire)});
    }
    for (auto& [id, app] : apps_) tell_buckets(app, router.take_events(id));
    if (router.end_turn()) send(scheduler_, msg::Tick{});
    const std::lock_guard lock{node_.counts_mutex};
    node_.cluster_counts = router.counts();
  }

  /// The rest is a server's.
  static void hear(App& /*app*/, const auto& /*news*/) {}

  static void hear(App& app, Outcome& outcome) {
    const auto caller = app.requests.extract(outcome.request);
    caller.mapped().answer(std::move(outcome));
  }

  void hear(App& app, news::Fired fired) {
    ++node_.counters.active_requests;
    const std::uint64_t number = app.firing_count++;
    const auto handler = [&app, number](Outcome outcome) {
      outcome.firing = number;
      if (app.on_firing) app.on_firing(std::move(outcome));
    };
    app.requests.try_emplace(fired.request, fired.request, handler, node_.counters);
  }

  static void hear(App& app, const news::Drained& drained) {
    for (std::size_t i = 0; i < drained.count; ++i) {
      app.drains.front()->set_value();
      app.drains.pop_front();
    }
  }

  void on_down(const caf::down_msg& down) {
    if (unloading_.erase(down.source) > 0) return;
    const bool is_scheduler = down.source == scheduler_;
    if (is_scheduler) scheduler_ = spawn<SchedulerActorImpl, caf::monitored>(&node_);
    for (auto& [id, app] : apps_) {
      if (!app.supervisor || (!is_scheduler && down.source != app.supervisor)) continue;
      lose(app, std::string{is_scheduler ? "the scheduler " : "the app's buckets "} +
                    describe_exit(system(), down.reason));
    }
  }

  void lose(App& app, const std::string& cause) {
    log(LogLevel::error,
        cause + "; the app " + quote(app.context->plan->spec.name) + " starts again",
        {app.context->plan->spec.name});
    send_exit(std::exchange(app.supervisor, nullptr), caf::exit_reason::kill);
    app.buckets = nullptr;
    app.context->incarnation = {};
    app.unsent.clear();
    if (desk_) return desk_->lose(app.context->id, cause);
    const auto& triggers = app.context->plan->triggers;
    if (std::any_of(triggers.begin(), triggers.end(),
                    [](auto& trigger) { return trigger.type.scope == TriggerType::Scope::app; })) {
      hear(app, news::Fired{{random_origin(), 0}});  // Stands for the open batches and windows.
    }
    for (auto& [id, caller] : std::exchange(app.requests, {})) {
      caller.answer({id, Outcome::State::failed, cause});
    }
    hear(app, news::Drained{app.drains.size()});
  }

  void stop() override {
    for (auto& [id, app] : apps_) {
      send_exit(app.supervisor, caf::exit_reason::kill);
      app.requests.clear();
      hear(app, news::Drained{app.drains.size()});
    }
    apps_.clear();
    node_.router = nullptr;
    desk_.reset();
    checkpoint_coordinator_.reset();
    unloading_.clear();
    send_exit(std::exchange(scheduler_, nullptr), caf::exit_reason::kill);
    send_exit(std::exchange(archive_, nullptr), caf::exit_reason::user_shutdown);
  }

  NodeContext& node_;
  SchedulerActor scheduler_;
  ArchiveActor archive_;
  std::map<AppId, App> apps_;
  std::uint64_t incarnation_count_ = 0;
  std::optional<CheckpointCoordinator> checkpoint_coordinator_;  ///< On a server, as is its desk.
  std::unique_ptr<Desk> desk_;
  /// What waits for the end of an app's actor.
  std::map<caf::actor_addr, std::vector<std::shared_ptr<void>>> unloading_;
};

}  // namespace sakia::impl
