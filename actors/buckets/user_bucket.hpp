// The node's side of <sakia/bucket_actor.hpp>.
#pragma once

#include <sakia/bucket_actor.hpp>
#include "actors/buckets/user_bucket_sink.hpp"
#include "actors/buckets/watched_pool.hpp"
#include "actors/protocol.hpp"
#include "buckets/store/object_view.hpp"
#include "core/text.hpp"

#include <caf/send.hpp>

#include <memory>
#include <optional>

namespace sakia::impl {

/// One start of a user's bucket actor. Its destructor stops the actor.
class UserBucket {
 public:
  UserBucket(caf::actor_system& system, const TriggerPlan& plan, UserBucketSink::Start start)
      : held_{held_requests_of(system)},
        epoch_{start.epoch},
        sink_{std::make_shared<UserBucketSink>(std::move(start), plan.type.saves_state)},
        actor_{spawn(system, plan, BucketPort{sink_})} {
    sink_->connect(actor_.address());
  }
  UserBucket(const UserBucket&) = delete;
  ~UserBucket() {
    caf::anon_send_exit(actor_, caf::exit_reason::kill);
    if (held_ != nullptr) held_->remove(actor_.id());
  }

  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  [[nodiscard]] const BucketActor& actor() const { return actor_; }
  /// The object that the actor was handling when it threw.
  [[nodiscard]] std::optional<HeldId> culprit() const { return sink_->culprit(); }

  void deliver(Handoff handoff) const {
    if (handoff.signal != Handoff::Signal::none) {
      const auto untyped = caf::actor_cast<caf::actor>(actor_);
      if (handoff.signal == Handoff::Signal::drain) return caf::anon_send(untyped, Draining{});
      return caf::anon_send(untyped, detail::SavePoint{});
    }
    std::string request = to_string(handoff.request);
    if (!handoff.object) return caf::anon_send(actor_, RequestClosed{std::move(request)});
    const sakia_object raw = view_of(*handoff.object);
    auto owner = std::make_shared<const Handoff>(std::move(handoff));
    if (held_ != nullptr) held_->give(actor_.id(), owner->request, owner);
    caf::anon_send(actor_, HeldObject{raw, std::move(request), std::move(owner)});
  }

 private:
  BucketActor spawn(caf::actor_system& system, const TriggerPlan& plan, BucketPort port) const {
    const std::string code = "the bucket actor of the trigger " + quote(plan.name);
    const PluginCall call{{site_of(plan.signature, site_of(plan.name)), code, "as it started"}};
    BucketActor actor =
        std::any_cast<const detail::SpawnBucketActor&>(plan.type.actor)(system, std::move(port));
    if (held_ != nullptr) held_->add(actor.id(), code);
    return actor;
  }

  HeldRequests* const held_;  ///< Null without a crash log.
  std::uint64_t epoch_;
  std::shared_ptr<UserBucketSink> sink_;
  BucketActor actor_;
};

}  // namespace sakia::impl
