#pragma once

#include "actors/buckets/buckets_actor.hpp"
#include "actors/coordinator/archive_actor.hpp"
#include "actors/coordinator/attachment.hpp"
#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/coordinator/joined_shards.hpp"
#include "actors/executor/zygote_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "actors/remote/cluster_router.hpp"
#include "actors/scheduler/scheduler_actor.hpp"
#include "actors/sinks/sink_writers.hpp"
#include "core/answer.hpp"
#include "core/latch.hpp"
#include "core/text.hpp"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The root of the supervision tree. It carries out what the `CheckpointCoordinator` decides, and
/// starts the scheduler, the archive and each app's actors again when they fail. Nobody could start
/// the root again, so if it fails the process logs why and exits.
class CoordinatorActorImpl final : public LoopActor<CoordinatorActor> {
 public:
  CoordinatorActorImpl(caf::actor_config& config, NodeContext* node)
      : LoopActor{config, node->loop}, node_{*node} {}

  const char* name() const override { return "coordinator"; }

 private:
  /// What a shard knows of a version that another has loaded.
  struct Joined {
    CoordinatorActor loader;
    AppId loaded{};
    ArchiveActor archive{};
    std::shared_ptr<Attachment> attachment{};  ///< From `Attach`, until its actors are stopped.
    std::weak_ptr<Attachment> last_attachment{};
    std::vector<Event> unsent{};  ///< While it waits for `Attached`.
  };

  struct App {
    AppPtr context;
    OutcomeHandler on_firing;
    std::shared_ptr<CollectionAccess> access;  ///< Null if it has no collections.
    Incarnation incarnation{};                 ///< Of its actors, or 0 while it has none.
    BucketsActor buckets;  ///< Null from a failure until the app is next needed.
    ZygoteActor zygote;    ///< After a failure, the one that is stopping or has stopped.
    // At most one of these is set.
    std::unique_ptr<JoinedShards> shards;
    std::optional<Joined> joined;
  };

  behavior_type make_behavior() override {
    start_scheduler();
    if (node_.shard == 0) start_archive();
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    start_decisions();
    return {
        [this](msg::Load& load) {
          App& app = apps_[load.app->id];
          app.context = load.app;
          app.on_firing = std::move(load.on_firing);
          const AppContext& loaded = *load.app;
          if (!loaded.plan->spec.collections.empty()) {
            app.access = std::make_shared<CollectionAccess>(loaded.plan);
          }
          router_ ? router_->load({loaded.id, loaded.plan, loaded.store, {}, app.access})
                  : coordinator_->load(loaded.id, loaded.plan, app.access, loaded.store);
          if (!archive_) start_archive();
          start(app, std::move(load.processes));
          renew_secrets(app);  // They may have changed while it was loading.
        },
        [this](msg::Join& join) { on_join(join); },
        [this](const msg::RenewSecrets& renew) {
          for (auto& [id, app] : apps_) {
            if (app.context->plan->spec.name == renew.app) renew_secrets(app);
          }
        },
        [this](msg::Calls& calls) {
          const Time now = loop().now();
          for (CoordinatorCall& call : calls.batch->take()) apply(std::move(call), now);
        },
        [this](CoordinatorCall& call) { apply(std::move(call), loop().now()); },
        [this](const msg::Skip& skip) {
          loop().skip(skip.duration, [done = skip.done](Time time) { done->set_value(time); });
        },
        [this](msg::Written& written) { on_written(written); },
        [this](msg::NewsBatch& batch) { hear(batch); },
        [this](msg::Scheduled& scheduled) {
          ClusterVersion* version = cluster_version(scheduled.app, scheduled.from);
          if (version != nullptr) version->hear(std::move(scheduled.report));
        },
        [this](msg::LookUp& asked) { look_up(asked); },
        [this](msg::Spans& batch) {
          ClusterVersion* version = router_->cluster_version(batch.app);
          if (version != nullptr) version->report(std::move(batch.spans));
        },
        [this](const msg::Attach& attach) { on_attach(attach); },
        [this](const msg::Detach& detach) {
          if (JoinedShards* shards = shards_of(detach.loaded)) shards->detach(detach.member);
        },
        [this](msg::Attached& attached) { on_attached(attached); },
        [this](const msg::Expelled& expelled) { on_expelled(expelled); },
        [this](const msg::Claim& claim) {
          JoinedShards* shards = shards_of(claim.loaded);
          if (shards != nullptr) shards->apply(sender<SchedulerActor>(), claim);
        },
        [](msg::Tick) {},
    };
  }

  void start_decisions() {
    const auto post = [self = address()](CoordinatorCall call) {
      const auto alive = caf::actor_cast<CoordinatorActor>(self);
      if (alive) caf::anon_send(alive, std::move(call));
    };
    const auto now = [this] { return loop().now(); };
    coordinator_.emplace(node_.options.recorder, post, now, random_origin());
    sink_writers_.emplace(node_.options, [post] { post(to_coordinator::Job{[] {}}); });
    if (!node_.options.cluster) return;
    router_.emplace(ClusterRouterOptions{*node_.options.cluster, node_.executors(), random_origin(),
                                         now, [this] { tick(); }, node_.options.on_span, post,
                                         node_.collection_budget},
                    *coordinator_);
  }

  void apply(CoordinatorCall call, Time now) {
    router_ ? router_->apply(std::move(call)) : coordinator_->apply(std::move(call), now);
  }

  /// Whether a message is from the actors that the app has now.
  [[nodiscard]] bool is_current(AppId app, Incarnation from) const {
    const auto found = apps_.find(app);
    return found != apps_.end() && found->second.incarnation == from;
  }

  void on_alarm() override { tick(); }

  void flush() override {
    const Time now = loop().now();
    sink_writers_->give_results(coordinator_->sinks(), now);
    router_ ? take_turn_in_cluster() : take_turn(now);
    sink_writers_->take_orders(coordinator_->sinks());
  }

  void take_turn(Time now) {
    coordinator_->advance(now);
    answer_callers();
    unload();
    for (const AppId id : coordinator_->active_versions()) {
      tell_buckets(apps_.at(id), coordinator_->take_events(id, now));
    }
    alarm = coordinator_->next_timer();
  }

  void tell_buckets(App& app, std::vector<Event> events) {
    if (events.empty()) return;
    if (!app.buckets && app.joined) {
      if (!app.joined->attachment) ask_to_attach(app);
      std::ranges::move(events, std::back_inserter(app.joined->unsent));
      return;
    }
    if (!app.buckets) start(app, nullptr);
    send(app.buckets, msg::Events{std::move(events)});
  }

  void hear(msg::NewsBatch& batch) {
    if (!is_current(batch.app, batch.from)) return;
    for (ReplicaCall& call : batch.replica_calls)
      apps_.at(batch.app).access->apply(std::move(call));
    for (Persist& writes : batch.collection_writes) write(apps_.at(batch.app), std::move(writes));
    router_ ? router_->hear(batch.app, std::move(batch.news))
            : coordinator_->hear(batch.app, std::move(batch.news), loop().now());
    answer_callers();
  }

  /// Outside a server, the archive stores the writes to collections.
  void write(const App& app, Persist writes) {
    const auto replication = coordinator_->replication_of(app.context->id);
    if (!replication) return;  // The version is being unloaded.
    const auto proposal = replication->propose(std::move(writes.edits));
    if (!proposal) return;
    writes.edits = replication->release(*proposal);
    // The proposal must be settled even if the engine or the archive has failed by then.
    const msg::Written written{app.incarnation, app.context->id, replication, *proposal};
    const auto answer = [self = address(), written](std::string error) {
      msg::Written message = written;
      message.error = std::move(error);
      const auto alive = caf::actor_cast<CoordinatorActor>(self);
      if (alive) caf::anon_send(alive, std::move(message));
    };
    writes.error = answer_with(std::string{"the archive has stopped"}, answer);
    msg::Persists batch{app.context};
    batch.persists.push_back(std::move(writes));
    caf::anon_send(archive_, std::move(batch));
  }

  void on_written(msg::Written& written) {
    if (const auto replication = written.replication.lock())
      replication->settle(written.proposal, written.error.empty());
    if (!is_current(written.app, written.writer)) return;
    tell_buckets(apps_.at(written.app), {event::Persisted{{}, std::move(written.error)}});
  }

  void answer_callers() {
    if (coordinator_->new_firings > 0) {
      node_.active_requests += std::exchange(coordinator_->new_firings, 0);
    }
    if (!coordinator_->answers.empty()) {
      const Latch::Batch one_wake_for_all;
      for (auto& [app, handler, outcome] : coordinator_->answers) {
        --node_.active_requests;
        answer(handler ? handler : apps_.at(app).on_firing, std::move(outcome));
      }
      coordinator_->answers.clear();
    }
    coordinator_->drained.clear();
  }

  static void answer(const OutcomeHandler& handler, Outcome&& outcome) {
    try {
      if (handler) handler(std::move(outcome));
    } catch (const std::exception& error) {
      log(LogLevel::error, std::string{"a request's handler threw: "} + error.what());
    }
  }

  // In a cluster.

  void take_turn_in_cluster() {
    router_->begin_turn();
    answer_callers();
    unload();
    for (const auto& [id, cause] : std::exchange(router_->losses, {})) {
      const auto found = apps_.find(id);
      if (found != apps_.end()) lose(found->second, cause);
    }
    // As a message, since the version's `Load` may still be in the mailbox.
    for (to_coordinator::Retire& retire : std::exchange(router_->retires, {})) {
      send(CoordinatorActor{this}, CoordinatorCall{std::move(retire)});
    }
    for (auto& [id, events] : router_->take_events()) tell_buckets(apps_.at(id), std::move(events));
    for (const auto& [id, version] : router_->end_turn()) tell_actors(apps_.at(id), *version);
    alarm = router_->next_timer();
    const std::lock_guard lock{node_.counts_mutex};
    node_.cluster_counts = router_->counts();
  }

  void tell_actors(App& app, ClusterVersion& version) {
    if (auto commands = version.take_commands(); !commands.empty()) {
      send(scheduler_, msg::RouterCommands{app.incarnation, std::move(commands)});
    }
    for (EngineQuery& query : version.take_queries()) {
      // The attempt that waits has a deadline, and a failure of the buckets ends it too.
      request(app.buckets, caf::infinite, msg::Find{query.request, std::move(query.question)})
          .then(
              [done = std::move(query.done)](msg::Found& found) { done(std::move(found.object)); },
              [](const caf::error&) {});
    }
  }

  ClusterVersion* cluster_version(AppId app, Incarnation from) {
    return is_current(app, from) ? router_->cluster_version(app) : nullptr;
  }

  void look_up(msg::LookUp& asked) {
    ClusterVersion* version = cluster_version(asked.app, asked.from);
    if (version == nullptr) return;
    std::optional<ExecutorLink::Load> load;
    message::Question question;
    if (auto* get = std::get_if<ExecutorLink::Get>(&asked.question)) {
      question = {get->bucket, std::move(get->key)};
    } else {
      load = std::get<ExecutorLink::Load>(std::move(asked.question));
      question = {load->bucket, load->key};
    }
    version->look_up(
        asked.asker, std::move(question),
        [executor = caf::actor_cast<ExecutorActor>(current_sender()), load, number = asked.number](
            ObjectPtr found, std::string error) {
          caf::anon_send(executor, msg::Found{std::move(found), std::move(error), load, number});
        });
  }

  // Between shards: as the loader of a version.

  template <class Handle>
  Handle sender() {
    return caf::actor_cast<Handle>(current_sender());
  }

  JoinedShards* shards_of(AppId loaded) {
    const auto found = apps_.find(loaded);
    return found == apps_.end() ? nullptr : found->second.shards.get();
  }

  void on_attach(const msg::Attach& attach) {
    const auto found = apps_.find(attach.loaded);
    if (found == apps_.end()) return send(sender<CoordinatorActor>(), msg::Expelled{attach.member});
    App& app = found->second;
    if (!app.buckets) start(app, nullptr);
    if (!app.shards) app.shards = std::make_unique<JoinedShards>(links_of(app));
    app.shards->attach(sender<CoordinatorActor>(),
                       {attach.member, app.context, app.zygote, archive_});
  }

  // As a shard that joins one.

  void on_join(msg::Join& join) {
    App& app = apps_[join.app->id];
    app.context = join.app;
    app.on_firing = std::move(join.on_firing);
    app.joined = {join.loader, join.loaded};
    coordinator_->load(join.app->id, join.app->plan, {}, join.app->store);
    if (loaders_.insert(join.loader.address()).second) monitor(join.loader);
    ask_to_attach(app);
  }

  /// It waits for the executors of its last start to go, as a new zygote's actor does.
  void ask_to_attach(App& app) {
    Joined& joined = *app.joined;
    app.incarnation = Incarnation{++incarnation_count_};
    joined.attachment = std::make_shared<Attachment>(joined.loader, joined.loaded,
                                                     msg::Member{app.context->id, app.incarnation});
    const auto ask = answer_with(
        [next = joined.attachment, self = CoordinatorActor{this}] { next->attach(self); });
    if (const auto last = joined.last_attachment.lock()) last->precede(ask);
    joined.last_attachment = joined.attachment;
  }

  void on_attached(msg::Attached& attached) {
    if (!is_current(attached.member.app, attached.member.incarnation)) return;
    App& app = apps_.at(attached.member.app);
    const AppContext& loaded = *attached.loaded;
    app.context = std::make_shared<const AppContext>(
        AppContext{attached.member.app, loaded.plan, loaded.store, loaded.setup, {}});
    app.joined->archive = std::move(attached.archive);
    const AppLinks links = links_of(app);
    if (app.buckets) return send(scheduler_, msg::NewZygote{links, std::move(attached.zygote)});
    app.buckets = spawn<BucketsActorImpl, caf::monitored>(links);
    send(scheduler_, msg::AddApp{links, std::move(attached.zygote), app.buckets});
    tell_buckets(app, std::exchange(app.joined->unsent, {}));
  }

  void on_expelled(const msg::Expelled& expelled) {
    if (!is_current(expelled.member.app, expelled.member.incarnation)) return;
    if (expelled.cause.empty()) return coordinator_->abandon(expelled.member.app, loop().now());
    restart(apps_.at(expelled.member.app), expelled.cause);
  }

  void on_loader_gone(const caf::actor_addr& loader) {
    for (const auto& [id, app] : apps_) {
      if (app.joined && loader == app.joined->loader) coordinator_->abandon(id, loop().now());
    }
  }

  // Supervision.

  void start_scheduler() { scheduler_ = spawn<SchedulerActorImpl, caf::monitored>(&node_); }
  void start_archive() {
    archive_ = spawn<ArchiveActorImpl, caf::detached + caf::monitored>(&node_.options);
  }

  AppLinks links_of(const App& app) {
    AppLinks links{&node_,     app.context, app.incarnation, CoordinatorActor{this},
                   scheduler_, archive_};
    if (app.joined) {
      links.archive = app.joined->archive;
      links.attachment = app.joined->attachment;
    }
    return links;
  }

  /// Code reads its secrets as it starts, so new values need a new zygote. The former one stays
  /// until its executors have finished.
  void renew_secrets(App& app) {
    const AppSpec& spec = app.context->plan->spec;
    if (spec.secrets.empty() || !node_.options.secrets || app.joined) return;
    AppContext renewed = *app.context;
    try {
      renewed.setup.use(node_.options.secrets(spec));
    } catch (const Error& error) {
      return log(LogLevel::error, error.what(), {spec.name});
    }
    if (renewed.setup.secret_variables == app.context->setup.secret_variables) return;
    app.context = std::make_shared<const AppContext>(std::move(renewed));
    if (!app.buckets) return;
    app.zygote = spawn<ZygoteActorImpl, caf::monitored>(links_of(app), nullptr, ZygoteActor{});
    if (app.shards) app.shards->tell_all(msg::Attached{{}, app.context, app.zygote, archive_});
    send(scheduler_, msg::NewZygote{links_of(app), app.zygote});
  }

  void start(App& app, std::shared_ptr<AppProcesses> processes) {
    app.incarnation = Incarnation{++incarnation_count_};
    const AppLinks links = links_of(app);
    app.buckets = spawn<BucketsActorImpl, caf::monitored>(links);
    app.zygote = spawn<ZygoteActorImpl, caf::monitored>(links, std::move(processes), app.zygote);
    send(scheduler_, msg::AddApp{links, app.zygote, app.buckets});
    if (app.access) {
      app.access->connect([buckets = app.buckets](Event event) {
        caf::anon_send(buckets, msg::Events{{std::move(event)}});
      });
    }
    ClusterVersion* version = router_ ? router_->cluster_version(app.context->id) : nullptr;
    if (version != nullptr) version->on_start();
  }

  /// The zygote's actor exits once the app's processes are gone. With a `cause`, they start again.
  void stop_actors(App& app, const std::string& cause = {}) {
    // First, so that other shards do not blame their attempts for the end of the processes.
    if (const auto shards = std::move(app.shards)) shards->tell_all(msg::Expelled{{}, cause});
    if (app.joined) app.joined->attachment.reset();
    if (app.access) app.access->disconnect();
    send_exit(std::exchange(app.buckets, nullptr), caf::exit_reason::kill);
    send_exit(app.zygote, caf::exit_reason::user_shutdown);
  }

  void unload() {
    if (coordinator_->unloads.empty()) return;
    for (auto& [id, done] : std::exchange(coordinator_->unloads, {})) {
      App app = std::move(apps_.extract(id).mapped());
      if (router_) router_->remove(id);
      if (!app.joined) {
        if (!app.buckets) monitor(app.zygote);  // Its first `down_msg` may have come already.
        unloading_[app.zygote.address()] = std::move(done);
      } else if (const auto last = app.joined->last_attachment.lock()) {
        for (std::shared_ptr<void>& waiting : done) last->precede(std::move(waiting));
      }
      stop_actors(app);
    }
  }

  void on_down(const caf::down_msg& down) {
    if (unloading_.erase(down.source) > 0) return;
    if (loaders_.erase(down.source) > 0) return on_loader_gone(down.source);
    const std::string reason = describe_exit(system(), down.reason);
    // Every app has work with these two, which would never be answered.
    if (down.source == scheduler_) {
      start_scheduler();
      return lose_all("the scheduler " + reason);
    }
    if (down.source == archive_) {
      start_archive();
      return lose_all("the archive " + reason);
    }
    for (auto& [id, app] : apps_) {
      if (!app.buckets) continue;
      if (down.source == app.buckets) {
        lose(app, "the app's buckets " + reason);
      } else if (down.source == app.zygote) {
        lose(app, "the actor for the app's processes " + reason);
      }
    }
  }

  void lose_all(const std::string& cause) {
    for (auto& [id, app] : apps_) {
      if (app.buckets) lose(app, cause);
    }
  }

  void lose(App& app, const std::string& cause) {
    const std::string& name = app.context->plan->spec.name;
    log(LogLevel::error, cause + "; the app " + quote(name) + " starts again", {name});
    restart(app, cause);
  }

  void restart(App& app, const std::string& cause) {
    stop_actors(app, cause);
    app.incarnation = {};
    router_ ? router_->lose(app.context->id, cause)
            : coordinator_->lose(app.context->id, cause, loop().now());
  }

  void stop() override {
    if (fail_state_ != caf::exit_reason::user_shutdown) {
      log_and_exit("the coordinator " + describe_exit(system(), fail_state_) +
                   "; the process cannot go on without it");
    }
    if (node_.options.recorder == nullptr)
      sink_writers_->finish(coordinator_->sinks(), loop().now());
    sink_writers_.reset();
    coordinator_->stop();
    answer_callers();
    for (auto& [id, app] : apps_) stop_actors(app);
    apps_.clear();
    router_.reset();
    coordinator_.reset();
    unloading_.clear();
    loaders_.clear();
    send_exit(std::exchange(scheduler_, nullptr), caf::exit_reason::kill);
    send_exit(std::exchange(archive_, nullptr), caf::exit_reason::user_shutdown);
  }

  NodeContext& node_;
  SchedulerActor scheduler_;
  ArchiveActor archive_;  ///< On a further shard, null until that loads a version.
  std::map<AppId, App> apps_;
  std::set<caf::actor_addr> loaders_;  ///< Of the versions that it has joined.
  std::uint64_t incarnation_count_ = 0;
  std::optional<CheckpointCoordinator> coordinator_;
  std::optional<SinkWriters> sink_writers_;
  std::optional<ClusterRouter> router_;  ///< In a cluster, it stands in front of that.
  /// What waits for the end of an app's processes.
  std::map<caf::actor_addr, std::vector<std::shared_ptr<void>>> unloading_;
};

}  // namespace sakia::impl
