#include "buckets/journal/journal.hpp"

#include "buckets/journal/group_write.hpp"
#include "buckets/journal/keys.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr Duration first_retry_delay = 250ms;
/// While this much can be written, the store counts as working.
constexpr std::size_t probe_size = 256 * limits::kib;
constexpr std::string_view probe_key = "z";

bool is_ordered_in_app(const JournalEntry& entry) {
  return entry.lasting || entry.gate || !entry.positions.empty();
}

}  // namespace

Journal::Journal(std::unique_ptr<DurableStore> disk, Duration retention, ServerClock clock,
                 Chores chores)
    : disk_{std::move(disk)},
      retention_{retention},
      clock_{clock},
      keeps_clock_{chores.keeps_clock},
      sweeper_{*disk_},
      next_sweep_{chores.sweeps ? Instant{} : Instant::max()},
      thread_{start_thread([this] { run(); })} {}

void Journal::add(JournalEntry entry) {
  const std::uint64_t weight = entry.weight();
  std::unique_lock lock{mutex_};
  if (has_stopped_) {
    lock.unlock();
    if (entry.may_fail && entry.done) entry.done("the app's journal has stopped");
    return;
  }
  backlog_ += weight;
  entry.number = ++count_;
  queue_.push_back(std::move(entry));
  if (queue_.size() > 1) return;
  lock.unlock();
  has_work_.notify_one();
}

void Journal::store(JournalEntry entry) {
  auto answer = std::make_shared<std::promise<std::string>>();
  entry.may_fail = true;
  entry.done = [answer](const std::string& error) { answer->set_value(error); };
  add(std::move(entry));
  if (const std::string error = answer->get_future().get(); !error.empty()) throw Error{error};
}

void Journal::ask_parents_with(AskParents ask) {
  const std::lock_guard lock{mutex_};
  ask_parents_ = std::move(ask);
}

void Journal::answer_for_parents(std::set<RequestId> done) {
  {
    const std::lock_guard lock{mutex_};
    done_parents_ = std::move(done);
  }
  has_work_.notify_one();
}

void Journal::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock{mutex_};
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

std::string Journal::unhealthy_reason() const {
  const std::lock_guard lock{mutex_};
  return is_failing_ ? last_error_ : "";
}

JournalMetrics Journal::metrics() const {
  const std::lock_guard lock{mutex_};
  JournalMetrics now = metrics_;
  now.backlog_bytes = backlog_;
  return now;
}

void Journal::run() {
  ::pthread_setname_np(::pthread_self(), "journal");
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock{mutex_};
    has_work_.wait_until(lock, std::min(next_sweep_, next_retry_),
                         [this] { return !queue_.empty() || is_stopping_ || done_parents_; });
    std::vector<JournalEntry> group = std::exchange(queue_, {});
    queue_.reserve(group.size());
    is_last = has_stopped_ = is_stopping_;
    if (done_parents_) next_sweep_ = {};
    lock.unlock();

    if (is_last || steady_clock::now() >= next_retry_) retry();
    if (keeps_clock_ && !is_failing_) store_clock();
    take(std::move(group));
    if (!is_last && steady_clock::now() >= next_sweep_) sweep();
  }
  if (!held_.empty()) log(LogLevel::error, "stopping with changes unstored: " + last_error_);
  held_.clear();
  backlog_ = 0;
}

void Journal::take(std::vector<JournalEntry> group) {
  if (!held_.empty() || is_failing_) {
    for (JournalEntry& entry : std::exchange(group, {})) {
      must_wait(entry) ? set_aside(std::move(entry)) : group.push_back(std::move(entry));
    }
  }
  if (group.empty() || commit(group).empty()) return;
  probe();
  for (JournalEntry& entry : group) {
    if (must_wait(entry) || group.size() == 1) {
      set_aside(std::move(entry));
    } else if (!commit({&entry, 1}).empty()) {
      probe();
      set_aside(std::move(entry));
    }
  }
}

std::string Journal::commit(std::span<JournalEntry> entries) {
  const Instant start = steady_clock::now();
  sweeper_.on_write();
  std::vector<bool> has_lost_key;
  try {
    has_lost_key = write_group(*disk_, entries);
  } catch (const std::exception& error) {
    for (const JournalEntry& entry : entries) entry.doubt();
    const std::lock_guard lock{mutex_};
    ++metrics_.failed_commits;
    return last_error_ = error.what();
  }
  {
    const std::lock_guard lock{mutex_};
    metrics_.commit_time.add(steady_clock::now() - start);
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].deletes_app) next_sweep_ = start;
    finish(entries[i], std::string{has_lost_key[i] ? JournalEntry::key_is_taken : ""});
  }
  return {};
}

void Journal::finish(JournalEntry& entry, const std::string& error) {
  const std::uint64_t weight = entry.weight();
  // Whoever is told of it must find its objects gone from the store.
  const auto done = std::exchange(entry, {}).done;
  if (done) done(error);
  backlog_ -= weight;
}

bool Journal::must_wait(const JournalEntry& entry) const {
  if (entry.deletes_app || entry.app->is_deleted) return false;  // Deleting makes room.
  if (is_failing_ || (is_ordered_in_app(entry) && held_apps_.contains(entry.app->number)))
    return true;
  return std::ranges::any_of(entry.requests, [this](const RequestWrite& write) {
    return held_requests_.contains(write.head.summary.id);
  });
}

void Journal::set_aside(JournalEntry entry) {
  if (entry.may_fail) return finish(entry, last_error_);
  if (held_.empty() && !is_failing_) {
    log(LogLevel::error, "some changes wait for room in the store: " + last_error_,
        {.app = entry.app->name});
  }
  for (const RequestWrite& write : entry.requests) held_requests_.insert(write.head.summary.id);
  if (is_ordered_in_app(entry)) held_apps_.insert(entry.app->number);
  held_.push_back(std::move(entry));
  if (next_retry_ == Instant::max()) {
    next_retry_ = steady_clock::now() + std::max(retry_delay_, first_retry_delay);
  }
}

void Journal::probe() {
  using enum DurableStore::Space;
  try {
    disk_->write([](auto& batch) { batch.put(pieces, probe_key, std::string(probe_size, 'z')); });
    disk_->write([](auto& batch) { batch.erase(pieces, probe_key); });
    if (is_failing_.exchange(false)) log(LogLevel::warn, "durable work goes on");
  } catch (const Error& error) {
    {
      const std::lock_guard lock{mutex_};
      last_error_ = error.what();
    }
    if (!is_failing_.exchange(true)) log(LogLevel::error, "durable work must wait: " + last_error_);
    next_retry_ = steady_clock::now() + first_retry_delay;
  }
}

void Journal::retry() {
  next_retry_ = Instant::max();
  if (is_failing_) probe();
  if (is_failing_) return;
  retry_delay_ = std::clamp<Duration>(2 * retry_delay_, first_retry_delay, limits::backoff);
  held_requests_.clear();
  held_apps_.clear();
  // One whose write failed was set aside after later ones that had to wait from the start.
  std::ranges::sort(held_, {}, &JournalEntry::number);
  take(std::exchange(held_, {}));
  if (held_.empty()) retry_delay_ = {};
}

void Journal::store_clock() {
  try {
    ClockAnchor anchor = clock_.anchor(ClockReading::now());
    if (stored_anchor_ && !stored_anchor_->is_outdated_by(anchor)) return;
    disk_->write([&](auto& batch) {
      batch.put(DurableStore::Space::records, keys::clock, anchor.encode());
    });
    stored_anchor_ = std::move(anchor);
  } catch (const Error& error) {
    log(LogLevel::debug, std::string{"cannot store the server's time: "} + error.what());
  }
}

bool Journal::ask_parents() {
  std::set<RequestId> parents = sweeper_.parents();
  if (parents.empty()) return false;
  std::unique_lock lock{mutex_};
  const AskParents ask = ask_parents_;
  lock.unlock();
  if (!ask) return false;
  next_sweep_ = steady_clock::now() + 1min;  // The answer comes first, unless it is lost.
  ask(std::move(parents));
  return true;
}

void Journal::sweep() {
  // How often in a retention a child is looked at again while its parent needs it.
  constexpr int looks = 24;
  std::unique_lock lock{mutex_};
  const auto done_parents = std::exchange(done_parents_, {});
  lock.unlock();
  try {
    const Time cutoff = clock_.cutoff(clock_.now(), retention_);
    if (have_others_written_.exchange(false)) sweeper_.on_write();
    if (done_parents) {
      sweeper_.settle(*done_parents, later(cutoff, retention_ / looks));
    } else if (sweeper_.is_due(cutoff)) {
      sweeper_.step(cutoff);
    }
    if (ask_parents() || sweeper_.has_more()) return;
  } catch (const std::exception& error) {
    if (!is_failing_) {
      log(LogLevel::warn, std::string{"cannot expire requests: "} + error.what());
      // A cluster's store refuses reads until a later write has settled one of unknown outcome.
      probe();
    }
  }
  next_sweep_ = steady_clock::now() + std::clamp<Duration>(retention_ / 4, 100ms, 1min);
}

}  // namespace sakia::impl
