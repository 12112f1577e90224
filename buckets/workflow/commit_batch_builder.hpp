#pragma once

#include "buckets/workflow/active_requests.hpp"
#include "buckets/workflow/bucket_actors.hpp"
#include "buckets/workflow/shared_triggers.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// On a server: gathers all of an engine's lasting effects, with the checkpoints of the requests
/// that caused them, into the next `news::CommitBatch`. One batch at a time is being stored, so a
/// slow disk makes batches larger and never makes a queue.
class CommitBatchBuilder {
 public:
  /// `origin` goes into the IDs of outbox entries. The rest must outlive it.
  CommitBatchBuilder(RequestScope& scope, SharedTriggers& triggers, BucketActors& actors,
                     const TriggerInputs& inputs, std::uint64_t origin)
      : scope_{scope}, triggers_{triggers}, actors_{actors}, inputs_{inputs}, origin_{origin} {}

  void on_resume();
  /// Has the server told whether the version's sources should wait.
  void set_backlog(bool has_backlog) {
    if (std::exchange(has_backlog_, has_backlog) == has_backlog) return;
    next_.changes.has_backlog = has_backlog;
    is_owed_ = true;
  }
  /// It goes on with the work of another engine, which may have told of a backlog.
  void doubt_backlog() { has_backlog_.reset(); }
  /// Lists the request for a checkpoint, if it needs one.
  void note_changes(ActiveRequest& active) {
    if (active.request.needs_checkpoint() && !std::exchange(active.is_unsaved, true))
      unsaved_.push_back(active.id);
  }
  /// Tells of a request's end: at once, or with the next batch if the end depends on that.
  void add_end(ActiveRequest& active, Outcome outcome);
  /// The put is answered once the next batch is stored.
  void add_put(std::shared_ptr<PutResult> answer) { next_.puts.push_back(std::move(answer)); }
  /// Adds the image of a cross-request trigger, which the engine gives up.
  void yield(TriggerIndex trigger);

  /// Stores an object that cannot reach its cross-request trigger yet.
  OutboxEntryId add_outbox_entry(const CrossRequestObject& sent, Time position, Time rank);
  /// The same for a trigger that another engine has.
  void forward(const CrossRequestObject& sent, Time position, Time rank) {
    next_.forwarded.push_back(add_outbox_entry(sent, position, rank));
  }
  /// Its trigger has heard it.
  void remove_outbox_entry(OutboxEntryId id) {
    if (new_outbox_entries_.erase(id) == 0) next_.changes.delivered_outbox_entries.push_back(id);
  }

  /// Null unless the latest `.persist` object there is not on disk yet.
  ObjectPtr find_persisted(BucketIndex bucket, const std::string& key);

  // A batch is made in these steps.

  [[nodiscard]] bool is_due() const { return !is_storing_ && has_unsaved(); }
  /// The requests that were listed for a checkpoint. Some may have ended.
  std::vector<RequestId> take_unsaved() { return std::exchange(unsaved_, {}); }
  /// Returns false if the request has failed, and must end.
  bool add_checkpoint(ActiveRequest& active);
  void send();
  /// Returns the requests whose checkpoints it had.
  std::vector<RequestId> on_stored();

  [[nodiscard]] bool is_all_stored() const { return !is_storing_ && !has_unsaved(); }
  /// Whether a function has loaded a `.persist` object that is not on disk yet.
  [[nodiscard]] bool has_unstored_read() const { return next_was_read_ || storing_was_read_; }

 private:
  /// Null if the request has failed in the middle of a commit, or fails now.
  static CheckpointPtr take_checkpoint(ActiveRequest& active, Request::Extent extent);
  /// What the requests mean to the triggers that keep an order, and that another engine has.
  [[nodiscard]] std::vector<event::Hold> holds_for_others() const;
  [[nodiscard]] bool has_unsaved() const;

  RequestScope& scope_;
  SharedTriggers& triggers_;
  BucketActors& actors_;
  const TriggerInputs& inputs_;
  const std::uint64_t origin_;

  news::CommitBatch next_;
  std::vector<RequestId> unsaved_;
  std::map<OutboxEntryId, OutboxEntry> new_outbox_entries_;
  std::uint64_t last_outbox_entry_ = 0;
  std::uint64_t resume_count_ = 0;
  std::size_t waiting_objects_ = 0;  ///< As the server knows it.
  bool is_owed_ = false;  ///< The coordinator holds a trigger, or a source, until it gets a batch.
  std::optional<bool> has_backlog_ = false;  ///< As the server knows it.
  /// A function has loaded a `.persist` object of the batch, so every end must follow the batch.
  bool next_was_read_ = false;

  // Of the last batch.
  bool is_storing_ = false;
  bool storing_was_read_ = false;
  std::vector<RequestId> storing_;
  RequestScope::Persisted storing_persisted_;
  std::vector<event::Hold> sent_holds_;
};

}  // namespace sakia::impl
