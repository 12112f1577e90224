#include "net/loop.hpp"

#include "core/machine.hpp"
#include "core/threads.hpp"
#include "net/reactor.hpp"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr Duration nap_time = 1ms;
/// How often a loop that never sleeps asks the kernel about its descriptors.
constexpr Duration descriptor_interval = 250us;
/// While an alarm is set. The kernel's timeouts stand still while the machine is suspended.
constexpr Duration longest_sleep = 5s;
/// After so many, the rings and the alarms get their turn.
constexpr int jobs_per_turn = 32;

thread_local const Loop* current_loop = nullptr;

}  // namespace

Loop::Loop(std::optional<Time> fake_time, Clock clock, std::string thread_name)
    : Loop{fake_time, clock, true, std::move(thread_name)} {}

Loop::Loop(const char* thread_name) : Loop{std::nullopt, {}, false, thread_name} {}

Loop::Loop(std::optional<Time> fake_time, Clock clock, bool may_spin, std::string thread_name)
    : clock_{clock},
      cores_{usable_cores()},
      fake_time_{fake_time},
      reactor_{std::make_unique<Reactor>()},
      may_spin_{may_spin && cores_ > 1} {
  thread_ = start_thread([this, name = std::move(thread_name)] { run(name.c_str()); });
}

Loop::~Loop() { stop(); }

void Loop::stop() {
  if (is_stopping_.exchange(true)) return;
  reactor_->wake();
  thread_.join();
}

bool Loop::is_current() const { return current_loop == this; }

void Loop::post(Job& job) {
  if (is_current()) return jobs_.push_back(&job);
  {
    const std::lock_guard lock{mutex_};
    posted_.push_back(&job);
    has_posted_ = true;
  }
  if (is_asleep_ && is_asleep_.exchange(false)) reactor_->wake();
}

Time Loop::alarm_for(Time time) const {
  if (!fake_time_) return time;
  return time <= app_time() ? Time{} : never;
}

void Loop::add(Member& member) {
  members_.push_back(&member);
  member.alarm.loop_ = this;
  member.alarm = member.alarm.time_;
}

void Loop::remove(Member& member) {
  std::ranges::replace(members_, &member, nullptr);
  std::ranges::replace(polled_, &member, nullptr);
  std::ranges::replace(alarms_, &member.alarm, nullptr);
  member.alarm.loop_ = nullptr;
  member.alarm.is_listed_ = false;
  has_gaps_ = true;
}

void Loop::close_gaps() {
  if (!std::exchange(has_gaps_, false)) return;
  std::erase(members_, nullptr);
  std::erase(polled_, nullptr);
  std::erase(alarms_, nullptr);
}

void Loop::watch(int fd, Member* member) {
  if (member == nullptr) return reactor_->watch(fd, nullptr);
  reactor_->watch(fd, [member] { member->on_readable(); });
}

void Loop::unwatch(int fd) { reactor_->unwatch(fd); }

void Loop::skip(Duration duration, std::function<void(Time)> done) {
  skips_.push_back({duration, std::move(done)});
}

void Loop::run(const char* thread_name) {
  current_loop = this;
  ::pthread_setname_np(::pthread_self(), thread_name);
  while (!is_stopping_ || !members_.empty() || !jobs_.empty() || has_posted_) {
    // Rings before alarms, so that an attempt which has returned is not taken to have timed out.
    bool worked = poll_members();
    worked |= run_jobs();
    const Time time = now();
    worked |= ring_alarms(time);
    close_gaps();
    if (!worked && !skip_step())
      idle();
    else if (time >= next_look_at_descriptors_)
      poll_descriptors();
  }
}

bool Loop::run_jobs() {
  if (has_posted_.load(std::memory_order_acquire)) {
    const std::lock_guard lock{mutex_};
    jobs_.insert(jobs_.end(), posted_.begin(), posted_.end());
    posted_.clear();
    has_posted_ = false;
  }
  int count = 0;
  for (; count < jobs_per_turn && !jobs_.empty(); ++count) {
    Job* job = jobs_.front();
    jobs_.pop_front();
    job->run();
  }
  return count > 0;
}

bool Loop::poll_members() {
  bool any = false;
  for (Member* member : polled_) {
    if (member == nullptr || !member->is_busy() || !member->has_news()) continue;
    member->on_news();
    any = true;
  }
  return any;
}

bool Loop::ring_alarms(Time time) {
  bool has_only_set = true;
  bool any = false;
  for (std::size_t next = 0; next < alarms_.size();) {  // A member may set another's.
    Alarm* alarm = alarms_[next++];
    if (alarm == nullptr) continue;
    if (alarm->time_ == never) {
      alarm->is_listed_ = false;
      alarms_[next - 1] = nullptr;
      has_only_set = false;
    } else if (alarm->time_ <= time) {
      alarm->time_ = never;
      alarm->member_.on_alarm();
      any = true;
    }
  }
  if (!has_only_set) std::erase(alarms_, nullptr);
  return any;
}

bool Loop::skip_step() {
  if (skips_.empty() || has_posted_) return false;
  if (std::any_of(members_.begin(), members_.end(), [](auto* m) { return m->has_work(); })) {
    return false;
  }
  Skip& skip = skips_.front();
  if (skip.left == 0s) {
    skip.done(app_time());
    skips_.pop_front();
    return true;
  }
  Duration step = skip.left;
  for (const Member* member : members_) step = std::clamp(member->until_timer(), 0ns, step);
  skip.left -= step;
  skipped_ += step;
  for (Member* member : members_) {
    if (member->until_timer() <= 0ns) member->on_alarm();
  }
  return true;
}

bool Loop::has_news() {
  return has_posted_ || std::any_of(polled_.begin(), polled_.end(),
                                    [](Member* m) { return m->is_busy() && m->has_news(); });
}

void Loop::idle() {
  const std::size_t busy =
      std::count_if(polled_.begin(), polled_.end(), [](auto* m) { return m->is_busy(); });
  const auto has_work = [this] {
    return has_news() || (spins_on_descriptors_ && poll_descriptors());
  };
  if (may_spin_ && busy < cores_ && spinner_.wait(has_work)) return;

  const Time time = now();
  Time until = never;
  for (const Alarm* alarm : alarms_) until = std::min(until, alarm->time_);
  for (Member* member : polled_) {
    if (member->is_busy() && member->before_sleep(busy >= cores_))
      until = std::min(until, time + nap_time);
  }
  is_asleep_ = true;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!has_news()) sleep(until == never ? Duration::max() : std::max(until, time) - time);
  is_asleep_.store(false, std::memory_order_relaxed);
  for (Member* member : polled_) {
    if (member->is_busy()) member->after_sleep();
  }
}

bool Loop::poll_descriptors() {
  const bool any = reactor_->poll();
  next_look_at_descriptors_ = now() + descriptor_interval;
  return any;
}

void Loop::sleep(Duration limit) {
  if (limit > 0s) {
    reactor_->sleep(limit == Duration::max() ? std::nullopt
                                             : std::optional{std::min(limit, longest_sleep)});
    next_look_at_descriptors_ = now() + descriptor_interval;
  }
  // If a socket has woken it, the others that are ready join the same turn.
  if (limit == 0s || !jobs_.empty()) poll_descriptors();
}

}  // namespace sakia::impl
