#pragma once

#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/work.hpp"
#include "core/limits.hpp"

#include <deque>
#include <map>
#include <set>

namespace sakia::impl {

/// An engine's way with collections. Writers of a strong collection run side by side on copies of
/// its leader's draft. One whose reads are out of date as it commits runs again, and after two such
/// conflicts alone. A request that has written starts nothing more until that is stored.
class TransactionValidator {
 public:
  enum class Verdict {
    untouched,  ///< It has done nothing that must be stored.
    taken,      ///< Its request is tied to the next edits.
    conflict,   ///< Nothing of it counts, and it runs again.
    full,       ///< There is no room for its writes.
  };

  /// It adds to `orders`. Both must outlive it.
  TransactionValidator(const Plan& plan, std::shared_ptr<CollectionAccess> access,
                       std::vector<Order>& orders);
  TransactionValidator(const TransactionValidator&) = delete;
  ~TransactionValidator();

  /// Passes it on, now or once it may start.
  void run(order::Run run);
  Verdict commit(const event::Committed& committed);
  /// Returns whether its request is now tied: it may have failed on what is not stored yet.
  bool give_up(const Invocation& invocation);
  void cancel(const order::Cancel& cancel);
  void import(event::Import rows);
  /// Meanwhile it starts no writer, since that would hold imports up and not run.
  void pause(bool is_paused) { is_paused_ = is_paused; }
  /// After any number of those, and when `CollectionAccess::wake_engine` has asked for it.
  void step();

  /// Holds the request's invocations until the next edits are stored.
  void tie(RequestId request) { tied_.insert(request); }
  [[nodiscard]] bool is_tied(RequestId request) const {
    return tied_.contains(request) || storing_tied_.contains(request);
  }
  [[nodiscard]] bool has_unsaved() const { return !tied_.empty() || !imported_.empty(); }
  [[nodiscard]] bool is_storing() const { return is_storing_; }
  [[nodiscard]] std::string describe_full() const;
  /// These add the writers that it has not passed on.
  void describe(RequestId request, RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

  /// What is to be stored next. `imported` gets the answers that are due once it is.
  std::vector<Edits> take_edits(std::vector<std::shared_ptr<PutResult>>& imported);
  void on_stored();

  // Outside a server, in place of those two.

  /// The replication coordinator hears how it has ended even if this validator has gone by then.
  Persist propose();
  void on_written();
  /// Forgets all that is not stored, and returns the requests that were tied to it.
  std::set<RequestId> on_unwritten();

 private:
  struct Writer {
    order::Run run;
    std::uint32_t conflicts = 0;
    bool is_alone = false;
    bool has_lost_draft = false;
  };

  /// One collection.
  struct Lane {
    std::map<std::string, Row> unsaved;
    bool is_touched = false;

    // Of a strong one.
    std::shared_ptr<Replica> replica;  ///< While it leads, or wants to.
    bool has_claimed = false;
    bool has_begun = false;  ///< It has done some work in this term.
    bool is_storing = false;
    std::deque<InvocationKey> waiting;  ///< Some have been cancelled.
    std::deque<event::Import> imports;
    std::size_t running = 0;
    bool runs_one_alone = false;
    std::size_t window = limits::executors;  ///< How many may run at once.
    std::size_t streak = 0;                  ///< Of commits, since the window last changed.
  };

  ReplicaStore& replica_store();
  [[nodiscard]] const std::string& name_of(CollectionIndex index) const;
  [[nodiscard]] Replica::Lead* lead_of(const Lane& lane) const;
  [[nodiscard]] bool wants_lead(const Lane& lane) const;
  /// Whether collections are full, and it would add to them. An eventual one may keep erased keys.
  bool lacks_room(CollectionIndex index, const Row& row);
  bool is_too_large(const event::Import& rows);
  void step(CollectionIndex index, Lane& lane);
  void start_writers(Lane& lane);
  void write(CollectionIndex index, Row row, Stamp seen);
  void apply_import(event::Import& rows);
  /// Returns false if it is to run again.
  bool validate(Lane& lane, Writer& writer, const ReadWriteSet& read_write_set);
  void forget_running(Lane& lane, InvocationKey key);

  const Plan& plan_;
  const std::shared_ptr<CollectionAccess> access_;
  std::vector<Order>& orders_;
  std::optional<ValidatorId> id_;  ///< Once it has used the replica store.
  std::shared_ptr<ReplicaStore::Bell> bell_;

  std::map<CollectionIndex, Lane> lanes_;
  std::map<InvocationKey, Writer> waiting_;
  std::map<InvocationKey, Writer> running_;
  std::map<InvocationKey, order::Run> held_;  ///< Of tied requests.
  std::set<RequestId> tied_;
  std::set<RequestId> storing_tied_;
  std::vector<std::shared_ptr<PutResult>> imported_;
  ProposalId proposal_{};
  bool is_storing_ = false;
  bool is_paused_ = false;
};

}  // namespace sakia::impl
