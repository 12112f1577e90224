#include "actors/scheduler/serial_groups.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {

void SerialGroups::hold(const std::string& app, Time until, Time now) {
  std::erase_if(holds_, [&](const auto& entry) { return entry.second <= now; });
  if (until > now) holds_[app] = std::max(holds_[app], until);
}

void SerialGroups::join(Incarnation version, const Plan& plan, const order::JoinGroup& join) {
  const Invocation& invocation = *join.invocation;
  std::string lock = group_lock(
      plan.spec.name, plan.functions[invocation.function].spec.name,
      invocation.inputs.empty() ? std::string_view{} : invocation.inputs.front()->ref().group);
  sharing_.on_joining({version, invocation.key()}, lock, join.fired_at);
  const auto held = holds_.find(plan.spec.name);
  const Time not_before = std::max(join.not_before, held == holds_.end() ? Time{} : held->second);
  locks_.ask({version, invocation.key()}, std::move(lock),
             {.function = invocation.function, .rank = join.fired_at, .not_before = not_before});
}

void SerialGroups::leave(Incarnation version, const order::LeaveGroup& leave, Time now) {
  const NodeInvocation who{version, leave.key};
  const std::string* lock = locks_.lock_of(who);
  if (lock == nullptr) return;
  Version& own = versions_[version];
  // Another version's engine could store its next one's writes before this end.
  if (leave.is_unsaved) locks_.reserve(own.unsaved.emplace_back(*lock), version);
  if (leave.may_still_run) own.cancelled_until = now + time_to_stop_;
  sharing_.on_leaving(who, *lock, leave.may_still_run ? own.cancelled_until : Time{});
  locks_.leave(who, leave.may_still_run ? own.cancelled_until : now);
}

void SerialGroups::on_stored(Incarnation version, const order::GroupEndsStored& stored) {
  std::deque<std::string>& unsaved = versions_[version].unsaved;
  for (std::size_t i = 0; i < stored.count && !unsaved.empty(); ++i) {
    locks_.unreserve(unsaved.front(), version);
    unsaved.pop_front();
  }
}

Time SerialGroups::remove(Incarnation version, Time now) {
  // Its requests may start again, and other versions must not pass them meanwhile.
  const Time until = now + time_to_stop_;
  for (const NodeInvocation& lost : locks_.of(version)) {
    locks_.delay(*locks_.lock_of(lost), until);
    sharing_.on_leaving(lost, *locks_.lock_of(lost), until);
    locks_.leave(lost, until);
  }
  const auto gone = versions_.extract(version);
  if (!gone) return {};
  for (const std::string& lock : gone.mapped().unsaved) {
    locks_.delay(lock, until);
    locks_.unreserve(lock, version);
  }
  return gone.mapped().cancelled_until;
}

}  // namespace sakia::impl
