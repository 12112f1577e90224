#pragma once

#include <sakia/result.hpp>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace sakia::impl {

/// Writes results to standard output and failures to standard error, on a thread of its own, so
/// that a slow reader never holds up the runtime. Thread-safe.
class Printer {
 public:
  /// What a request keeps from `admit` until its result is printed.
  struct Ticket {
    std::uint64_t line = 0;  ///< For messages; 0 for none.
    std::uint64_t size = 0;  ///< Of its input.
  };

  struct Options {
    bool hold_firings = false;     ///< Until a request's result has been printed.
    std::uint64_t most_bytes = 0;  ///< Of inputs whose results are not yet printed.
    /// Called when standard output cannot be written. It must not return.
    std::function<void(const Error&)> on_broken_output;
  };

  explicit Printer(Options options);
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer() { finish(); }

  /// Waits while too much is in flight or unprinted. Follow it with `add` or `fail`.
  void admit(Ticket ticket);
  /// These three do not wait. Firings are printed in the order in which they fired.
  void add(Ticket ticket, Result result);
  void fail(Ticket ticket, const std::string& cause);
  void add_firing(Result result);

  /// Lets the firings through that `hold_firings` has kept.
  void stop_holding();
  /// For what was admitted, and is not to be printed.
  void give_back(std::size_t count, std::uint64_t bytes);

  /// Waits until all that it was given is printed. What comes later is not.
  void finish();

  [[nodiscard]] std::uint64_t failures() const { return failures_; }

 private:
  struct Job {
    Ticket ticket;
    Result result;
  };

  void keep_printing();
  /// Waits for jobs; there are none once it should finish.
  std::vector<Job> take_jobs();
  void print(const Job& job);
  void flush();
  void report(Ticket ticket, const std::string& cause);
  /// With `mutex_` held: queues the firings whose turn has come.
  void release_firings();

  Options options_;
  std::atomic<std::uint64_t> failures_{0};
  std::string gathered_;  ///< Only for `thread_`.

  std::mutex mutex_;  ///< Guards what follows, and `options_.hold_firings`.
  std::condition_variable has_jobs_;
  std::condition_variable has_room_;
  std::vector<Job> jobs_;
  std::map<std::uint64_t, Result> early_firings_;
  std::uint64_t next_firing_ = 0;
  std::size_t backlog_ = 0;  ///< Requests admitted and firings added, until they are printed.
  std::uint64_t backlog_bytes_ = 0;
  bool finishing_ = false;

  std::thread thread_;
};

}  // namespace sakia::impl
