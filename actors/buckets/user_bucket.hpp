// The node's side of <sakia/bucket_actor.hpp>.
#pragma once

#include <sakia/bucket_actor.hpp>
#include "actors/buckets/watched_pool.hpp"
#include "actors/protocol.hpp"
#include "buckets/store/object_view.hpp"
#include "core/text.hpp"

#include <caf/send.hpp>

#include <memory>
#include <mutex>
#include <optional>

namespace sakia::impl {

/// One start of a user's bucket actor, and the `BucketPort` behind it.
class UserBucket {
 public:
  UserBucket(caf::actor_system& system, const TriggerPlan& plan, TriggerIndex trigger,
             const BucketsActor& buckets)
      : held_{held_requests_of(system)},
        sink_{std::make_shared<Sink>(trigger, buckets.address())},
        actor_{spawn(system, plan, BucketPort{sink_})} {}
  UserBucket(const UserBucket&) = delete;
  ~UserBucket() {
    if (held_ != nullptr) held_->remove(actor_.id());
  }

  [[nodiscard]] const BucketActor& actor() const { return actor_; }
  /// The object that the actor was handling when it threw.
  [[nodiscard]] std::optional<HeldId> culprit() const { return sink_->culprit(); }

  void deliver(Handoff handoff) const {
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

  class Sink final : public detail::BucketSink {
   public:
    Sink(TriggerIndex trigger, caf::actor_addr buckets)
        : trigger_{trigger}, buckets_{std::move(buckets)} {}

    void consume(std::span<const void* const> owners, bool fire) const override {
      event::Decided decided{.trigger = trigger_, .fire = fire};
      for (const void* owner : owners) decided.objects.push_back(id_of(owner));
      caf::anon_send(caf::actor_cast<BucketsActor>(buckets_), msg::Events{{std::move(decided)}});
    }

    void blame(const void* owner) const override {
      const std::lock_guard lock{mutex_};
      if (owner != nullptr) culprit_ = id_of(owner);
    }

    std::optional<HeldId> culprit() const {
      const std::lock_guard lock{mutex_};
      return culprit_;
    }

   private:
    static HeldId id_of(const void* owner) {
      const auto& handoff = *static_cast<const Handoff*>(owner);
      return {handoff.request, handoff.object->ref().id};
    }

    TriggerIndex trigger_;
    caf::actor_addr buckets_;  ///< Weak, since the buckets own the actor.
    mutable std::mutex mutex_;
    mutable std::optional<HeldId> culprit_;
  };

  HeldRequests* const held_;  ///< Null without a crash log.
  std::shared_ptr<const Sink> sink_;
  BucketActor actor_;
};

}  // namespace sakia::impl
