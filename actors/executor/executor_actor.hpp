#pragma once

#include "actors/executor/attempt_deadlines.hpp"
#include "actors/executor/cpu_watch.hpp"
#include "actors/executor/executor_link.hpp"
#include "actors/executor/output_pump.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "core/units.hpp"
#include "executor/executor_kind.hpp"
#include "executor/processes.hpp"

#include <algorithm>
#include <memory>
#include <optional>

namespace sakia::impl {

/// Owns one executor process: carries the scheduler's commands to it and its reports back, and
/// kills it when an attempt passes its deadline. The actor exits with an `ExecutorExit` once the
/// process is gone, and not before, since it holds the leases that the process may write to.
/// So stop it with any exit reason but `kill`.
class ExecutorActorImpl final : public LoopActor<ExecutorActor> {
 public:
  ExecutorActorImpl(caf::actor_config& config, AppLinks links, ExecutorId id, ZygoteActor zygote,
                    BucketsActor buckets)
      : LoopActor{config, links.node->loop},
        links_{std::move(links)},
        id_{id},
        zygote_{std::move(zygote)},
        buckets_{std::move(buckets)},
        deadlines_{*links_.app->plan} {}

  const char* name() const override { return "executor"; }

  /// Reads the reason in this actor's `down_msg`.
  static ExecutorExit exit_of(caf::actor_system& system, const caf::error& reason) {
    if (reason && reason.context().match_elements<ExecutorExit>()) {
      return reason.context().get_as<ExecutorExit>(0);
    }
    return {"its executor's actor " + describe_exit(system, reason)};
  }

 private:
  /// A killed process that is stuck in the kernel for longer will never run its own code again.
  static constexpr Duration death_time = std::chrono::seconds{1};

  behavior_type make_behavior() override {
    link_.emplace(*links_.app->store, links_.app->setup, make_observer(), make_listener());
    loop().poll(*this);
    loop().watch(link_->doorbell(), nullptr);
    if (const auto limit = links_.app->plan->spec.service.cpu_time) cpu_watch_.emplace(*limit);
    if (link_->output() != nullptr) {
      pump_.emplace(loop(), *link_->output(), [this] { relay_output(); });
    }
    send(zygote_, msg::Fork{id_, std::make_shared<ChannelFds>(link_->take_executor_fds())});
    monitor(zygote_);
    self_ = ExecutorActor{this};
    set_down_handler(
        [this](const caf::down_msg&) { on_ended("ended with the app's other processes"); });
    set_exit_handler([this](const caf::exit_msg&) {
      // A trace should show the function that never ended.
      if (!kill_cause_) kill_cause_ = "it was still running at the end";
      or_fail([this] { obey(command::Stop{}); });
      // Another shard's zygote goes on, and may take minutes to answer.
      if (!process_ && links_.attachment) on_ended({});
    });
    return {
        [this](Command& command) {
          or_fail([&] { std::visit([this](auto& which) { obey(which); }, command); });
        },
        [this](msg::Forked& forked) {
          process_ = std::move(*forked.process);
          give_up_at_ = loop().now() + start_time();
        },
        [this](msg::Found& found) {
          if (found.number != look_up_number_) return;
          if (found.object || !found.error.empty() || !found.or_else) return answer(found);
          ask(links_.archive, msg::LoadPersisted{links_.app, std::move(*found.or_else)});
        },
        [this](const msg::Ended& ended) { on_ended(ended.cause); },
        [this](msg::Tick) { on_tick(); },
    };
  }

  /// An executor that is no fork loads and initialises the code first.
  Duration start_time() const {
    const bool is_fork = links_.app->setup.forks_executors && !runs_javascript(id_);
    return is_fork ? limits::process_answer_time : limits::initialiser_time;
  }

  /// If `step` throws, the executor is killed and its attempt fails with the exception.
  template <class Step>
  void or_fail(Step step) {
    try {
      step();
    } catch (...) {
      const caf::error reason = detail::as_exit_reason(std::current_exception());
      link_->set_fault("its executor's actor " + describe_exit(system(), reason));
      kill_if_due();
    }
  }

  void obey(command::Assign& assign) {
    if (deadlines_.is_stopping()) return;  // The exit will show that these have not begun.
    deadlines_.assign(assign.assignments, loop().now());
    link_->assign(std::move(assign.assignments));
    if (deadlines_.is_draining()) link_->recall();
  }
  void obey(command::Recall /*recall*/) { link_->recall(); }
  void obey(command::Cancel cancel) {
    deadlines_.cancel(cancel.ticket, loop().now());
    link_->cancel(cancel.ticket);
  }
  void obey(command::Preempt preempt) { link_->preempt(preempt.ticket); }
  void obey(command::Stop /*stop*/) {
    link_->poll();
    link_->stop();
    send_reports();
  }

  bool is_busy() const override { return link_ && link_->is_busy(); }
  bool has_news() override { return link_->has_news(); }
  bool before_sleep(bool lacks_core) override { return link_->before_sleep(lacks_core); }
  void after_sleep() override { link_->after_sleep(); }
  void on_news() override {
    or_fail([this] { link_->poll(); });
    flush();
  }
  void on_alarm() override { tick(); }
  void on_readable() override { tick(); }

  void relay_output() {
    or_fail([this] { link_->relay_output(); });
    flush();
  }

  void on_tick() {
    const Time now = loop().now();
    if (end_cause_) {
      if (give_up_at_ <= now || is_readable(process_.get())) exit();
      return;
    }
    // It has not become ready, or a frozen zygote has not reported its end.
    if (give_up_at_ <= now) return on_ended("froze");
    or_fail([&] {
      // The ring first, so that an attempt which has returned is not taken to have timed out.
      link_->poll();
      send_reports();
      if (deadlines_.expire(now)) {
        link_->stop();
      } else if (deadlines_.must_drain()) {
        link_->drain();
      }
      for (auto& [ticket, cause] : deadlines_.take_timeouts()) {
        link_->time_out(ticket, std::move(cause));
      }
      if (sample_cpu_at_ <= now) sample_cpu();
    });
  }

  void sample_cpu() {
    sample_cpu_at_ = never;
    if (!cpu_watch_->is_exceeded(link_->progress(), link_->begun_count(),
                                 [this] { return cpu_time_of(process_); })) {
      return;
    }
    kill_cause_ = "used more than " + format_duration(cpu_watch_->limit()) +
                  " of CPU time, which is the limit (the app's limits.cpu_time)";
  }

  /// The zygote has reported the process's end, or cannot. Almost always it is gone already.
  void on_ended(const std::string& cause) {
    if (end_cause_) return;
    end_cause_ = kill_cause_.value_or(cause);
    if (!process_ || is_readable(process_.get())) return exit();
    kill_process(process_);
    is_killed_ = true;
    give_up_at_ = loop().now() + death_time;
    or_fail([this] { loop().watch(process_.get(), this); });
  }

  void exit() {
    std::optional<std::string> cause;
    or_fail([&] { cause = link_->finish(*end_cause_); });
    send_reports();
    ExecutorExit reason = deadlines_.exit_reason(cause ? *cause : *link_->fault());
    or_fail([&] { link_->observe_unfinished(reason, *links_.app->plan); });
    send_spans();
    quit(caf::make_error(caf::sec::runtime_error, std::move(reason)));
  }

  void flush() override {
    or_fail([this] {
      send_reports();
      if (link_->must_refuse()) refuse_look_up();
      kill_if_due();
      watch_ready_process();
      if (pump_) pump_->adjust();
      if (auto question = std::exchange(link_->question, {})) look_up(std::move(*question));
    });
    alarm =
        is_killed_ ? give_up_at_ : std::min({give_up_at_, sample_cpu_at_, deadlines_.next_timer()});
  }

  void send_reports() {
    send_spans();  // They must be there before their request's end.
    if (link_->reports.empty()) return;
    const Time now = loop().now();
    for (Report& report : link_->reports) deadlines_.apply(report, now);
    send(links_.scheduler,
         msg::Reports{links_.incarnation, id_, std::exchange(link_->reports, {})});
  }

  void kill_if_due() {
    const bool is_due = deadlines_.is_stopping() || kill_cause_ || link_->fault();
    if (!is_due || !process_ || std::exchange(is_killed_, true)) return;
    kill_process(process_);
    give_up_at_ = loop().now() + limits::process_answer_time;
  }

  void watch_ready_process() {
    if (!link_->is_ready() || !process_ || is_killed_) return;
    if (const auto since = std::exchange(starting_since_, {})) {
      give_up_at_ = never;
      links_.node->note_start(links_.app->id, StartPhase::ready, loop().now() - *since);
    }
    // Also while it is idle, since threads may outlive their attempt.
    if (!cpu_watch_ || (sample_cpu_at_ != never && (samples_often_ || !link_->is_busy()))) return;
    samples_often_ = link_->is_busy();
    sample_cpu_at_ = loop().now() + cpu_watch_->interval(samples_often_);
  }

  void look_up(ExecutorLink::Question question) {
    deadlines_.begin_look_up(link_->asking_ticket(), loop().now());
    if (links_.node->options.cluster) {
      return send(links_.coordinator,
                  msg::LookUp{links_.incarnation, links_.app->id, link_->asker(),
                              std::move(question), look_up_number_});
    }
    if (auto* get = std::get_if<ExecutorLink::Get>(&question)) {
      return ask(buckets_, std::move(*get));
    }
    ask(buckets_,
        msg::LoadPersisted{links_.app, std::get<ExecutorLink::Load>(std::move(question))});
  }

  void answer(msg::Found& found) {
    ++look_up_number_;
    deadlines_.end_look_up(loop().now());
    or_fail([&] { link_->answer(std::move(found.object), found.error); });
  }

  void refuse_look_up() {
    link_->question.reset();
    msg::Found refusal{nullptr, "the attempt was asked to stop"};
    answer(refusal);
  }

  /// It needs no deadline of its own: the attempt that waits for it has one.
  template <class Actor, class Question>
  void ask(const Actor& actor, Question question) {
    request(actor, caf::infinite, std::move(question))
        .then(
            [this, number = look_up_number_](msg::Found& found) {
              if (number == look_up_number_) answer(found);
            },
            [this, number = look_up_number_](const caf::error& error) {
              msg::Found failure{nullptr, "the look-up failed: " + system().render(error)};
              if (number == look_up_number_) answer(failure);
            });
  }

  void stop() override {
    if (process_) loop().unwatch(process_.get());
    process_ = Fd{};
    if (link_) loop().unwatch(link_->doorbell());
    pump_.reset();
    link_.reset();
    links_ = {};
    zygote_ = nullptr;
    self_ = nullptr;
    buckets_ = nullptr;
  }

  void keep_span(const Span& span, RemoteTaskId task_id) {
    // Inline chaining is faster than a network, and a timeline has no room for so many hops.
    constexpr std::uint64_t most_reported_hops = 1000;
    if (span.hop >= most_reported_hops && span.error.empty() && !span.published) return;
    spans_.spans.push_back({span.request, span.function_index, span.serial, span.hop, span.attempt,
                            span.executor, span.start, span.end, std::string{span.error}, task_id});
    if (span.published) spans_.spans.back().published.emplace(*span.published);
  }

  void send_spans() {
    if (spans_.spans.empty()) return;
    spans_.app = links_.app->id;
    send(links_.coordinator, std::exchange(spans_, {}));
  }

  /// Adds to `span` whose it is, and passes it on.
  void report_span(const Invocation& invocation, Span span) {
    const Plan& plan = *links_.app->plan;
    span.app = plan.spec.name;
    span.function = plan.functions[invocation.function].spec.name;
    span.request = invocation.request->id;
    constexpr std::uint32_t numbers_per_shard = 1'000'000;
    span.executor =
        ExecutorId{static_cast<std::uint32_t>(id_) + links_.node->shard * numbers_per_shard};
    span.version = links_.app->id;
    span.function_index = invocation.function;
    span.serial = invocation.serial;
    span.hop = invocation.hop;
    span.parent = invocation.request->parent.request;
    span.remote_task = invocation.request->remote_task;
    if (!links_.app->is_for_peer) return links_.node->options.on_span(span);
    keep_span(span, RemoteTaskId{invocation.request->remote_task});
  }

  ExecutorLink::Observer make_observer() {
    if (!links_.node->options.on_span) return nullptr;
    return [this](const Invocation& invocation, std::uint32_t attempt, Duration started,
                  Duration ended, std::string_view error) {
      report_span(invocation, {.attempt = attempt,
                               .start = loop().clock().at(started),
                               .end = loop().clock().at(ended),
                               .error = error});
    };
  }

  ExecutorLink::Listener make_listener() {
    if (!links_.node->options.on_span) return nullptr;
    return [this](const Invocation& invocation, std::uint32_t attempt, std::string_view bytes) {
      const Time now = loop().now();
      report_span(invocation, {.attempt = attempt, .start = now, .end = now, .published = bytes});
    };
  }

  AppLinks links_;
  ExecutorId id_;
  ZygoteActor zygote_;
  BucketsActor buckets_;
  ExecutorActor self_;  ///< Or CAF would destroy an actor that has outlived its supervisor.
  AttemptDeadlines deadlines_;
  std::optional<ExecutorLink> link_;
  std::optional<OutputPump> pump_;
  msg::Spans spans_;                  ///< For a version that another node coordinates.
  std::uint64_t look_up_number_ = 0;  ///< Of the look-up whose answer is, or will be, awaited.
  Fd process_;
  std::optional<Time> starting_since_ = loop().now();
  Time give_up_at_ = never;  ///< While it waits for the process to become ready, or to end.
  std::optional<CpuWatch> cpu_watch_;
  Time sample_cpu_at_ = never;
  bool samples_often_ = false;             ///< The executor was busy when that time was set.
  std::optional<std::string> kill_cause_;  ///< A limit, or the end of the app.
  std::optional<std::string> end_cause_;   ///< Set once it only waits for the pidfd.
  bool is_killed_ = false;
};

}  // namespace sakia::impl
