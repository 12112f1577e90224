#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/coordinator/trigger_feed.hpp"

#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// Carries what a further shard's requests mean to cross-request triggers to the first shard.
class TriggerFeeder {
 public:
  /// `first` is that of the node's first shard, or null.
  TriggerFeeder(const ServiceContext& context, const AppTable& apps, TriggerFeeder* first)
      : context_{context}, apps_{apps}, first_{first} {}

  [[nodiscard]] bool feeds() const { return first_ != nullptr; }
  /// From the shard's coordinator.
  void feed(const std::string& app, TriggerFeed feed) const;

  /// Holds back the triggers that keep an order, and that a new durable request may send to.
  /// Its caller is answered before its engine knows of it, and the caller's next request may run on
  /// another shard. Null if nothing need wait.
  [[nodiscard]] std::shared_ptr<void> hold_for(const ServedVersion& version,
                                               const Checkpoint& first);
  /// Lets go of that once the coordinator holds for the request, which the node has been given.
  void hand_over(const ServedVersion& version, std::shared_ptr<void> hold) const;

 private:
  void release(const VersionPtr& version, const std::vector<TriggerIndex>& triggers, Time position);
  void send_holds(const ServedApp& app) const;
  void send(const ServedApp& app, TriggerFeed feed) const;

  const ServiceContext& context_;
  const AppTable& apps_;
  TriggerFeeder* const first_;
};

}  // namespace sakia::impl
