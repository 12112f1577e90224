#pragma once

#include "buckets/collections/writer_queue.hpp"
#include "buckets/work.hpp"
#include "core/limits.hpp"

#include <deque>
#include <map>
#include <set>

namespace sakia::impl {

/// Checks and gathers the writes of one engine to its app's collections.
///
/// To write to a strong collection, the engine claims its lead. Writers then run side by side on
/// snapshots of the **draft**: the table with every commit so far, stored or not. A writer whose
/// reads are out of date as it commits runs again, and after two such conflicts it runs alone. A
/// request that has written is **tied**: it starts nothing more until its writes are stored.
///
/// It also **sweeps**: it erases expired rows. In a strong collection that is a write of the leader
/// like any other, so no clock but the leader's decides when a row goes.
class TransactionValidator {
 public:
  enum class Verdict {
    untouched,  ///< It has done nothing that must be stored.
    taken,      ///< Its request is tied to the next edits.
    conflict,   ///< Nothing of it counts, and it runs again.
    full,       ///< There is no room for its writes.
  };

  /// It adds to `out`, and stamps writes by the clock `now`. All three must outlive it. After it
  /// has stored a sweep, it rests for `sweep_pause`.
  TransactionValidator(const Plan& plan, EngineOutbox& out, const Time& now, Duration sweep_pause)
      : plan_{plan}, out_{out}, now_{now}, sweep_pause_{sweep_pause} {}

  void on(event::ReplicasAttached attached);
  /// Passes it on to the scheduler, ahead of every later invocation.
  void on(event::ReplicaChanged changed);
  void on(const event::Lead& lead);
  void on(const event::Recall& recall);
  void on(event::Watch watch) { out_.replica_calls.emplace_back(watch); }
  void on(event::Import rows);

  /// Passes it on to the scheduler, now or once it may start.
  void run(order::Run run);
  Verdict commit(const event::Committed& committed);
  /// Returns whether its request is now tied: it may have failed on what is not stored yet.
  bool give_up(const Invocation& invocation);
  void cancel(const order::Cancel& cancel);
  /// Meanwhile it starts no writer, since that would hold imports up and not run.
  void pause(bool is_paused) { is_paused_ = is_paused; }
  /// After any number of those, and at `next_timer`: claims and yields leads, starts writers, and
  /// sweeps.
  void step();
  [[nodiscard]] Time next_timer() const { return is_storing_ ? never : next_sweep_; }

  /// Holds the request's invocations until the next edits are stored.
  void tie(RequestId request) { tied_.insert(request); }
  [[nodiscard]] bool is_tied(RequestId request) const {
    return tied_.contains(request) || storing_tied_.contains(request);
  }
  [[nodiscard]] bool has_unsaved() const {
    return !tied_.empty() || !imported_.empty() || has_swept_;
  }
  [[nodiscard]] bool is_storing() const { return is_storing_; }
  /// Null until the first event.
  [[nodiscard]] const Arena* arena() const { return arena_.get(); }
  [[nodiscard]] std::string describe_full() const;
  /// These add the writers that it has not passed on.
  void describe(RequestId request, RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

  /// What is to be stored next. `imported` gets the answers that are due once it is.
  std::vector<Edits> take_edits(std::vector<std::shared_ptr<PutResult>>& imported);
  void on_stored();
  /// Forgets all that is not stored, and returns the requests that were tied to it.
  std::set<RequestId> on_store_failed();

 private:
  struct Writer {
    order::Run run;
    std::uint32_t conflicts = 0;
    bool is_alone = false;
    bool has_lost_draft = false;
    std::optional<Time> turn_at{};  ///< It must not see a row that has expired by then.
  };

  struct Lead {
    Term term{};
    RowTable stored;
    RowTable draft;
    std::optional<RowTable> storing{};  ///< The draft as of the last `take_edits`.
    bool has_new_draft = true;          ///< The scheduler has an older one.
    bool has_begun = false;             ///< It has had a chance to work in this term.
    bool is_recalled = false;
    bool awaits_stored = false;  ///< The next writer starts once nothing is left to store.
  };

  /// One collection.
  struct Lane {
    std::shared_ptr<const ReplicaSnapshot> replica;  ///< Null unless the scheduler watches it.
    std::map<std::string, Row> unsaved;
    bool is_touched = false;
    Time tombstones_due = never;  ///< See `Upkeep`.

    // Of a strong one.
    std::optional<Lead> lead;
    bool has_claimed = false;
    bool is_storing = false;
    WriterQueue waiting;  ///< Each is in `waiting_`.
    std::deque<event::Import> imports;
    std::vector<std::string> unannounced;  ///< Keys of `unsaved`.
    std::size_t running = 0;
    bool runs_one_alone = false;
    std::size_t window = limits::executors;  ///< How many may run at once.
    std::size_t streak = 0;                  ///< Of commits, since the window last changed.
  };

  /// Null if it is not known.
  const RowTable* stored_table(CollectionIndex index);
  [[nodiscard]] bool wants_lead(const Lane& lane) const;
  /// Whether collections are full, and it would add to them. An eventual one may keep erased keys.
  bool lacks_room(CollectionIndex index, const Row& row);
  bool is_too_large(const event::Import& rows);
  void work_as_leader(CollectionIndex index, Lane& lane, Lead& lead);
  void start_writers(CollectionIndex index, Lane& lane, Lead& lead);
  /// With what the scheduler must know, on this node or another, to run it now.
  static order::Run order_for(const Writer& writer, const Lead& lead);
  void send_draft(CollectionIndex index, Lead& lead);
  void write(CollectionIndex index, Row row, Stamp seen);
  void apply_import(event::Import& rows);
  /// Returns false if it is to run again.
  bool validate(Lane& lane, Writer& writer, const ReadWriteSet& read_write_set);
  void forget_running(Lane& lane, InvocationKey key);

  /// Of a row that is put now. With no `ttl`, the collection's counts.
  [[nodiscard]] Time expiry_of_put(CollectionIndex index, std::optional<Duration> ttl) const;
  void note_tombstones(Lane& lane) const;
  /// When this engine is to sweep the collection, or to claim its lead for that.
  [[nodiscard]] Time sweep_time(CollectionIndex index, const Lane& lane) const;
  [[nodiscard]] bool is_sweep_due(CollectionIndex index, const Lane& lane) const {
    return !is_storing_ && sweep_time(index, lane) <= now_;
  }
  /// Erases the rows that have expired by then. Returns false if some must wait for the next batch.
  bool sweep_draft(CollectionIndex index, Lane& lane, Time until);
  void sweep_eventual(Lane& lane);

  const Plan& plan_;
  EngineOutbox& out_;
  const Time& now_;
  const Duration sweep_pause_;
  std::shared_ptr<const Arena> arena_;
  StampClock stamps_;
  bool runs_here_ = true;
  bool has_tree_ = false;

  std::map<CollectionIndex, Lane> lanes_;
  std::map<InvocationKey, Writer> waiting_;
  std::map<InvocationKey, Writer> running_;
  std::map<InvocationKey, order::Run> held_;  ///< Of tied requests.
  std::set<RequestId> tied_;
  std::set<RequestId> storing_tied_;
  std::vector<std::shared_ptr<PutResult>> imported_;
  bool is_storing_ = false;
  bool is_paused_ = false;
  bool has_swept_ = false;  ///< Since the last `take_edits`.
  bool is_storing_sweep_ = false;
  Time rest_until_ = Time::min();
  Time next_sweep_ = never;
};

}  // namespace sakia::impl
