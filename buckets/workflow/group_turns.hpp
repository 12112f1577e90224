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
///
/// On a server, one that wrote nothing must not run again after a later one either. The next in
/// this engine need not wait for that, since the engine stores in order. One in another version
/// does.
class GroupTurns {
 public:
  /// It adds to `orders`. Both must outlive it.
  GroupTurns(const Plan& plan, std::vector<Order>& orders, bool is_server = false)
      : plan_{plan}, orders_{orders}, is_server_{is_server} {}

  /// `fired_at` is its place in line, and the default is now. Returns what the next checkpoint is
  /// to have. An attempt from before a restart may run until `not_before`. One that `is_held_up`
  /// by an earlier firing takes its place only in `admit`, since that firing may need the turn.
  Time join(const InvocationPtr& invocation, Time fired_at, bool is_resumed, Time not_before,
            Time now, bool is_held_up = false);
  /// Returns false if it must wait, and then keeps it.
  bool admit(order::Run& run) { return members_.empty() || admit_member(run); }
  /// Returns what is to start now.
  std::optional<order::Run> on_turn(InvocationKey key);
  /// It has committed or failed for good.
  void finish(InvocationKey key, bool has_unsaved_effect);
  void cancel(const order::Cancel& cancel);

  /// Whether a group may come to wait for the next write.
  [[nodiscard]] bool has_unsaved_ends() const { return unsaved_ends_ > 0; }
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
    std::optional<order::JoinGroup> unsent{};  ///< While it is not in line yet.
  };

  void enter_line(Member& member);
  bool admit_member(order::Run& run);
  /// Gives up the turn, or the place in line, before the next write.
  void leave_now(InvocationKey key, bool may_still_run);

  const Plan& plan_;
  std::vector<Order>& orders_;
  bool is_server_;
  std::map<InvocationKey, Member> members_;
  std::vector<InvocationKey> unsaved_;  ///< These two have finished, and keep their turn.
  std::vector<InvocationKey> storing_;
  std::size_t unsaved_ends_ = 0;  ///< These two count those that have left already.
  std::size_t storing_ends_ = 0;
  Time last_fired_at_;
};

}  // namespace sakia::impl
