#pragma once

#include "actors/coordinator/attachment.hpp"
#include "actors/executor/executor_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "actors/scheduler/dispatcher.hpp"
#include "actors/scheduler/rate_limiter.hpp"
#include "actors/scheduler/router_link.hpp"
#include "actors/scheduler/serial_groups.hpp"
#include "core/limits.hpp"

#include <algorithm>
#include <deque>
#include <map>

namespace sakia::impl {

/// Carries out what each app's `Dispatcher` decides, and supervises the executors' actors. A
/// function that crashes or times out runs again because its executor's actor exits, and this actor
/// hears the `down_msg`.
class SchedulerActorImpl final : public LoopActor<SchedulerActor> {
 public:
  SchedulerActorImpl(caf::actor_config& config, NodeContext* node)
      : LoopActor{config, node->loop}, node_{*node} {}

  const char* name() const override { return "scheduler"; }

 private:
  struct App {
    App(const NodeContext& node, msg::AddApp added)
        : links{std::move(added.links)},
          zygote{std::move(added.zygote)},
          buckets{std::move(added.buckets)},
          dispatcher{links.app->plan, node.executors(), random_origin(),
                     node.options.recorder != nullptr} {
      dispatcher.use_cores(node.loop.cores());
      if (links.attachment) dispatcher.join(node.loop.now());
      if (node.options.fake_time)
        dispatcher.use_app_clock([&node] { return node.loop.app_time(); });
      if (node.options.cluster) router.emplace(dispatcher, links.app->plan, links.app->store);
    }
    App(const App&) = delete;

    AppLinks links;
    ZygoteActor zygote;
    BucketsActor buckets;
    Dispatcher dispatcher;
    const bool is_gated =
        std::ranges::any_of(links.app->plan->spec.functions, &FunctionSpec::is_gated);
    std::optional<RouterLink> router;  ///< In a cluster.
    std::map<ExecutorId, ExecutorActor> executors;
    bool has_heard = true;  ///< Since it last dispatched.
    Time next_timer = never;
    std::size_t running = 0;
    bool is_awake = false;
  };

  behavior_type make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    return {
        [this](msg::AddApp& added) {
          const Incarnation incarnation = added.links.incarnation;
          monitor(added.buckets);
          monitored_[added.buckets.id()] = {incarnation, std::nullopt};
          apps_.try_emplace(incarnation, node_, std::move(added));
          restore_gates(*hear(incarnation));
        },
        [this](msg::NewZygote& news) { replace_zygote(std::move(news)); },
        [this](msg::Orders& batch) {
          App* app = hear(batch.from);
          if (app == nullptr) return;
          const Time now = loop().now();
          for (Order& order : batch.orders) {
            if (app->is_gated) tell_gates(*app, order, now);
            apply(*app, std::move(order), now);
          }
        },
        [this](msg::RouterCommands& batch) {
          App* app = hear(batch.to);
          if (app == nullptr) return;
          const Time now = loop().now();
          for (RouterCommand& command : batch.commands) app->router->apply(std::move(command), now);
        },
        [this](msg::Reports& batch) {
          App* app = hear(batch.from);
          if (app == nullptr) return;
          const Time now = loop().now();
          for (Report& report : batch.reports) {
            app->dispatcher.apply(batch.executor, std::move(report), now);
          }
        },
        [this](msg::ZygoteIdle news) { on_zygote_idle(news); },
        [this](const msg::Grant& granted) {
          if (App* app = hear(granted.to)) app->dispatcher.apply(granted.grant, loop().now());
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

  static void apply(App& app, Order order, Time now) {
    app.router ? app.router->apply(std::move(order), now)
               : app.dispatcher.apply(std::move(order), now);
  }

  [[nodiscard]] bool records_gates(const App& app) const {
    return app.is_gated && node_.options.gates != nullptr && !app.links.app->is_for_peer;
  }

  void restore_gates(const App& app) {
    if (!records_gates(app)) return;
    const std::shared_ptr<const Plan>& plan = app.links.app->plan;
    const GateHistory history = node_.options.gates->open(plan->spec.name, commander());
    groups_.hold(plan->spec.name, history.attempts_until, loop().now());
    rates_.add(app.links.incarnation, plan, history, loop().now());
  }

  /// Its commands count before the next turn is handed out.
  [[nodiscard]] GroupCommander commander() {
    return [self = address(), commands = group_commands_](GroupCommand command) {
      const auto alive = caf::actor_cast<SchedulerActor>(self);
      if (!alive) return;
      commands->push_back(std::move(command));
      if (commands->size() == 1) caf::anon_send(alive, msg::Tick{});
    };
  }

  void obey_group_commands(Time now) {
    for (GroupCommand& command : std::exchange(*group_commands_, {})) {
      groups_.sharing().apply(std::move(command), now);
    }
  }

  void report_groups() {
    std::vector<GroupNews> news = std::exchange(groups_.sharing().news, {});
    if (node_.options.gates != nullptr && !news.empty()) {
      node_.options.gates->on_groups(std::move(news));
    }
  }

  void remove_gates(const App& app) {
    const Time now = loop().now();
    const bool has_remote = records_gates(app) && app.router && app.router->may_run_elsewhere();
    const Time elsewhere_until = has_remote ? now + limits::time_to_stop : now;
    const Time cancelled_until = groups_.remove(app.links.incarnation, now);
    rates_.remove(app.links.incarnation, elsewhere_until);
    if (!records_gates(app)) return;
    record_starts();
    node_.options.gates->close(app.links.app->plan->spec.name,
                               std::max(elsewhere_until, cancelled_until));
  }

  void record_starts() {
    for (const RateLimiter::Record& record : std::exchange(rates_.records, {})) {
      const auto stored = [self = address(), is_stored = record.is_stored] {
        if (!is_stored) return;
        *is_stored = true;
        if (const auto alive = caf::actor_cast<SchedulerActor>(self))
          caf::anon_send(alive, msg::Tick{});
      };
      node_.options.gates->record_start(record.app, record.function, record.time, stored);
    }
  }

  void tell_gates(const App& app, const Order& order, Time now) {
    const Incarnation version = app.links.incarnation;
    if (const auto* join = std::get_if<order::JoinGroup>(&order)) {
      groups_.join(version, *app.links.app->plan, *join);
    } else if (const auto* leave = std::get_if<order::LeaveGroup>(&order)) {
      groups_.leave(version, *leave, now);
    } else if (const auto* stored = std::get_if<order::GroupEndsStored>(&order)) {
      groups_.on_stored(version, *stored);
    } else if (const auto* cancel = std::get_if<order::Cancel>(&order)) {
      rates_.cancel(version, *cancel, now);
    }
  }

  /// Hands out the turns and permits that are due.
  void open_gates(Time now) {
    for (const auto& [version, key] : groups_.take_turns(now)) {
      hear(version)->dispatcher.out.events.emplace_back(event::GroupAcquired{key});
    }
    for (const auto& [version, key] : rates_.take_permits(now)) {
      apply(*hear(version), order::MayStart{key}, now);
    }
  }

  [[nodiscard]] Time gates_timer() const {
    return std::min(groups_.next_timer(), rates_.next_timer());
  }

  void start_executor(App& app, ExecutorId id) {
    const ExecutorActor& executor = app.executors[id] =
        spawn<ExecutorActorImpl, caf::monitored>(app.links, id, app.zygote, app.buckets);
    monitored_[executor.id()] = {app.links.incarnation, id};
  }

  void replace_zygote(msg::NewZygote news) {
    App* app = hear(news.links.incarnation);
    if (app == nullptr) return;
    send(std::exchange(app->zygote, std::move(news.zygote)), msg::Replaced{});
    app->links = std::move(news.links);
    std::erase(idle_zygotes_, app);
    for (const auto& [id, executor] : app->executors) app->dispatcher.replace(id);
  }

  void on_down(const caf::down_msg& down) {
    const auto [incarnation, executor] = monitored_.extract(down.source.id()).mapped();
    App* app = hear(incarnation);
    if (app == nullptr) return;
    if (!executor) return remove(*app);
    app->executors.erase(*executor);
    app->dispatcher.on_exit(*executor, ExecutorActorImpl::exit_of(system(), down.reason),
                            loop().now());
  }

  void remove(App& app) {
    for (const auto& [id, executor] : app.executors) {
      send_exit(executor, caf::exit_reason::user_shutdown);
    }
    remove_gates(app);
    std::erase(awake_, &app);
    std::erase(idle_zygotes_, &app);
    apps_.erase(Incarnation{app.links.incarnation});
  }

  void on_zygote_idle(msg::ZygoteIdle news) {
    const auto found = apps_.find(news.from);
    if (found == apps_.end()) return;
    std::erase(idle_zygotes_, &found->second);
    if (news.is_idle) idle_zygotes_.push_back(&found->second);
    if (idle_zygotes_.size() <= node_.options.snapshots) return;
    send(idle_zygotes_.front()->zygote, msg::Sleep{});
    idle_zygotes_.pop_front();
  }

  void on_alarm() override { tick(); }

  bool has_work() const override {
    return node_.counters.invocations_queued > 0 || node_.counters.invocations_running > 0;
  }

  Duration until_timer() const override {
    Time next = gates_timer();
    for (const auto& [incarnation, app] : apps_) next = std::min(next, app.dispatcher.next_retry());
    return next - loop().now();
  }

  void flush() override {
    const Time now = loop().now();
    if (!group_commands_->empty()) obey_group_commands(now);
    if (gates_timer() <= now) open_gates(now);
    if (!groups_.sharing().news.empty()) report_groups();
    const Quota& memory = *node_.budget.memory;
    const bool store_is_tight =
        memory.taken > memory.limit / 2 || node_.budget.spill->in_blocks > 0;
    std::uint64_t queued = 0;
    std::uint64_t running = 0;
    Time first_timer = never;
    for (App* awake : awake_) {
      App& app = *awake;
      if (std::exchange(app.has_heard, false) || app.next_timer <= now) {
        dispatch(app, now, store_is_tight);
      }
      first_timer = std::min(first_timer, app.next_timer);
      queued += app.dispatcher.queued();
      running += app.running;
      app.is_awake = app.next_timer != never || app.dispatcher.load() + app.running > 0;
    }
    std::erase_if(awake_, [](App* app) { return !app->is_awake; });
    if (!rates_.records.empty()) record_starts();
    alarm = std::min(first_timer, gates_timer());
    node_.counters.invocations_queued.store(queued, std::memory_order_relaxed);
    node_.counters.invocations_running.store(running, std::memory_order_relaxed);
  }

  void dispatch(App& app, Time now, bool store_is_tight) {
    app.router ? app.router->dispatch(now, store_is_tight)
               : app.dispatcher.dispatch(now, store_is_tight);
    if (app.is_gated) {
      rates_.sift(app.links.incarnation, *app.links.app->plan, app.dispatcher.out.events, now);
    }
    carry_out(app);
    if (auto report = app.router ? app.router->take_report(now) : std::nullopt) {
      send(app.links.coordinator,
           msg::Scheduled{app.links.incarnation, app.links.app->id, std::move(*report)});
    }
    app.next_timer = app.router ? app.router->next_timer() : app.dispatcher.next_timer();
    app.running = app.dispatcher.running();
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
    if (!out.events.empty()) send(app.buckets, msg::Events{std::exchange(out.events, {})});
    for (const ExecutorId id : out.spawns) start_executor(app, id);
    out.spawns.clear();
    for (const auto& [text, request, function] : out.retries) {
      log(LogLevel::info, text, {app.links.app->plan->spec.name, request, function});
    }
    out.retries.clear();
    for (const PlaceClaim& claim : out.claims) claim_places(app.links, claim);
    out.claims.clear();
  }

  void claim_places(const AppLinks& links, const PlaceClaim& claim) {
    if (links.attachment) return links.attachment->claim(SchedulerActor{this}, claim);
    send(links.coordinator, msg::Claim{links.app->id, {links.app->id, links.incarnation}, claim});
  }

  void stop() override {
    while (!apps_.empty()) remove(apps_.begin()->second);
    groups_.sharing().withdraw_all();
    report_groups();
    node_.counters.invocations_queued = node_.counters.invocations_running = 0;
  }

  /// An executor's actor, or else an app's buckets, with whose end the app is removed.
  struct Monitored {
    Incarnation app{};
    std::optional<ExecutorId> executor;
  };

  NodeContext& node_;
  std::map<Incarnation, App> apps_;
  // A cancelled attempt is killed after its time; the other half is for the kill to work.
  SerialGroups groups_{node_.options.cluster ? limits::time_to_stop : 2 * limits::lost_attempt_time,
                       random_origin() / 2};
  const std::shared_ptr<std::vector<GroupCommand>> group_commands_ =
      std::make_shared<std::vector<GroupCommand>>();
  RateLimiter rates_;
  std::vector<App*> awake_;  ///< Those with news, work or timers. The others cost a turn nothing.
  std::deque<App*> idle_zygotes_;  ///< Apps with a zygote and no executor, the longest idle first.
  std::map<caf::actor_id, Monitored> monitored_;
};

}  // namespace sakia::impl
