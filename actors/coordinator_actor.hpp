#pragma once

#include "actors/app_actor.hpp"
#include "actors/archive_actor.hpp"
#include "actors/buckets_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "actors/scheduler_actor.hpp"
#include "core/latch.hpp"
#include "core/text.hpp"

#include <deque>
#include <map>
#include <unordered_map>

namespace sakia::impl {

/// The root of the node's actors. It knows who waits for each request, so when an app's actors or
/// the scheduler fail, it fails their requests with the cause and starts them again.
class CoordinatorActorImpl final : public LoopActor<CoordinatorActor> {
 public:
  CoordinatorActorImpl(caf::actor_config& config, NodeContext* node)
      : LoopActor{config, node->loop}, node_{*node} {}

  const char* name() const override { return "coordinator"; }

 private:
  struct App {
    AppPtr context;
    OutcomeHandler on_firing;
    Incarnation incarnation{};
    AppActor supervisor;  ///< Null from a failure until the app is next needed.
    BucketsActor buckets;
    std::vector<Event> unsent;
    std::unordered_map<RequestId, std::shared_ptr<Caller>, RequestIdHash> requests;
    std::deque<std::shared_ptr<std::promise<void>>> drains;
    std::uint64_t firing_count = 0;
  };

  behavior_type make_behavior() override {
    scheduler_ = spawn<SchedulerActorImpl, caf::monitored>(&node_);
    archive_ = spawn<ArchiveActorImpl, caf::detached>(node_.options.data_folder);
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    return {
        [this](msg::Load& load) {
          App& app = apps_[load.app->id];
          app.context = load.app;
          app.on_firing = std::move(load.on_firing);
          start(app, std::move(load.processes));
        },
        [this](msg::Submit& submit) {
          App& app = apps_.at(submit.app);
          app.requests[submit.begin.request] = std::move(submit.caller);
          app.unsent.emplace_back(std::move(submit.begin));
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
        [this](msg::NewsBatch& batch) {
          App& app = apps_.at(batch.app);
          if (batch.from != app.incarnation) return;
          const Latch::Batch one_wake_for_all;
          for (News& news : batch.news) std::visit([&](auto& which) { hear(app, which); }, news);
        },
    };
  }

  void start(App& app, std::shared_ptr<AppProcesses> processes) {
    app.incarnation = Incarnation{++incarnation_count_};
    const AppLinks links{&node_, app.context, app.incarnation, scheduler_, archive_};
    app.buckets = spawn<BucketsActorImpl>(links, CoordinatorActor{this});
    app.supervisor = spawn<AppActorImpl, caf::monitored>(links, app.buckets, std::move(processes));
    send(scheduler_, msg::AddApp{app.context, app.incarnation, app.supervisor, app.buckets});
  }

  void flush() override {
    for (auto& [id, app] : apps_) {
      if (app.unsent.empty()) continue;
      if (!app.supervisor) start(app, nullptr);
      send(app.buckets, msg::Events{std::exchange(app.unsent, {})});
    }
  }

  static void hear(App& app, Outcome& outcome) {
    const auto caller = std::move(app.requests.extract(outcome.request).mapped());
    caller->answer(std::move(outcome));
  }

  void hear(App& app, news::Fired fired) {
    ++node_.counters.active_requests;
    const std::uint64_t number = app.firing_count++;
    const auto handler = [&app, number](Outcome outcome) {
      outcome.firing = number;
      if (app.on_firing) app.on_firing(std::move(outcome));
    };
    app.requests[fired.request] = std::make_shared<Caller>(fired.request, handler, node_.counters);
  }

  static void hear(App& app, news::Drained drained) {
    for (std::size_t i = 0; i < drained.count; ++i) {
      app.drains.front()->set_value();
      app.drains.pop_front();
    }
  }

  void on_down(const caf::down_msg& down) {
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
        cause + "; the app " + quote(app.context->plan->spec.name) + " starts again");
    send_exit(std::exchange(app.supervisor, nullptr), caf::exit_reason::kill);
    app.buckets = nullptr;
    app.incarnation = {};
    app.unsent.clear();
    const auto& triggers = app.context->plan->triggers;
    if (std::any_of(triggers.begin(), triggers.end(),
                    [](auto& trigger) { return trigger.type.scope == TriggerType::Scope::app; })) {
      hear(app, news::Fired{{random_origin(), 0}});  // Stands for the open batches and windows.
    }
    for (auto& [id, caller] : std::exchange(app.requests, {})) {
      caller->answer({id, Outcome::State::failed, cause});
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
    send_exit(std::exchange(scheduler_, nullptr), caf::exit_reason::kill);
    send_exit(std::exchange(archive_, nullptr), caf::exit_reason::user_shutdown);
  }

  NodeContext& node_;
  SchedulerActor scheduler_;
  ArchiveActor archive_;
  std::map<AppId, App> apps_;
  std::uint64_t incarnation_count_ = 0;
};

}  // namespace sakia::impl
