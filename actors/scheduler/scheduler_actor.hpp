#pragma once

#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "actors/scheduler/dispatcher.hpp"

#include <map>

namespace sakia::impl {

/// The node's scheduler: carries out what each app's `Dispatcher` decides.
class SchedulerActorImpl final : public LoopActor<SchedulerActor> {
 public:
  SchedulerActorImpl(caf::actor_config& config, NodeContext* node)
      : LoopActor{config, node->loop}, node_{*node} {}

  const char* name() const override { return "scheduler"; }

 private:
  struct App {
    App(const NodeContext& context, msg::AddApp added)
        : node{context},
          links{std::move(added)},
          dispatcher{links.app->plan, node.executors(), random_origin(),
                     node.options.recorder != nullptr} {
      dispatcher.use_cores(node.loop.cores());
      if (const auto& access = links.app->access) dispatcher.use(access);
      if (ClusterVersion* found = cluster_version()) found->attach(&dispatcher);
    }
    App(const App&) = delete;
    ~App() {
      if (ClusterVersion* found = cluster_version())
        found->attach(static_cast<Dispatcher*>(nullptr));
    }

    [[nodiscard]] ClusterVersion* cluster_version() const {
      return cluster_version_of(node, *links.app, links.incarnation);
    }

    const NodeContext& node;
    msg::AddApp links;
    Dispatcher dispatcher;
    std::map<ExecutorId, ExecutorActor> executors;
    bool has_heard = true;  ///< Since it last dispatched.
    Time next_timer = never;
    std::size_t running = 0;
    bool is_awake = false;
  };

  behavior_type make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) {
      std::erase_if(awake_, [&](App* app) { return down.source == app->links.supervisor; });
      std::erase_if(apps_, [&](auto& app) { return down.source == app.second.links.supervisor; });
    });
    return {
        [this](msg::AddApp& added) {
          monitor(added.supervisor);
          const Incarnation incarnation = added.incarnation;
          if (const auto& access = added.app->access) {
            access->wake_dispatcher = [self = address(), incarnation] {
              const auto alive = caf::actor_cast<SchedulerActor>(self);
              if (alive) caf::anon_send(alive, msg::Orders{incarnation, {}});
            };
          }
          apps_.try_emplace(incarnation, node_, std::move(added));
          hear(incarnation);
        },
        [this](msg::Orders& batch) {
          App* app = hear(batch.from);
          if (app == nullptr) return;
          const Time now = loop().now();
          if (!node_.options.cluster) {
            for (Order& order : batch.orders) app->dispatcher.apply(std::move(order), now);
          } else if (ClusterVersion* cluster_version = app->cluster_version()) {
            for (Order& order : batch.orders) cluster_version->apply(std::move(order), now);
          }
        },
        [this](msg::Reports& batch) {
          if (App* app = hear(batch.from)) on_reports(*app, batch);
        },
        [](msg::Tick) {},
    };
  }

  App* hear(Incarnation from) {
    const auto found = apps_.find(from);
    if (found == apps_.end()) return nullptr;
    found->second.has_heard = true;
    if (!std::exchange(found->second.is_awake, true)) awake_.push_back(&found->second);
    return &found->second;
  }

  void on_reports(App& app, msg::Reports& batch) {
    const Time now = loop().now();
    for (Report& report : batch.reports) {
      if (std::holds_alternative<report::Ready>(report)) {
        app.executors[batch.executor] = caf::actor_cast<ExecutorActor>(current_sender());
      } else if (std::holds_alternative<report::Gone>(report)) {
        app.executors.erase(batch.executor);
      }
      app.dispatcher.apply(batch.executor, std::move(report), now);
    }
  }

  void on_alarm() override { tick(); }

  bool has_work() const override {
    return node_.counters.invocations_queued > 0 || node_.counters.invocations_running > 0;
  }

  Duration until_timer() const override {
    Time next = never;
    for (const auto& [incarnation, app] : apps_) next = std::min(next, app.dispatcher.next_retry());
    return next - loop().now();
  }

  void flush() override {
    const Time now = loop().now();
    const Quota& memory = *node_.budget.memory;
    const bool store_is_tight =
        memory.taken > memory.limit / 2 || node_.budget.spill->in_blocks > 0;
    std::uint64_t queued = 0;
    std::uint64_t running = 0;
    Time first_timer = never;
    for (App* awake : awake_) {
      App& app = *awake;
      ClusterVersion* cluster_version = app.cluster_version();
      if (node_.options.cluster && cluster_version == nullptr)
        continue;  // Its actors are about to stop.
      if (std::exchange(app.has_heard, false) || app.next_timer <= now ||
          (cluster_version != nullptr && cluster_version->needs_dispatch())) {
        Time next = never;
        if (cluster_version != nullptr) {
          next = cluster_version->dispatch(now, store_is_tight);
        } else {
          app.dispatcher.dispatch(now, store_is_tight);
        }
        carry_out(app);
        app.next_timer = std::min(next, app.dispatcher.next_timer());
        app.running = app.dispatcher.running();
      }
      first_timer = std::min(first_timer, app.next_timer);
      queued += app.dispatcher.queued();
      running += app.running;
      // A cluster version has news of its own.
      app.is_awake =
          cluster_version != nullptr || app.next_timer != never || app.dispatcher.load() > 0;
    }
    std::erase_if(awake_, [](App* app) { return !app->is_awake; });
    alarm = first_timer;
    node_.counters.invocations_queued.store(queued, std::memory_order_relaxed);
    node_.counters.invocations_running.store(running, std::memory_order_relaxed);
  }

  void carry_out(App& app) {
    Dispatcher::Outbox& out = app.dispatcher.out;
    node_.counters.invocations_done += std::exchange(out.invocations_done, 0);
    if (out.failed_attempts > 0 || out.lost_executors > 0) {
      node_.counters.failed_attempts += std::exchange(out.failed_attempts, 0);
      node_.counters.lost_executors += std::exchange(out.lost_executors, 0);
    }
    // Executors first, so that they work while the buckets do.
    for (auto& [id, command] : out.commands) {
      const auto executor = app.executors.find(id);
      if (executor != app.executors.end()) send(executor->second, std::move(command));
    }
    out.commands.clear();
    if (!out.events.empty()) send(app.links.buckets, msg::Events{std::exchange(out.events, {})});
    for (const ExecutorId id : out.spawns) send(app.links.supervisor, msg::Spawn{id});
    out.spawns.clear();
    for (const auto& [text, request, function] : out.retries) {
      log(LogLevel::info, text, {app.links.app->plan->spec.name, request, function});
    }
    out.retries.clear();
  }

  void stop() override {
    awake_.clear();
    apps_.clear();
  }

  NodeContext& node_;
  std::map<Incarnation, App> apps_;
  std::vector<App*> awake_;  ///< Those with news, work or timers. The others cost a turn nothing.
};

}  // namespace sakia::impl
