#pragma once

#include "actors/buckets/user_bucket.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "core/text.hpp"

#include <map>
#include <optional>

namespace sakia::impl {

/// An app's buckets: carries out what its `WorkflowEngine` decides, and supervises users' bucket
/// actors. One actor has them all, so that a commit to several takes effect at once.
class BucketsActorImpl final : public LoopActor<BucketsActor> {
 public:
  BucketsActorImpl(caf::actor_config& config, AppLinks links)
      : LoopActor{config, links.node->loop}, links_{std::move(links)} {}

  const char* name() const override { return "buckets"; }

 private:
  /// After so long with no request, the store's free pages go back to the system.
  static constexpr Duration trim_delay = std::chrono::seconds{2};

  behavior_type make_behavior() override {
    const auto& cluster = links_.node->options.cluster;
    const std::uint64_t origin =
        cluster ? cluster->new_origin(links_.app->plan->spec.name) : random_origin();
    engine_.emplace(links_.app->plan, links_.app->store, origin,
                    links_.node->options.recorder == nullptr ? Host::embedded : Host::server,
                    links_.node->options.most_firings, checkpoint_policy());
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    return {
        [this](msg::Events& batch) {
          blaming([&] {
            engine_->set_clock_lag(clock_lag());
            engine_->advance(loop().app_time());
            for (Event& event : batch.events) {
              if (std::holds_alternative<event::Persisted>(event)) --unwritten_;
              engine_->apply(std::move(event));
            }
          });
          trim_at_ = engine_->has_requests() ? never : loop().now() + trim_delay;
        },
        [this](const ExecutorLink::Get& get) {
          return msg::Found{engine_->find(get.request, get.bucket, get.key)};
        },
        [this](msg::LoadPersisted& load) -> caf::result<msg::Found> {
          if (auto found = engine_->find_persisted(load.name.bucket, load.name.key)) {
            return msg::Found{std::move(found)};
          }
          return delegate(links_.archive, std::move(load));
        },
        [this](const msg::Find& find) {
          const auto& [bucket, key] = find.question;
          const auto* index = std::get_if<BucketIndex>(&bucket);
          return msg::Found{index != nullptr ? engine_->find(find.request, *index, key)
                                             : engine_->find_persisted(std::get<1>(bucket), key)};
        },
        [this](msg::Tick) {
          blaming([this] { engine_->advance(loop().app_time()); });
          if (trim_at_ > loop().now()) return;
          trim_at_ = never;
          links_.app->store->trim();
          if (const Arena* arena = engine_->arena()) arena->segment->trim();
        },
    };
  }

  CheckpointPolicy checkpoint_policy() const {
    const auto& cluster = links_.node->options.cluster;
    return {.copied_size = cluster && links_.app->is_for_peer ? cluster->ride_size : 0};
  }

  /// In whole seconds, so that it is zero until the system clock is set.
  Duration clock_lag() {
    const Duration lag = std::chrono::system_clock::now() - loop().now();
    return std::chrono::floor<std::chrono::seconds>(std::max(lag, Duration{}));
  }

  /// Lets an exception from `step` pass, once the coordinator knows whose request caused it.
  template <class Step>
  void blaming(Step step) {
    const PluginCaller caller{links_.app->plan->spec.name, [this] { return engine_->busy_with(); }};
    try {
      step();
    } catch (...) {
      if (const auto culprit = engine_->busy_with())
        tell_coordinator({.news = {news::Culprit{*culprit}}});
      throw;
    }
  }

  void tell_coordinator(msg::NewsBatch batch) {
    batch.from = links_.incarnation;
    batch.app = links_.app->id;
    send(links_.coordinator, std::move(batch));
  }

  void on_alarm() override { tick(); }
  bool has_work() const override { return unwritten_ > 0; }
  Duration until_timer() const override {
    const Time next = engine_->next_timer();
    return next == never ? Duration::max() : next - loop().app_time();
  }

  void flush() override {
    do {
      engine_->end_turn();
    } while (!start_user_buckets());
    EngineOutbox& out = engine_->out();
    // Before the orders, so that a function which follows finds them with `load`.
    if (!out.persists.empty()) {
      unwritten_ += out.persists.size();
      send(links_.archive, msg::Persists{links_.app, std::exchange(out.persists, {})});
    }
    if (!out.orders.empty()) {
      send(links_.scheduler, msg::Orders{links_.incarnation, std::exchange(out.orders, {})});
    }
    for (Handoff& handoff : out.handoffs) {
      const auto user = user_buckets_.find(handoff.trigger);
      if (user != user_buckets_.end()) user->second.deliver(std::move(handoff));
    }
    out.handoffs.clear();
    for (const auto& [text, request, function] : out.warnings) {
      log(LogLevel::warn, text, {links_.app->plan->spec.name, request, function});
    }
    out.warnings.clear();
    if (!out.news.empty() || !out.replica_calls.empty() || !out.collection_writes.empty()) {
      unwritten_ += out.collection_writes.size();
      tell_coordinator({.news = std::exchange(out.news, {}),
                        .replica_calls = std::exchange(out.replica_calls, {}),
                        .collection_writes = std::exchange(out.collection_writes, {})});
    }
    alarm = std::min(loop().alarm_for(engine_->next_timer()), trim_at_);
  }

  /// Each is started when it is first needed, so one that fails at once is not started over and
  /// over. Returns false if one has failed, which the engine has then heard.
  bool start_user_buckets() {
    const BucketActors& actors = engine_->bucket_actors();
    std::erase_if(user_buckets_, [&](const auto& entry) {
      return entry.second.epoch() != actors.epoch_of(entry.first);
    });
    for (const Handoff& handoff : engine_->out().handoffs) {
      const TriggerIndex trigger = handoff.trigger;
      const bool needs_actor = handoff.object || handoff.signal != Handoff::Signal::none;
      if (!needs_actor || user_buckets_.contains(trigger)) continue;
      try {
        const auto started =
            user_buckets_.try_emplace(trigger, system(), links_.app->plan->triggers[trigger],
                                      UserBucketSink::Start{trigger, actors.epoch_of(trigger),
                                                            actors.state_of(trigger), address()});
        monitor(started.first->second.actor());
      } catch (...) {
        const caf::error reason = detail::as_exit_reason(std::current_exception());
        engine_->apply(event::ActorRestarted{trigger, describe_exit(system(), reason), {}});
        return false;
      }
    }
    return true;
  }

  void on_down(const caf::down_msg& down) {
    const auto found = std::find_if(user_buckets_.begin(), user_buckets_.end(), [&](auto& entry) {
      return down.source == entry.second.actor();
    });
    if (found == user_buckets_.end()) return;
    engine_->advance(loop().app_time());
    engine_->apply(event::ActorRestarted{found->first, describe_exit(system(), down.reason),
                                         found->second.culprit()});
    user_buckets_.erase(found);
  }

  void stop() override {
    if (engine_ && links_.node->options.recorder == nullptr && engine_->held_objects() > 0) {
      log(LogLevel::warn,
          "the app stops with " + counted(engine_->held_objects(), "object") +
              " in open batches and windows; App::drain fires those first",
          {links_.app->plan->spec.name});
    }
    user_buckets_.clear();
    engine_.reset();
    links_ = {};
  }

  AppLinks links_;
  std::optional<WorkflowEngine> engine_;
  std::map<TriggerIndex, UserBucket> user_buckets_;
  std::size_t unwritten_ = 0;
  Time trim_at_ = never;
};

}  // namespace sakia::impl
