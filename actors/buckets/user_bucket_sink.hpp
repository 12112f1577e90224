#pragma once

#include <sakia/bucket_actor.hpp>
#include "actors/protocol.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"

#include <caf/send.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Takes the calls of a `BucketPort` to the buckets actor. If the user's actor saves its state,
/// they wait for its next save point, and go with that state. Thread-safe.
class UserBucketSink final : public detail::BucketSink {
 public:
  struct Start {
    TriggerIndex trigger = 0;
    std::uint64_t epoch = 0;
    std::string state;
    caf::actor_addr buckets;  ///< Weak, since the buckets own the actor.
  };

  UserBucketSink(Start start, bool saves_state)
      : saves_state_{saves_state},
        buckets_{std::move(start.buckets)},
        state_{std::move(start.state)},
        next_{.trigger = start.trigger, .epoch = start.epoch} {}

  /// Before the actor's first message.
  void connect(caf::actor_addr actor) {
    const std::lock_guard lock{mutex_};
    actor_ = std::move(actor);
  }

  std::optional<HeldId> culprit() const {
    const std::lock_guard lock{mutex_};
    return culprit_;
  }

 private:
  using Kind = ActorDecision::Kind;

  static constexpr std::size_t largest_state = 16 * limits::mib;
  static constexpr std::size_t largest_object = 64 * limits::mib;

  void consume(std::span<const void* const> owners, bool fire) const override {
    decide({fire ? Kind::fire : Kind::drop, ids_of(owners)});
  }

  void emit(std::vector<NewObject> made, std::span<const void* const> owners) const override {
    for (const NewObject& object : made) {
      check_size("an emitted object", object.bytes, largest_object);
      check_size("an emitted object's key", object.key, limits::key_size);
      check_size("an emitted object's group", object.group, limits::key_size);
    }
    decide({Kind::emit, ids_of(owners), std::move(made)});
  }

  void reject(const void* owner, std::string cause) const override {
    decide({Kind::reject, {id_of(owner)}, {}, cause.substr(0, limits::cause_size)});
  }

  void blame(const void* owner) const override {
    const std::lock_guard lock{mutex_};
    if (owner != nullptr) culprit_ = id_of(owner);
  }

  std::string saved_state() const override {
    const std::lock_guard lock{mutex_};
    return state_;
  }

  void ask_for_save_point() const override {
    const std::lock_guard lock{mutex_};
    if (!actor_ || std::exchange(has_asked_, true)) return;
    caf::anon_send(caf::actor_cast<caf::actor>(actor_), detail::SavePoint{});
  }

  void commit(std::string state, detail::SavePoint point) const override {
    check_size("its saved state", state, largest_state);
    const std::lock_guard lock{mutex_};
    has_asked_ = false;
    next_.has_drained = point.ends_drain;
    if (state != state_) {
      state_ = state;
      next_.state = std::make_shared<std::string>(std::move(state));
    }
    if (next_.state || next_.has_drained || !next_.decisions.empty()) send_next();
  }

  void decide(ActorDecision decision) const {
    {
      const std::lock_guard lock{mutex_};
      next_.decisions.push_back(std::move(decision));
      if (!saves_state_) return send_next();
    }
    ask_for_save_point();
  }

  void send_next() const {
    event::Decided empty{.trigger = next_.trigger, .epoch = next_.epoch};
    msg::Events batch;
    batch.events.emplace_back(std::exchange(next_, std::move(empty)));
    caf::anon_send(caf::actor_cast<BucketsActor>(buckets_), std::move(batch));
  }

  static void check_size(const char* subject, const std::string& bytes, std::size_t limit) {
    if (bytes.size() <= limit) return;
    throw UsageError{std::string{subject} + " has " + std::to_string(bytes.size()) +
                     " bytes, which passes the limit of " + format_size(limit)};
  }

  static HeldId id_of(const void* owner) {
    const auto& handoff = *static_cast<const Handoff*>(owner);
    return {handoff.request, handoff.object->ref().id};
  }

  static std::vector<HeldId> ids_of(std::span<const void* const> owners) {
    std::vector<HeldId> ids;
    for (const void* owner : owners) ids.push_back(id_of(owner));
    return ids;
  }

  const bool saves_state_;
  const caf::actor_addr buckets_;
  mutable std::mutex mutex_;
  caf::actor_addr actor_;
  mutable std::string state_;  ///< As it was last sent.
  mutable event::Decided next_;
  mutable bool has_asked_ = false;
  mutable std::optional<HeldId> culprit_;
};

}  // namespace sakia::impl
