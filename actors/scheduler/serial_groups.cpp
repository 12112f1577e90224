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
  // Names hold no NUL.
  std::string lock = plan.spec.name + '\0' + plan.functions[invocation.function].spec.name + '\0';
  if (!invocation.inputs.empty()) lock += invocation.inputs.front()->ref().group;
  const auto held = holds_.find(plan.spec.name);
  const Time not_before = std::max(join.not_before, held == holds_.end() ? Time{} : held->second);
  locks_.ask({version, invocation.key()}, std::move(lock),
             {.function = invocation.function, .rank = join.fired_at, .not_before = not_before});
}

void SerialGroups::leave(Incarnation version, const order::LeaveGroup& leave, Time now) {
  locks_.leave({version, leave.key}, leave.may_still_run ? now + time_to_stop_ : now);
}

void SerialGroups::remove(Incarnation version, Time now) {
  for (const NodeInvocation& lost : locks_.of(version)) locks_.leave(lost, now + time_to_stop_);
}

}  // namespace sakia::impl
