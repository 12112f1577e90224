#pragma once

#include "buckets/journal/entry.hpp"
#include "buckets/journal/journal_metrics.hpp"
#include "buckets/journal/server_clock.hpp"
#include "buckets/journal/sweeper.hpp"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <vector>

namespace sakia::impl {

/// Writes entries on a thread of its own; those that come during one commit share the next.
/// Thread-safe.
///
/// An entry that cannot be written, and may not fail, is held and tried again. Later ones about the
/// same request, or with lasting effects or gate times in the same app, wait behind it. The others
/// go on, unless even a small write fails.
class Journal {
 public:
  /// Called on the journal's thread, and must not block. `answer_for_parents` is to follow.
  using AskParents = std::function<void(std::set<RequestId> parents)>;

  /// What only one of a store's journals may do.
  struct Chores {
    /// It erases expired requests and deleted apps. Only that journal may store a retry, which must
    /// not race with the erasing.
    bool sweeps;
    bool keeps_clock;  ///< It stores the clock's anchor.
  };

  /// Ended requests expire after `retention`, by `clock`.
  Journal(std::unique_ptr<DurableStore> disk, Duration retention, ServerClock clock = ServerClock{},
          Chores chores = {.sweeps = true, .keeps_clock = false});
  ~Journal() { stop(); }

  /// Does not block.
  void add(JournalEntry entry);
  /// Blocks until it is stored, and throws `Error` if it cannot be.
  void store(JournalEntry entry);
  /// Other journals have written to the store, so the next sweep must look again.
  void note_others_writes() { have_others_written_ = true; }
  /// A child request is erased only once its parent is done with it, and so none is before this.
  void ask_parents_with(AskParents ask);
  /// Those of the parents that will never again make the calls that they have made.
  void answer_for_parents(std::set<RequestId> done);
  /// Tries once more to write all that it has, and ends the thread. Of what is left, and what is
  /// added later, only the entries that may fail are `done`: those later ones within `add`.
  void stop();

  /// Empty, or why nothing can be written.
  [[nodiscard]] std::string unhealthy_reason() const;
  [[nodiscard]] bool is_failing() const { return is_failing_; }
  /// The weight of the entries that are not stored yet.
  [[nodiscard]] std::uint64_t backlog() const { return backlog_; }
  [[nodiscard]] JournalMetrics metrics() const;

 private:
  using Instant = std::chrono::steady_clock::time_point;

  void run();
  void take(std::vector<JournalEntry> group);
  /// Returns the error, if there is one.
  std::string commit(std::span<JournalEntry> entries);
  void finish(JournalEntry& entry, const std::string& error);
  [[nodiscard]] bool must_wait(const JournalEntry& entry) const;
  void set_aside(JournalEntry entry);
  void probe();
  void retry();
  void sweep();
  /// Returns false if the sweep need not wait for an answer.
  bool ask_parents();
  void store_clock();

  const std::unique_ptr<DurableStore> disk_;
  const Duration retention_;
  const ServerClock clock_;
  const bool keeps_clock_;
  std::atomic<bool> is_failing_{false};
  std::atomic<bool> have_others_written_{false};
  std::atomic<std::uint64_t> backlog_{0};

  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<JournalEntry> queue_;
  std::uint64_t count_ = 0;
  bool is_stopping_ = false;
  bool has_stopped_ = false;  ///< The thread takes no more.
  std::string last_error_;    ///< Only the thread writes it.
  JournalMetrics metrics_;
  AskParents ask_parents_;
  std::optional<std::set<RequestId>> done_parents_;

  // The thread's own.
  Sweeper sweeper_;
  std::optional<ClockAnchor> stored_anchor_;
  Instant next_sweep_;
  std::vector<JournalEntry> held_;
  std::set<RequestId> held_requests_;
  std::set<AppNumber> held_apps_;
  Instant next_retry_ = Instant::max();
  Duration retry_delay_{};

  std::thread thread_;
};

}  // namespace sakia::impl
