#include "buckets/workflow/bucket_actor_recovery.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr int most_crashes_per_object = 3;
constexpr int most_crashes_in_a_row = 10;

}  // namespace

std::optional<RequestId> BucketActorRecovery::count(const event::ActorRestarted& crash) {
  Crashes& crashes = crashes_[crash.trigger];
  if (!crash.culprit) {
    ++crashes.in_a_row;
  } else if (++crashes.by_culprit[crash.culprit->object] == most_crashes_per_object) {
    crashes.forget(crash.culprit->object);
    return crash.culprit->request;
  }
  return std::nullopt;
}

std::vector<RequestId> BucketActorRecovery::hand_over_again(TriggerIndex actor,
                                                            ActiveRequests& requests,
                                                            std::vector<Handoff>& handoffs) {
  std::erase_if(handoffs, [&](const Handoff& one) { return one.trigger == actor; });
  std::vector<Handoff> objects;
  std::vector<Handoff> closings;
  std::vector<RequestId> holders;
  for (const auto& [id, active] : requests) {
    const TriggerHost* proxy = active.request.actor_proxy(actor);
    if (proxy == nullptr || proxy->held_count() == 0) continue;
    holders.push_back(id);
    for (ObjectPtr& object : proxy->held()) objects.push_back({actor, id, std::move(object)});
    if (proxy->is_closed()) closings.push_back({actor, id, nullptr});
  }
  if (crashes_[actor].in_a_row >= most_crashes_in_a_row) {
    crashes_.erase(actor);
    return holders;
  }
  std::ranges::sort(objects, {}, [](const Handoff& one) { return one.object->ref().id; });
  handoffs.insert(handoffs.end(), objects.begin(), objects.end());
  handoffs.insert(handoffs.end(), closings.begin(), closings.end());
  return {};
}

}  // namespace sakia::impl
