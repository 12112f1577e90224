#pragma once

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/spinner.hpp"

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace sakia::impl {

class Reactor;

/// An event loop on a thread of its own. A node's loop polls the executors' rings, and runs the
/// actors and sockets between them, so a hop wakes no other thread. With nothing to do it spins
/// briefly, and then sleeps in Asio. Loops share nothing.
class Loop {
 public:
  class Job {
   public:
    virtual void run() = 0;

   protected:
    ~Job() = default;
  };

  class Member;

  /// When a member is to be called, by `Loop::now`. The loop looks only at those that are set.
  class Alarm {
   public:
    explicit Alarm(Member& member) : member_{member} {}
    Alarm& operator=(Time time) {
      time_ = time;
      if (time != never && !is_listed_ && loop_ != nullptr) {
        is_listed_ = true;
        loop_->alarms_.push_back(this);
      }
      return *this;
    }

   private:
    friend class Loop;
    Member& member_;
    Loop* loop_ = nullptr;  ///< While its member is in one.
    Time time_ = never;
    bool is_listed_ = false;
  };

  /// Something that the loop looks after. All its calls come on the loop's thread.
  class Member {
   public:
    /// Whether an executor is working for it, and so `has_news` is worth asking.
    [[nodiscard]] virtual bool is_busy() const { return false; }
    virtual bool has_news() { return false; }
    virtual void on_news() {}
    /// Returns true if the loop must wake within a millisecond. It `lacks_core` if executors
    /// take them all.
    virtual bool before_sleep(bool /*lacks_core*/) { return false; }
    virtual void after_sleep() {}

    /// A descriptor that it watches is readable.
    virtual void on_readable() {}
    /// `alarm` has come, and is unset again.
    virtual void on_alarm() {}
    Alarm alarm{*this};

    /// For a fake clock: whether it has work that time must not overtake, and how far away its
    /// next timer is.
    [[nodiscard]] virtual bool has_work() const { return is_busy(); }
    [[nodiscard]] virtual Duration until_timer() const { return Duration::max(); }

   protected:
    ~Member() = default;
  };

  /// With `fake_time`, `app_time` starts there, and only `skip` moves it.
  explicit Loop(std::optional<Time> fake_time, Clock clock = {},
                std::string thread_name = "sakia-node");
  /// For sockets alone. It never spins.
  explicit Loop(const char* thread_name);
  ~Loop();
  /// Ends the thread once no member or job is left.
  void stop();

  /// Any thread may call these two. The job must live until it has run.
  void post(Job& job);
  [[nodiscard]] bool is_current() const;

  /// For attempts and processes.
  [[nodiscard]] Time now() const { return clock_.now() + skipped_; }
  /// For triggers and requests.
  [[nodiscard]] Time app_time() const { return fake_time_ ? *fake_time_ + skipped_ : now(); }
  /// The `Member::alarm` for that `app_time`.
  [[nodiscard]] Time alarm_for(Time app_time) const;
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] std::size_t cores() const { return cores_; }

  void add(Member& member);
  /// Has it ask a member that has been added whether it `is_busy`, in every turn.
  void poll(Member& member) { polled_.push_back(&member); }
  void remove(Member& member);
  /// Calls `member.on_readable` while `fd` is readable, and makes `fd` non-blocking. Without a
  /// member, each write only wakes the loop.
  void watch(int fd, Member* member);
  void unwatch(int fd);
  /// Makes it ask the kernel about its descriptors while it spins too, for when requests come
  /// through one. That slows the hops of a lone request a little.
  void spin_on_descriptors() { spins_on_descriptors_ = true; }
  /// So many loops that run executors share the machine. They spin only if each has two cores.
  void share_cores(std::size_t loops) { may_spin_ = cores_ >= 2 * loops; }
  [[nodiscard]] Reactor& reactor() { return *reactor_; }

  /// Moves both times on from timer to timer, whenever no member has work, then calls `done`.
  void skip(Duration duration, std::function<void(Time)> done);

 private:
  struct Skip {
    Duration left;
    std::function<void(Time)> done;
  };

  Loop(std::optional<Time> fake_time, Clock clock, bool may_spin, std::string thread_name);

  void run(const char* thread_name);
  bool run_jobs();
  bool poll_members();
  bool ring_alarms(Time time);
  void close_gaps();
  bool skip_step();
  void idle();
  [[nodiscard]] bool has_news();
  /// Returns whether any was readable.
  bool poll_descriptors();
  void sleep(Duration limit);

  const Clock clock_;
  const std::size_t cores_;
  const std::optional<Time> fake_time_;
  Duration skipped_{};
  std::deque<Skip> skips_;
  const std::unique_ptr<Reactor> reactor_;
  // These are null where one was removed during this turn.
  std::vector<Member*> members_;
  std::vector<Member*> polled_;
  std::vector<Alarm*> alarms_;  ///< Those that are set, and some that were.
  bool has_gaps_ = false;
  std::deque<Job*> jobs_;
  bool may_spin_;
  Spinner spinner_;
  bool spins_on_descriptors_ = false;
  Time next_look_at_descriptors_;

  std::mutex mutex_;
  std::vector<Job*> posted_;  ///< By other threads, under `mutex_`.
  std::atomic<bool> has_posted_{false};
  std::atomic<bool> is_asleep_{false};
  std::atomic<bool> is_stopping_{false};
  std::thread thread_;
};

}  // namespace sakia::impl
