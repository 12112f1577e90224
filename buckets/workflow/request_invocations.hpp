#pragma once

#include "buckets/workflow/request_changes.hpp"
#include "buckets/workflow/request_scope.hpp"
#include "core/recycled.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// One request's unfinished invocations. It numbers them, counts them against the app's limit, and
/// passes them to the scheduler. On a server it keeps them for checkpoints, and holds back those
/// that must be stored first or whose trigger is paused.
class RequestInvocations {
 public:
  /// How many are unfinished, by function. No count is 0.
  using Counts = RecycledMap<FunctionIndex, std::uint64_t>;

  /// They count in `shared_count` too, if that is set, under the same limit.
  RequestInvocations(RequestScope& scope, RequestInfo info,
                     std::shared_ptr<std::uint64_t> shared_count)
      : scope_{scope},
        info_{make_recycled<RequestInfo>(std::move(info))},
        shared_count_{std::move(shared_count)} {}

  /// Counts so many more. Returns false if that passes the limit.
  bool spend(std::uint64_t count);
  [[nodiscard]] bool can_spend(std::uint64_t count) const {
    return (shared_count_ ? *shared_count_ : count_) + count <= scope_.plan->spec.max_invocations;
  }
  void start(FunctionIndex function, std::vector<ObjectPtr> inputs,
             std::optional<TriggerIndex> fired_by);
  /// For a `SourceBatch`. It counts against no limit. Returns its serial.
  std::uint64_t start_piece(FunctionIndex function, std::vector<ObjectPtr> inputs,
                            bool has_all_attempts, Time not_before);
  /// Returns false if the function's invocations have been cancelled.
  bool finish(FunctionIndex function);
  /// An invocation that has finished needs no retry, and so leaves the checkpoints.
  void forget(std::uint64_t serial);
  /// An executor has chained `next` to an invocation, which counts as unfinished unless cancelled.
  void chain(const InvocationPtr& next, bool is_unfinished);
  /// Returns whether any of them was in a serial group.
  bool cancel_if(const std::function<bool(FunctionIndex)>& is_needless);

  [[nodiscard]] const RequestInfo& info() const { return *info_; }
  [[nodiscard]] const Counts& unfinished() const { return unfinished_; }
  /// Whether any is in a serial group.
  [[nodiscard]] bool has_serial() const;

  // On a server.

  void hold_until_stored() { holds_all_ = needs_checkpoint_ = true; }
  /// Whether any waits for the next checkpoint.
  [[nodiscard]] bool needs_checkpoint() const { return needs_checkpoint_; }
  /// Whether the scheduler has any.
  [[nodiscard]] bool is_working() const { return scheduled_ > 0; }
  void save(Checkpoint& checkpoint);
  void save_changes(Checkpoint& delta);
  void note_changes_in(RequestChanges& changes) { changes_ = &changes; }
  /// Takes the counters. `restart` then takes each call, and `end_arrival` follows.
  void restore(const Checkpoint& checkpoint, Time side_effects_from);
  void restart(FunctionIndex function, const Checkpoint::Call& call);
  /// Objects that were `due` then reach their buckets, up to `end_arrival`.
  void begin_arrival(Time due) {
    if (last_serial_ == 0) first_fired_at_ = std::max(first_fired_at_, due);
  }
  void end_arrival() {
    first_fired_at_ = {};
    is_resuming_ = false;
  }
  /// The last checkpoint is stored.
  void on_stored();
  void release_unpaused();

  void describe(RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  /// What an invocation waits for, before it goes to the scheduler.
  enum class Gate { none, checkpoint, disk, paused_trigger };
  struct Call {
    InvocationPtr invocation;
    std::optional<TriggerIndex> fired_by;
    Gate gate = Gate::none;
    Time fired_at{};        ///< As in a checkpoint.
    bool is_saved = false;  ///< The last checkpoint has it, with this invocation.
    Time not_before{};
  };

  [[nodiscard]] const FunctionSpec& spec_of(const Invocation& invocation) const {
    return scope_.plan->functions[invocation.function].spec;
  }
  void launch(Invocation invocation, std::optional<TriggerIndex> fired_by, Time fired_at,
              bool is_resumed, Time not_before = {});
  void release(Call& call);
  void save(Call& call, Checkpoint& checkpoint) const;
  void save_counters(Checkpoint& checkpoint);
  /// The call, as it is, will not be in the next checkpoint.
  void note_gone(Call& call);

  RequestScope& scope_;
  std::shared_ptr<const RequestInfo> info_;
  std::shared_ptr<std::uint64_t> shared_count_;
  std::uint64_t count_ = 0;
  std::uint64_t last_serial_ = 0;
  Counts unfinished_;

  // On a server.
  std::map<std::uint64_t, Call> calls_;  ///< By serial.
  std::size_t scheduled_ = 0;            ///< Those of them with no gate.
  /// The highest serials as of the last checkpoint, and the last that is stored. They keep a
  /// checkpoint from looking at the calls that it has nothing to do with.
  std::uint64_t saved_serial_ = 0;
  std::uint64_t stored_serial_ = 0;
  RequestChanges* changes_ = nullptr;
  Time side_effects_from_;
  bool has_stored_first_ = false;  ///< It starts from a checkpoint with its first call.
  /// While the request's inputs arrive: the place in line of what they fire. It comes from the
  /// first checkpoint, so it is the same after a restart, whether or not the firing was stored.
  Time first_fired_at_;
  bool is_resuming_ = false;  ///< An earlier run may have fired those.
  bool holds_all_ = false;
  bool needs_checkpoint_ = false;
};

}  // namespace sakia::impl
