#pragma once

#include "actors/executor/cpu_watch.hpp"
#include "actors/executor/executor_link.hpp"
#include "actors/executor/output_pump.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "core/units.hpp"
#include "executor/executor_kind.hpp"
#include "executor/processes.hpp"

#include <poll.h>

#include <memory>
#include <optional>

namespace sakia::impl {

/// Supervises one executor process: carries the scheduler's commands to it and its reports back.
class ExecutorActorImpl final : public LoopActor<ExecutorActor> {
 public:
  ExecutorActorImpl(caf::actor_config& config, AppLinks links, ExecutorId id, AppActor supervisor,
                    BucketsActor buckets)
      : LoopActor{config, links.node->loop},
        links_{std::move(links)},
        id_{id},
        supervisor_{std::move(supervisor)},
        buckets_{std::move(buckets)} {}

  const char* name() const override { return "executor"; }

 private:
  behavior_type make_behavior() override {
    link_.emplace(*links_.app->store, links_.app->setup, make_observer());
    loop().poll(*this);
    loop().watch(link_->doorbell(), nullptr);
    if (const auto limit = links_.app->plan->spec.service.cpu_time) cpu_watch_.emplace(*limit);
    if (link_->output() != nullptr) {
      pump_.emplace(loop(), *link_->output(), [this] { relay_output(); });
    }
    send(supervisor_, msg::Fork{id_, std::make_shared<ChannelFds>(link_->take_executor_fds())});
    return {
        [this](Command& command) { std::visit([this](auto& which) { obey(which); }, command); },
        [this](msg::Forked& forked) {
          process_ = std::move(*forked.process);
          if (!link_->is_ready()) alarm = loop().now() + start_time();
        },
        [this](msg::Found& found) {
          if (found.object || !found.error.empty() || !found.or_else) return answer(found);
          ask(links_.archive, msg::LoadPersisted{links_.app, std::move(*found.or_else)});
        },
        [this](const msg::Ended& ended) {
          end_process();
          has_ended_ = true;
          link_->finish(excess_.value_or(ended.cause));
          link_->question.reset();
          flush();
          quit();
        },
    };
  }

  /// One that is no fork loads and initialises the code first.
  Duration start_time() const {
    const bool is_fork = links_.app->setup.forks_executors && !runs_javascript(id_);
    return is_fork ? limits::process_answer_time : limits::initialiser_time;
  }

  void obey(command::Assign& assign) { link_->assign(std::move(assign.assignments)); }
  void obey(command::Recall /*recall*/) { link_->recall(); }
  void obey(command::Cancel cancel) { link_->cancel(cancel.ticket); }
  void obey(command::Preempt preempt) { link_->preempt(preempt.ticket); }
  void obey(command::Kill& kill) {
    must_die_ = true;
    link_->doom(std::move(kill));
  }

  bool is_busy() const override { return link_ && link_->is_busy(); }
  bool has_news() override { return link_->has_news(); }
  bool before_sleep(bool lacks_core) override { return link_->before_sleep(lacks_core); }
  void after_sleep() override { link_->after_sleep(); }
  void on_news() override {
    guarded([this] {
      link_->poll();
      flush();
    });
  }

  void relay_output() {
    guarded([this] {
      link_->relay_output();
      flush();
    });
  }

  void on_alarm() override {
    // It has not become ready, or a frozen zygote has not reported its end.
    if (is_killed_ || !link_->is_ready()) return send(ExecutorActor{this}, msg::Ended{"froze"});
    if (!cpu_watch_) return;
    watches_busy_.reset();
    guarded([this] {
      if (cpu_watch_->is_exceeded(link_->progress(), [this] { return cpu_time_of(process_); })) {
        excess_ = "used more than " + format_duration(cpu_watch_->limit()) +
                  " of CPU time, which is the limit (the app's limits.cpu_time)";
        must_die_ = true;
      }
      flush();
    });
  }

  void note_readiness() {
    if (!link_->is_ready() || !process_ || is_killed_) return;
    if (const auto since = std::exchange(starting_since_, {})) {
      links_.node->note_start(links_.app->id, StartPhase::ready, loop().now() - *since);
    }
    // Also while it is idle, since threads may outlive their attempt.
    if (!cpu_watch_ || watches_busy_ == true || watches_busy_ == link_->is_busy()) return;
    watches_busy_ = link_->is_busy();
    alarm = loop().now() + cpu_watch_->interval(*watches_busy_);
  }

  void flush() override {
    if (pump_) pump_->adjust();
    note_readiness();
    if ((must_die_ || link_->fault()) && process_ && !std::exchange(is_killed_, true)) {
      kill_process(process_);
      alarm = loop().now() + limits::process_answer_time;
    }
    if (!link_->reports.empty()) {
      send(links_.scheduler,
           msg::Reports{links_.incarnation, id_, std::exchange(link_->reports, {})});
    }
    auto question = std::exchange(link_->question, std::nullopt);
    if (!question) return;
    if (links_.node->options.cluster) return ask_router(std::move(*question));
    if (auto* get = std::get_if<ExecutorLink::Get>(&*question)) {
      return ask(buckets_, std::move(*get));
    }
    ask(buckets_,
        msg::LoadPersisted{links_.app, std::get<ExecutorLink::Load>(std::move(*question))});
  }

  void answer(msg::Found& found) { link_->answer(std::move(found.object), found.error); }

  /// It needs no deadline of its own: the attempt that waits for it has one.
  template <class Actor, class Question>
  void ask(const Actor& actor, Question question) {
    request(actor, caf::infinite, std::move(question))
        .then([this](msg::Found& found) { answer(found); },
              [this](const caf::error& error) {
                link_->answer(nullptr, "the look-up failed: " + system().render(error));
              });
  }

  void ask_router(ExecutorLink::Question question) {
    ClusterVersion* cluster_version = links_.cluster_version();
    if (cluster_version == nullptr) return;
    std::optional<ExecutorLink::Load> load;
    message::Question asked;
    if (auto* get = std::get_if<ExecutorLink::Get>(&question)) {
      asked = {get->bucket, std::move(get->key)};
    } else {
      load = std::get<ExecutorLink::Load>(std::move(question));
      asked = {load->bucket, load->key};
    }
    cluster_version->look_up(link_->asker(), std::move(asked),
                             [self = address(), load](ObjectPtr found, std::string error) {
                               caf::anon_send(caf::actor_cast<ExecutorActor>(self),
                                              msg::Found{std::move(found), std::move(error), load});
                             });
  }

  /// Its leases may be reused only once it cannot write. Almost always it has ended already; and
  /// if it is stuck in the kernel for longer than this, it will never run its own code again.
  void end_process() {
    if (!process_) return;
    kill_process(process_);
    constexpr int patience_ms = 1000;
    pollfd end{process_.get(), POLLIN, 0};
    ::poll(&end, 1, patience_ms);
    process_ = Fd{};
  }

  void stop() override {
    end_process();
    if (link_) {
      loop().unwatch(link_->doorbell());
      // A trace should show the function that never ended.
      if (!has_ended_) guarded([this] { link_->finish("it was still running at the end"); });
    }
    pump_.reset();
    link_.reset();
    links_ = {};
    supervisor_ = nullptr;
    buckets_ = nullptr;
  }

  ExecutorLink::Observer make_observer() {
    if (!links_.node->options.on_span) return nullptr;
    return [this](const Invocation& invocation, std::uint32_t attempt, Duration started,
                  Duration ended, std::string_view error) {
      const Plan& plan = *links_.app->plan;
      const Span span{plan.spec.name,
                      plan.functions[invocation.function].spec.name,
                      invocation.request->id,
                      id_,
                      attempt,
                      loop().clock().at(started),
                      loop().clock().at(ended),
                      error,
                      links_.app->id,
                      invocation.function,
                      invocation.serial,
                      invocation.hop};
      ClusterVersion* cluster_version = links_.cluster_version();
      if (cluster_version != nullptr && cluster_version->remote_shard() != nullptr) {
        return cluster_version->remote_shard()->add(span, invocation.request->remote_task != 0);
      }
      links_.node->options.on_span(span);
    };
  }

  AppLinks links_;
  ExecutorId id_;
  AppActor supervisor_;
  BucketsActor buckets_;
  std::optional<ExecutorLink> link_;
  std::optional<OutputPump> pump_;
  Fd process_;
  std::optional<Time> starting_since_ = loop().now();
  std::optional<CpuWatch> cpu_watch_;
  std::optional<bool> watches_busy_;   ///< While the next look is set: whether as for a busy one.
  std::optional<std::string> excess_;  ///< The limit that it has been killed for.
  bool must_die_ = false;
  bool is_killed_ = false;
  bool has_ended_ = false;
};

}  // namespace sakia::impl
