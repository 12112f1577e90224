#pragma once

#include "buckets/work.hpp"

#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {

/// One engine's invocations of `serial` functions. Each joins its group's line as it is fired, and
/// is held here until the scheduler's `SerialGroups` says that its turn has come. It keeps the turn
/// through all its attempts and conflicts, and until what it wrote is stored, so that the next one
/// reads that in any version and on any node.
class GroupTurns {
 public:
  /// It adds to `orders`. Both must outlive it.
  GroupTurns(const Plan& plan, std::vector<Order>& orders) : plan_{plan}, orders_{orders} {}

  /// `fired_at` is from a checkpoint, or else the default. Returns what the next checkpoint is to
  /// have. An attempt from before a restart may run until `not_before`.
  Time join(const InvocationPtr& invocation, Time fired_at, Time not_before, Time now);
  /// Returns false if it must wait, and then keeps it.
  bool admit(order::Run& run) { return members_.empty() || admit_member(run); }
  /// Returns what is to start now.
  std::optional<order::Run> on_turn(InvocationKey key);
  /// It has committed or failed for good.
  void finish(InvocationKey key, bool has_unsaved_effect);
  void cancel(const order::Cancel& cancel);

  /// Whether a group waits for the next write.
  [[nodiscard]] bool has_unsaved() const { return !unsaved_.empty(); }
  /// A write with all effects so far has begun, and has ended.
  void on_storing();
  void on_stored();

  /// These add the invocations that wait.
  void describe(RequestId request, RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  struct Member {
    FunctionIndex function = 0;
    bool has_turn = false;
    bool has_started = false;
    std::optional<order::Run> held{};
  };

  bool admit_member(order::Run& run);

  const Plan& plan_;
  std::vector<Order>& orders_;
  std::map<InvocationKey, Member> members_;
  std::vector<InvocationKey> unsaved_;  ///< These two have finished, and keep their turn.
  std::vector<InvocationKey> storing_;
  Time last_fired_at_;
};

}  // namespace sakia::impl
