#pragma once

#include "buckets/workflow/active_requests.hpp"

#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {

/// Decides what follows the crash of a user's bucket actor. The new actor gets the objects that the
/// old one held, until one object or the actor itself has crashed too often.
class BucketActorRecovery {
 public:
  /// The actor has fired or dropped the object.
  void on_consumed(TriggerIndex actor, ObjectId object) { crashes_[actor].forget(object); }

  /// Counts a crash. Returns the request that is to fail, if its object has caused too many.
  std::optional<RequestId> count(const event::ActorRestarted& crash);
  /// Replaces the actor's `handoffs` by all that the requests hold for it. If it has crashed too
  /// often, it gets nothing, and those requests are returned to fail.
  std::vector<RequestId> hand_over_again(TriggerIndex actor, ActiveRequests& requests,
                                         std::vector<Handoff>& handoffs);

 private:
  struct Crashes {
    int in_a_row = 0;  ///< With no object to blame, since it last consumed one.
    std::map<ObjectId, int> by_culprit;

    void forget(ObjectId consumed) {
      in_a_row = 0;
      by_culprit.erase(consumed);
    }
  };

  std::map<TriggerIndex, Crashes> crashes_;
};

}  // namespace sakia::impl
