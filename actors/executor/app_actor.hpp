#pragma once

#include "actors/executor/executor_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "core/limits.hpp"
#include "executor/app_processes.hpp"

#include <poll.h>

#include <csignal>
#include <map>
#include <memory>
#include <set>

namespace sakia::impl {

/// Supervises an app: its zygote, its executors' actors and its buckets. A lost zygote is started
/// again for the next executor, and so is one that a server has put to sleep.
/// If the buckets stop, it stops too, and the coordinator takes over.
class AppActorImpl final : public LoopActor<AppActor> {
 public:
  /// `processes` has its code loaded, or is null.
  AppActorImpl(caf::actor_config& config, AppLinks links, BucketsActor buckets,
               std::shared_ptr<AppProcesses> processes)
      : LoopActor{config, links.node->loop},
        links_{std::move(links)},
        buckets_{std::move(buckets)},
        processes_{std::move(processes)} {}

  const char* name() const override { return "app"; }

 private:
  behavior_type make_behavior() override {
    if (processes_) loop().watch(processes_->socket(), this);
    adjust_rest();
    monitor(buckets_);
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    return {
        [this](msg::Spawn spawn) {
          if (is_unloading_) return;
          executors_[spawn.executor] = this->spawn<ExecutorActorImpl, caf::monitored>(
              links_, spawn.executor, AppActor{this}, buckets_);
          adjust_rest();
        },
        [this](const msg::Fork& fork) { on_fork(fork); },
        [this](msg::Unload) { unload(); },
        [this](msg::Tick) { on_tick(); },
    };
  }

  void on_readable() override { tick(); }
  void on_alarm() override { tick(); }

  static bool is_readable(int fd) {
    pollfd asked{fd, POLLIN, 0};
    return ::poll(&asked, 1, 0) > 0;
  }

  /// Processes take long to exit, and `stop` would wait for that on the node's thread. Meanwhile
  /// the executors' actors live on, and so keep their leases.
  void unload() {
    is_unloading_ = true;
    let_processes_end();
    if (ending_.empty()) return quit();
    demonitor(buckets_.address());
    send_exit(buckets_, caf::exit_reason::kill);
  }

  void let_processes_end() {
    if (!processes_) return;
    Fd launcher = processes_->end();
    loop().watch(launcher.get(), this);
    ending_.emplace_back(std::move(launcher), processes_);
    end_processes();
  }

  /// On a server, a zygote with no executor is kept for a while, and only so many of them.
  void adjust_rest() {
    auto& snapshots = links_.node->snapshots;
    const NodeOptions& options = links_.node->options;
    const bool rests = options.recorder != nullptr && processes_ && executors_.empty();
    if (rests == snapshot_.has_value()) return;
    if (rests) {
      snapshot_ =
          snapshots.insert(snapshots.end(), [this] { guarded([this] { let_processes_end(); }); });
    } else {
      snapshots.erase(*std::exchange(snapshot_, {}));
    }
    sleep_at_ = rests ? later(loop().now(), options.sleep_after) : never;
    if (snapshots.size() > options.snapshots) std::function{snapshots.front()}();
  }

  void flush() override { alarm = std::min(deadline_, sleep_at_); }

  void on_fork(const msg::Fork& fork) {
    if (is_unloading_) return;
    try {
      if (!processes_) {
        Setup setup = links_.app->setup;
        if (is_unforkable_) setup.forks_executors = false;
        processes_ = std::make_shared<AppProcesses>(links_.app->launch, setup);
        loop().watch(processes_->socket(), this);
        loading_since_ = loop().now();
        expect_answer_within(limits::initialiser_time);
      }
      const ChannelFds& fds = *fork.fds;
      if (!send_packet(processes_->socket(), {Packet::Kind::spawn, fork.executor},
                       {fds.memory.get(), fds.doorbell.get(), fds.socket.get()})) {
        throw_errno("cannot reach the zygote");
      }
      if (deadline_ == never) expect_answer_within(limits::process_answer_time);
      unanswered_.insert(fork.executor);
    } catch (const Error& error) {
      tell(fork.executor, msg::Ended{error.what()});
    }
  }

  void on_tick() {
    std::erase_if(ending_, [this](const auto& ending) {
      const bool is_gone = is_readable(ending.first.get());
      if (is_gone) loop().unwatch(ending.first.get());
      return is_gone;
    });
    if (is_unloading_ && ending_.empty()) return quit();
    if (sleep_at_ <= loop().now()) let_processes_end();
    while (processes_ && is_readable(processes_->socket())) {
      on_packet(receive_packet(processes_->socket()));
    }
    if (deadline_ > loop().now()) return;
    lose_processes(loading_since_ ? describe_slow_initialiser() : "the zygote does not answer");
  }

  void expect_answer_within(Duration limit) { deadline_ = loop().now() + limit; }

  void on_packet(std::optional<Packet> packet) {
    if (packet) unanswered_.erase(packet->executor);
    deadline_ = unanswered_.empty() ? never : loop().now() + limits::process_answer_time;
    if (packet && !excess_.empty() && packet->text == describe_end(SIGKILL)) {
      packet->text = std::exchange(excess_, {});
    }
    switch (packet ? packet->kind : Packet::Kind::zygote_ended) {
      case Packet::Kind::loaded:
        if (const auto since = std::exchange(loading_since_, {})) {
          links_.node->note_start(links_.app->id, StartPhase::boot, loop().now() - *since);
        }
        return;
      case Packet::Kind::unforkable:  // The initialiser has done what it did not do the first time.
        if (!std::exchange(is_unforkable_, true))
          log_slower_starts(links_.app->setup, packet->text);
        return lose_processes("the code is initialised again");
      case Packet::Kind::over_limit:
        excess_ = packet->text;
        return;
      case Packet::Kind::spawned:
        // Without a hold on the process, nothing but the end of them all could stop it.
        if (packet->fds.empty()) return lose_processes("too many open files");
        if (!executors_.contains(packet->executor)) return kill_process(packet->fds.front());
        return tell(packet->executor,
                    msg::Forked{std::make_shared<Fd>(std::move(packet->fds.front()))});
      case Packet::Kind::ended:
        return tell(packet->executor, msg::Ended{packet->text});
      default:
        return lose_processes(describe_loss(packet));
    }
  }

  template <class Message>
  void tell(ExecutorId executor, Message message) {
    const auto found = executors_.find(executor);
    if (found != executors_.end()) send(found->second, std::move(message));
  }

  void lose_processes(const std::string& cause) {
    end_processes();
    for (const auto& [id, executor] : executors_) send(executor, msg::Ended{cause});
  }

  void end_processes() {
    if (processes_) loop().unwatch(processes_->socket());
    processes_.reset();
    unanswered_.clear();
    deadline_ = never;
    adjust_rest();
  }

  void on_down(const caf::down_msg& down) {
    if (down.source == buckets_) return quit(down.reason);
    const auto found = std::find_if(executors_.begin(), executors_.end(),
                                    [&](const auto& entry) { return down.source == entry.second; });
    if (found == executors_.end()) return;
    if (down.reason) {  // It has not said that it is gone.
      const std::string cause = "its executor's actor " + describe_exit(system(), down.reason);
      send(links_.scheduler, msg::Reports{links_.incarnation, found->first, {report::Gone{cause}}});
    }
    executors_.erase(found);
    adjust_rest();
  }

  void stop() override {
    for (const auto& [launcher, processes] : std::exchange(ending_, {}))
      loop().unwatch(launcher.get());
    end_processes();
    for (const auto& [id, executor] : executors_) send_exit(executor, caf::exit_reason::kill);
    send_exit(buckets_, caf::exit_reason::kill);
    executors_.clear();
    buckets_ = nullptr;
    links_ = {};
  }

  AppLinks links_;
  BucketsActor buckets_;
  std::shared_ptr<AppProcesses> processes_;
  /// Those that are on their way out, each with what is readable once they are gone.
  std::list<std::pair<Fd, std::shared_ptr<AppProcesses>>> ending_;
  bool is_unloading_ = false;
  bool is_unforkable_ = false;
  std::optional<Time> loading_since_;
  std::string excess_;  ///< Why the sandbox has killed the process whose end is yet to be heard.
  std::optional<decltype(NodeContext::snapshots)::iterator> snapshot_;
  Time sleep_at_ = never;
  std::set<ExecutorId> unanswered_;  ///< Those that the zygote is yet to fork.
  Time deadline_ = never;            ///< For its next packet.
  std::map<ExecutorId, ExecutorActor> executors_;
};

}  // namespace sakia::impl
