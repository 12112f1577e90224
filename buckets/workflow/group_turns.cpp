#include "buckets/workflow/group_turns.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// After a restart, a group waits so long for the earlier firings that other versions resume.
constexpr Duration time_to_resume = std::chrono::milliseconds{50};

}  // namespace

Time GroupTurns::join(const InvocationPtr& invocation, Time fired_at, bool is_resumed,
                      Time not_before, Time now, bool is_held_up) {
  if (fired_at == Time{}) {
    // No two are equal, so checkpoints alone give the order back.
    fired_at = last_fired_at_ = std::max(now, last_fired_at_ + Duration{1});
  }
  if (is_resumed) not_before = std::max(not_before, now + time_to_resume);
  Member& member = members_[invocation->key()] = {invocation->function};
  member.unsent = order::JoinGroup{invocation, fired_at, not_before};
  if (!is_held_up) enter_line(member);
  return fired_at;
}

void GroupTurns::enter_line(Member& member) {
  if (member.unsent) orders_.emplace_back(std::move(*member.unsent));
  member.unsent.reset();
}

bool GroupTurns::admit_member(order::Run& run) {
  const auto found = members_.find(run.invocation->key());
  if (found == members_.end()) return true;
  Member& member = found->second;
  enter_line(member);
  member.has_started = member.has_turn;
  if (!member.has_turn) member.held = std::move(run);
  return member.has_turn;
}

std::optional<order::Run> GroupTurns::on_turn(InvocationKey key) {
  const auto found = members_.find(key);
  if (found == members_.end()) return std::nullopt;
  found->second.has_turn = true;
  return std::exchange(found->second.held, std::nullopt);
}

void GroupTurns::finish(InvocationKey key, bool has_unsaved_effect) {
  if (members_.erase(key) == 0) return;
  if (has_unsaved_effect) return unsaved_.push_back(key);
  leave_now(key, false);
}

void GroupTurns::leave_now(InvocationKey key, bool may_still_run) {
  orders_.emplace_back(order::LeaveGroup{key, may_still_run, is_server_});
  if (is_server_) ++unsaved_ends_;
}

void GroupTurns::cancel(const order::Cancel& cancel) {
  auto next = members_.lower_bound({cancel.request});
  while (next != members_.end() && next->first.request == cancel.request) {
    const auto entry = next++;
    const Member& member = entry->second;
    if (cancel.function.value_or(member.function) != member.function) continue;
    if (!member.unsent) leave_now(entry->first, member.has_started);
    members_.erase(entry);
  }
}

void GroupTurns::on_storing() {
  storing_.insert(storing_.end(), unsaved_.begin(), unsaved_.end());
  unsaved_.clear();
  storing_ends_ += std::exchange(unsaved_ends_, 0);
}

void GroupTurns::on_stored() {
  for (const InvocationKey key : storing_) orders_.emplace_back(order::LeaveGroup{key});
  storing_.clear();
  if (storing_ends_ > 0)
    orders_.emplace_back(order::GroupEndsStored{std::exchange(storing_ends_, 0)});
}

void GroupTurns::describe(RequestId request, RequestActivity& activity) const {
  // Half the list is left to the scheduler.
  for (auto next = members_.lower_bound({request});
       next != members_.end() && next->first.request == request &&
       activity.invocations.size() < RequestActivity::most_listed / 2;
       ++next) {
    if (!next->second.held) continue;
    activity.invocations.push_back({plan_.functions[next->second.function].spec.name,
                                    next->first.serial,
                                    RequestActivity::Invocation::State::waiting_for_group});
  }
}

void GroupTurns::describe(AppActivity& activity) const {
  for (const auto& [key, member] : members_) {
    if (member.held) ++activity.functions[member.function].queued;
  }
}

}  // namespace sakia::impl
