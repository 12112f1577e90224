#pragma once

#include "actors/executor_actor.hpp"
#include "actors/loop_actor.hpp"
#include "actors/protocol.hpp"
#include "core/limits.hpp"
#include "executor/app_processes.hpp"

#include <poll.h>

#include <map>
#include <memory>
#include <set>

namespace sakia::impl {

/// Supervises an app: its zygote, its executors' actors and its buckets. A lost zygote is started
/// again for the next executor. If the buckets stop, it stops too, and the coordinator takes over.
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
    monitor(buckets_);
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    return {
        [this](msg::Spawn spawn) {
          if (launcher_end_) return;
          executors_[spawn.executor] = this->spawn<ExecutorActorImpl, caf::monitored>(
              links_, spawn.executor, AppActor{this}, buckets_);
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
    if (!processes_) return quit();
    loop().unwatch(processes_->socket());
    launcher_end_ = processes_->end();
    loop().watch(launcher_end_.get(), this);
    alarm = deadline_ = never;
    demonitor(buckets_.address());
    send_exit(buckets_, caf::exit_reason::kill);
  }

  void on_fork(const msg::Fork& fork) {
    if (launcher_end_) return;
    try {
      if (!processes_) {
        processes_ = std::make_shared<AppProcesses>(*links_.app->plan, links_.app->setup);
        loop().watch(processes_->socket(), this);
        is_loading_ = true;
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
    if (launcher_end_) {
      if (is_readable(launcher_end_.get())) quit();
      return;
    }
    while (processes_ && is_readable(processes_->socket())) {
      on_packet(receive_packet(processes_->socket()));
    }
    if (deadline_ > loop().now()) return;
    lose_processes(is_loading_ ? describe_slow_initialiser() : "the zygote does not answer");
  }

  void expect_answer_within(Duration limit) { alarm = deadline_ = loop().now() + limit; }

  void on_packet(std::optional<Packet> packet) {
    if (packet) unanswered_.erase(packet->executor);
    alarm = deadline_ = unanswered_.empty() ? never : loop().now() + limits::process_answer_time;
    switch (packet ? packet->kind : Packet::Kind::zygote_ended) {
      case Packet::Kind::loaded:
        is_loading_ = false;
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
    alarm = deadline_ = never;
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
  }

  void stop() override {
    if (launcher_end_) loop().unwatch(launcher_end_.get());
    launcher_end_ = Fd{};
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
  Fd launcher_end_;  ///< While it unloads.
  bool is_loading_ = false;
  std::set<ExecutorId> unanswered_;  ///< Those that the zygote is yet to fork.
  Time deadline_ = never;            ///< For its next packet.
  std::map<ExecutorId, ExecutorActor> executors_;
};

}  // namespace sakia::impl
