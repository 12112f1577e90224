#include "executor/executor.hpp"

#include "core/clock.hpp"
#include "executor/processes.hpp"

#include <poll.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <memory>
#include <set>

namespace sakia::impl {

Executor::Executor(const Setup& setup, ChannelFds fds,
                   std::span<const FunctionIndex> async_functions)
    : node_{std::move(fds)},
      segments_{node_},
      buffers_{setup.scratch_folder},
      surroundings_{setup, node_, segments_, buffers_, admission_} {
  for (const FunctionSetup& function : setup.functions) {
    admission_.limits.push_back(concurrency_of(function.concurrency, function.in_javascript));
  }
  for (const FunctionIndex function : async_functions) {
    admission_.limits[function] = concurrency_of(setup.functions[function].concurrency, true);
  }
  free_hosts_.push_back(&hosts_.emplace_back(0, mutex_, surroundings_));
  if (setup.logs_output) node_.redirect_output();
  node_.tell(wire::Record::ready, [&](std::string& out) {
    for (const FunctionIndex function : async_functions) wire::put(out, function);
  });
}

void Executor::await_work() {
  for (std::unique_lock lock{mutex_};; lock.lock()) {
    if (suspended_.empty()) {
      lock.unlock();  // A thread that a function has left behind may fork meanwhile.
      if (node_.await_work_briefly()) return;
      const std::lock_guard again{mutex_};
      tidy();
      continue;
    }
    if (node_.has_work_or_polls(false)) return;
    lock.unlock();
    const auto [socket, echo] = wake_fds();
    std::array<pollfd, 2> wakes{{{socket, POLLIN, 0}, {echo, POLLIN, 0}}};
    constexpr int second = 1000;
    if (::poll(wakes.data(), wakes.size(), second) > 0) clear_wakes();
  }
}

bool Executor::has_work() {
  const std::lock_guard lock{mutex_};
  if (node_.has_work_or_polls(suspended_.empty())) return true;
  if (suspended_.empty()) tidy();
  return false;
}

void Executor::clear_wakes() {
  const std::lock_guard lock{mutex_};
  node_.clear_wakes();
}

void Executor::tidy() {
  if (admission_.is_retired) return;
  segments_.unmap_inputs({});
  buffers_.staging.trim();
}

void Executor::unmap_inputs() {
  if (admission_.is_retired) return;
  std::set<SegmentId> in_use;
  for (const auto& [ticket, each] : suspended_) {
    for (const Locator& source : each.host->attempt().sources()) in_use.insert(source.segment);
  }
  segments_.unmap_inputs(in_use);
}

Executor::Received Executor::receive() {
  const std::lock_guard lock{mutex_};
  if (segments_.is_crowded()) unmap_inputs();
  wire::Invoke invoke;
  const std::size_t rest = node_.receive_invoke(invoke);
  if (invoke.function == wire::none) return cancel(invoke.ticket);

  std::atomic<Ticket>& claimed = node_.channel().claimed;
  Ticket previous = invoke.ticket - 1;
  const bool is_admitted = admission_.admits(invoke.function);
  if (is_admitted && claimed.compare_exchange_strong(previous, invoke.ticket)) {
    running_ = &take_host();
    running_->attempt().start(invoke, rest);
    return {.begun = running_};
  }
  node_.skip_work(rest);
  if (!is_admitted && claimed == previous) {
    node_.tell(wire::Record::declined, [](std::string&) {});
  } else if (!suspended_.empty()) {
    node_.tell(wire::Record::skipped, [](std::string&) {});
  }
  return {};
}

Executor::Received Executor::cancel(Ticket ticket) {
  const auto found = suspended_.find(ticket);
  if (found == suspended_.end()) return {};
  found->second.host->attempt().cancel();
  node_.tell(wire::Record::noticed, [&](std::string& out) { wire::put(out, ticket); });
  node_.carry_on();
  return {.cancelled = found->second.host};
}

AttemptHost& Executor::take_host() {
  if (free_hosts_.empty()) return hosts_.emplace_back(hosts_.size(), mutex_, surroundings_);
  AttemptHost& host = *free_hosts_.back();
  free_hosts_.pop_back();
  return host;
}

void Executor::restore_process() {
  if (suspended_.empty()) has_restored_ |= process_.restore();
}

const sakia_attempt* Executor::begin(AttemptHost& host) {
  const std::lock_guard lock{mutex_};
  restore_process();  // A thread may have changed it meanwhile.
  if (!suspended_.empty()) share_cpu_time();
  return host.begin();
}

Duration Executor::take_cpu_time() {
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  const Duration total = std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
  return total - std::exchange(cpu_time_, total);
}

void Executor::share_cpu_time() {
  cpu_share_ += take_cpu_time() / static_cast<Duration::rep>(suspended_.size());
}

void Executor::suspend(AttemptHost& host) {
  const std::lock_guard lock{mutex_};
  // What it has printed so far has no tag.
  host.attempt().select();
  if (suspended_.empty()) node_.settle_output();
  host.attempt().suspend();
  admission_.occupancy.add(host.function(), limit_of(host.function()));
  suspended_.emplace(host.ticket(), Suspended{&host, cpu_share_});
  running_ = nullptr;
  take_cpu_time();
}

bool Executor::end(AttemptHost& host, sakia_status status, bool has_kept_views) {
  if (::__fpending(stdout) > 0) std::fflush(stdout);
  output_.finish(host.ticket());
  const std::lock_guard lock{mutex_};
  Attempt& attempt = host.attempt();
  const bool was_suspended = &host != running_;
  Duration cpu_time{};
  if (was_suspended) {
    share_cpu_time();
    cpu_time = cpu_share_ - suspended_.extract(host.ticket()).mapped().earlier_share;
    admission_.occupancy.remove(host.function(), limit_of(host.function()));
  } else if (!suspended_.empty()) {
    take_cpu_time();  // It was this attempt's own.
  }
  if (!was_suspended || (running_ == nullptr && std::this_thread::get_id() == main_thread_)) {
    restore_process();
  }
  const bool retires = has_kept_views || attempt.buffers().are_shared();
  const bool is_last = retires && suspended_.empty() && (!was_suspended || running_ == nullptr);
  if (retires) {
    admission_.is_retired = true;
    attempt.retire();
  }
  if (is_last) segments_.blank();  // Threads may use the views until the process is gone.

  attempt.select();
  node_.settle_output();
  const Duration now = uptime();
  segments_.shed_file_pages(now);
  if (host.end(status, {.ended = now, .cpu_time = cpu_time})) return true;
  if (was_suspended || retires) node_.hand_over();
  if (is_last) {
    for (;;) ::pause();
  }
  if (!was_suspended) running_ = nullptr;
  if (retires) return false;
  free_hosts_.push_back(&host);
  // Only the first host shows small inputs through read-only pages, so it works whenever it can.
  if (free_hosts_.size() > 1 && free_hosts_.end()[-2]->slot() == 0) {
    std::swap(free_hosts_.back(), free_hosts_.end()[-2]);
  }
  return false;
}

void Executor::allow_forks() {
  static Executor* self = nullptr;
  self = this;
  const auto prepare = [] {
    if (is_forked_child()) return;  // Its own children inherit all that it has.
    self->mutex_.lock();
    bool shares = false;
    for (AttemptHost& host : self->hosts_) shares |= host.attempt().buffers().share_open();
    if (shares) self->buffers_.sharers.before_fork();
  };
  const auto in_parent = [] {
    if (is_forked_child()) return;
    self->buffers_.sharers.after_fork();
    self->mutex_.unlock();
  };
  const auto in_child = [] {
    std::construct_at(&self->mutex_);
    for (AttemptHost& host : self->hosts_) host.refuse_calls();
  };
  ::pthread_atfork(prepare, in_parent, in_child);
}

void abandon_executor(const std::exception& error) {
  std::fprintf(stderr, "sakia: an executor cannot go on: %s\n", error.what());
  ::_exit(1);
}

}  // namespace sakia::impl
