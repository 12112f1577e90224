#pragma once

#include "actors/protocol.hpp"
#include "actors/scheduler/autoscaler.hpp"
#include "actors/scheduler/place_table.hpp"
#include "net/loop.hpp"

#include <caf/send.hpp>

#include <map>
#include <string>
#include <utility>

namespace sakia::impl {

/// The other shards that use a version, as its loader's coordinator knows them during one start of
/// the version's actors. It carries out what their `PlaceTable` decides.
class JoinedShards final : private Loop::Member {
 public:
  /// `own` are the loader's.
  explicit JoinedShards(const AppLinks& own)
      : loop_{own.node->loop},
        places_{own.app->id, Autoscaler::size_for(own.app->plan->spec, own.node->executors(),
                                                  own.node->options.recorder != nullptr)} {
    shards_[own.app->id] = {.incarnation = own.incarnation, .scheduler = own.scheduler};
    loop_.add(*this);
  }
  JoinedShards(const JoinedShards&) = delete;
  ~JoinedShards() { loop_.remove(*this); }

  /// Adds `attached.member`, and answers it.
  void attach(const CoordinatorActor& coordinator, msg::Attached attached) {
    shards_[attached.member.app] = {attached.member.incarnation, coordinator};
    caf::anon_send(coordinator, std::move(attached));
  }

  void detach(const msg::Member& member) {
    if (find(member) == nullptr) return;
    shards_.erase(member.app);
    places_.remove(member.app);
    settle();
  }

  void apply(SchedulerActor scheduler, const msg::Claim& claim) {
    Shard* shard = find(claim.member);
    if (shard == nullptr) return;
    shard->scheduler = std::move(scheduler);
    places_.apply(claim.member.app, claim.claim, loop_.now());
    settle();
  }

  /// Sends each of them an `Attached` or an `Expelled`.
  template <class Message>
  void tell_all(Message message) const {
    for (const auto& [app, shard] : shards_) {
      message.member = {app, shard.incarnation};
      if (shard.coordinator) caf::anon_send(shard.coordinator, message);
    }
  }

 private:
  struct Shard {
    Incarnation incarnation{};
    CoordinatorActor coordinator{};  ///< Null for the loader.
    SchedulerActor scheduler{};      ///< Null until its first claim.
  };

  Shard* find(const msg::Member& member) {
    const auto found = shards_.find(member.app);
    const bool is_current =
        found != shards_.end() && found->second.incarnation == member.incarnation;
    return is_current ? &found->second : nullptr;
  }

  void on_alarm() override { settle(); }

  void settle() {
    for (const auto& [app, grant] : places_.settle(loop_.now())) {
      const Shard& shard = shards_.at(app);
      caf::anon_send(shard.scheduler, msg::Grant{shard.incarnation, grant});
    }
    alarm = places_.next_timer();
  }

  Loop& loop_;
  PlaceTable places_;
  std::map<AppId, Shard> shards_;
};

}  // namespace sakia::impl
