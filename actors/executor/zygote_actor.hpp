#pragma once

#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "core/limits.hpp"
#include "core/threads.hpp"
#include "executor/app_processes.hpp"
#include "executor/executor_kind.hpp"
#include "executor/processes.hpp"

#include <csignal>
#include <map>
#include <memory>
#include <set>
#include <thread>

namespace sakia::impl {

/// Keeps an app's zygote, and has it fork a process for each executor actor that asks. A zygote
/// that is lost, or that a server has put to sleep, is started again for the next executor.
/// The actor exits only once the app's processes are gone, so stop it with any reason but `kill`.
class ZygoteActorImpl final : public LoopActor<ZygoteActor> {
 public:
  /// `processes` has its code loaded, or is null. `predecessor` is the app's previous zygote actor,
  /// or null: no process starts before its processes are gone, and their ports and locks are free.
  ZygoteActorImpl(caf::actor_config& config, AppLinks links,
                  std::shared_ptr<AppProcesses> processes, ZygoteActor predecessor)
      : LoopActor{config, links.node->loop},
        links_{std::move(links)},
        predecessor_{std::move(predecessor)},
        processes_{std::move(processes)} {}

  const char* name() const override { return "zygote"; }

 private:
  behavior_type make_behavior() override {
    self_ = ZygoteActor{this};
    if (processes_) loop().watch(processes_->socket(), this);
    if (predecessor_) monitor(predecessor_);
    set_exit_handler([this](const caf::exit_msg& exit) {
      handle([&] { exit_reason_ = exit_reason_.value_or(exit.reason); });
    });
    set_down_handler([this](const caf::down_msg& down) { handle([&] { on_down(down); }); });
    return {
        [this](msg::Fork& fork) { handle([&] { on_fork(std::move(fork)); }); },
        [this](msg::Launched& launched) { handle([&] { on_launched(launched); }); },
        [this](msg::Sleep) { handle([this] { sleep(); }); },
        [this](msg::Replaced) { handle([this] { is_replaced_ = true; }); },
        [this](msg::Tick) { handle([this] { on_tick(); }); },
    };
  }

  /// An exception becomes an exit message, so the processes end in order then too.
  template <class Step>
  void handle(Step step) {
    guarded([&] {
      step();
      advance();
    });
  }

  /// Takes the next step, unless it must wait for processes to start or end.
  void advance() {
    if (is_replaced_ && executors_.empty()) exit_reason_ = caf::exit_reason::user_shutdown;
    if (exit_reason_) end_processes("the app has stopped");
    if (is_launching_ || ending_ || predecessor_) return;
    if (exit_reason_) return quit(*exit_reason_);
    if (waiting_.empty()) return;
    if (!processes_) return start_launcher();
    for (const msg::Fork& fork : std::exchange(waiting_, {})) ask_for_process(fork);
  }

  void on_readable() override { tick(); }
  void on_alarm() override { tick(); }
  /// Or a fake clock could skip past the launcher's deadline while it cleans up.
  bool has_work() const override { return ending_.has_value(); }

  /// On a server, a zygote with no executor is kept for a while. The scheduler limits their number.
  void flush() override {
    const NodeOptions& options = links_.node->options;
    const bool is_idle = options.recorder != nullptr && processes_ && executors_.empty();
    if (!is_replaced_ && std::exchange(is_idle_, is_idle) != is_idle) {
      sleep_at_ = is_idle ? later(loop().now(), options.sleep_after) : never;
      send(links_.scheduler, msg::ZygoteIdle{links_.incarnation, is_idle});
    }
    alarm = std::min(deadline_, sleep_at_);
  }

  void sleep() {
    if (executors_.empty()) end_processes({});
  }

  void on_fork(msg::Fork fork) {
    // Each shard numbers its own executors, so they get other numbers here.
    last_number_ = last_number_ % (javascript_executor_bit - 1) + 1;
    fork.executor =
        ExecutorId{last_number_ | (runs_javascript(fork.executor) ? javascript_executor_bit : 0)};
    monitor(executors_[fork.executor] = caf::actor_cast<ExecutorActor>(current_sender()));
    waiting_.push_back(std::move(fork));
  }

  void on_down(const caf::down_msg& down) {
    if (down.source == predecessor_) predecessor_ = nullptr;
    std::erase_if(executors_, [&](const auto& entry) { return down.source == entry.second; });
  }

  /// On a thread of its own, since `posix_spawn` waits for the `exec`, and so for the disk.
  void start_launcher() {
    if (launch_thread_.joinable()) launch_thread_.join();
    loading_since_ = loop().now();
    Setup setup = links_.app->setup;
    if (is_unforkable_) setup.forks_executors = false;
    try {
      launch_thread_ = start_thread([self = self_, app = links_.app, setup = std::move(setup)] {
        msg::Launched launched;
        try {
          launched.processes = std::make_shared<AppProcesses>(app->launch, setup);
        } catch (const std::exception& error) {
          launched.error = error.what();
        }
        caf::anon_send(self, std::move(launched));
      });
      is_launching_ = true;
    } catch (const Error& error) {
      refuse_waiting(error.what());
    }
  }

  void on_launched(msg::Launched& launched) {
    is_launching_ = false;
    processes_ = std::move(launched.processes);
    if (!processes_) return refuse_waiting(launched.error);
    loop().watch(processes_->socket(), this);
    deadline_ = loop().now() + limits::initialiser_time;
  }

  void refuse_waiting(const std::string& cause) {
    for (const msg::Fork& fork : std::exchange(waiting_, {}))
      tell(fork.executor, msg::Ended{cause});
  }

  void ask_for_process(const msg::Fork& fork) {
    const ChannelFds& fds = *fork.fds;
    try {
      if (!send_packet(processes_->socket(), {Packet::Kind::spawn, fork.executor},
                       {fds.memory.get(), fds.doorbell.get(), fds.socket.get()})) {
        throw_errno("cannot reach the process that starts executors");
      }
    } catch (const Error& error) {
      return tell(fork.executor, msg::Ended{error.what()});
    }
    if (deadline_ == never) deadline_ = loop().now() + limits::process_answer_time;
    unanswered_.insert(fork.executor);
  }

  void on_tick() {
    if (ending_) return await_end();
    if (sleep_at_ <= loop().now()) sleep();
    while (processes_ && is_readable(processes_->socket())) {
      on_packet(processes_->receive());
    }
    if (deadline_ > loop().now()) return;
    end_processes(loading_since_ ? describe_slow_initialiser()
                                 : "the process that starts executors does not answer");
  }

  void on_packet(std::optional<Packet> packet) {
    if (packet) unanswered_.erase(packet->executor);
    deadline_ = unanswered_.empty() ? never : loop().now() + limits::process_answer_time;
    if (packet && !exceeded_limit_.empty() && packet->text == describe_end(SIGKILL)) {
      packet->text = std::exchange(exceeded_limit_, {});
    }
    switch (packet ? packet->kind : Packet::Kind::zygote_ended) {
      case Packet::Kind::loaded:
        if (const auto since = std::exchange(loading_since_, {})) {
          links_.node->note_start(links_.app->id, StartPhase::boot, loop().now() - *since);
        }
        return;
      case Packet::Kind::unforkable:  // The initialiser has done what it did not do the first time.
        if (!std::exchange(is_unforkable_, true)) {
          log_slower_starts(links_.app->setup, packet->text);
        }
        return end_processes("the code is initialised again");
      case Packet::Kind::over_limit:
        exceeded_limit_ = packet->text;
        return;
      case Packet::Kind::spawned:
        // Without its pidfd, the only way to stop that process is to end them all.
        if (packet->fds.empty()) return end_processes("too many open files");
        if (!executors_.contains(packet->executor)) return kill_process(packet->fds.front());
        return tell(packet->executor,
                    msg::Forked{std::make_shared<Fd>(std::move(packet->fds.front()))});
      case Packet::Kind::ended:
        return tell(packet->executor, msg::Ended{packet->text});
      default:
        return end_processes(describe_loss(packet));
    }
  }

  template <class Message>
  void tell(ExecutorId executor, Message message) {
    const auto found = executors_.find(executor);
    if (found != executors_.end()) send(found->second, std::move(message));
  }

  /// The executors' actors hear `cause` only once all the processes are gone, since they free their
  /// leases then.
  void end_processes(std::string cause) {
    if (!processes_) return;
    loop().unwatch(processes_->socket());
    processes_->end();
    ending_ = {std::move(processes_), std::exchange(executors_, {}), std::move(cause)};
    unanswered_.clear();
    deadline_ = loop().now() + limits::process_answer_time;
    for (const auto& [id, executor] : ending_->executors) send(executor, Command{command::Stop{}});
    loop().watch(ending_->processes->launcher().get(), this);
  }

  void await_end() {
    const Fd& launcher = ending_->processes->launcher();
    if (!is_readable(launcher.get())) {
      if (deadline_ > loop().now()) return;
      deadline_ = loop().now() + limits::process_answer_time;
      return kill_process(launcher);  // It is frozen. The zygote and executors die with it.
    }
    loop().unwatch(launcher.get());
    for (const auto& [id, executor] : ending_->executors)
      send(executor, msg::Ended{ending_->cause});
    ending_.reset();
    deadline_ = never;
  }

  /// There are processes left to wait for only after the exit reason `kill`.
  void stop() override {
    if (launch_thread_.joinable()) launch_thread_.join();
    if (processes_) loop().unwatch(processes_->socket());
    if (ending_) loop().unwatch(ending_->processes->launcher().get());
    processes_.reset();
    ending_.reset();
    executors_.clear();
    waiting_.clear();
    predecessor_ = self_ = nullptr;
    links_ = {};
  }

  /// Processes that have been told to end, and the actors of those that are executors.
  struct Ending {
    std::shared_ptr<AppProcesses> processes;
    std::map<ExecutorId, ExecutorActor> executors;
    std::string cause;
  };

  AppLinks links_;
  ZygoteActor self_;  ///< Or CAF would destroy an actor that has outlived its supervisor.
  ZygoteActor predecessor_;
  std::optional<caf::error> exit_reason_;
  std::thread launch_thread_;

  // At most one of these three is set.
  bool is_launching_ = false;
  std::shared_ptr<AppProcesses> processes_;
  std::optional<Ending> ending_;

  std::uint32_t last_number_ = 0;
  std::map<ExecutorId, ExecutorActor> executors_;
  std::vector<msg::Fork> waiting_;   ///< For a zygote.
  std::set<ExecutorId> unanswered_;  ///< Those that the zygote is yet to fork.
  Time deadline_ = never;            ///< For the zygote's next packet, or the launcher's end.
  std::optional<Time> loading_since_;
  bool is_unforkable_ = false;
  std::string exceeded_limit_;  ///< Why the sandbox killed a process whose end is yet to be heard.
  bool is_replaced_ = false;
  bool is_idle_ = false;
  Time sleep_at_ = never;
};

}  // namespace sakia::impl
