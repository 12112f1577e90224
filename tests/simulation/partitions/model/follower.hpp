#pragma once

#include "actors/partitions/node_messages.hpp"
#include "tests/simulation/partitions/model/partition.hpp"

namespace sakia::impl::sim::partitions {

/// A follower's partition. Its real `HeldLease` says which terms count, and for how long.
class Follower final : public Partition {
 public:
  Follower(const Seat& seat, Revision least_epoch)
      : Partition{seat, seat.writer.partition}, lease_{least_epoch} {}

  /// As `TermsReceiver::on_terms`.
  void on_terms(std::string_view bytes, const Reply<std::string>& reply) {
    const NodeTerms given = decode_terms(bytes);
    if (given.partition != id || is_closed()) return reply(moved);
    if (!lease_.take(given.stamp)) {
      world_.note("refused terms");
      return reply(Refusal{Refusal::Kind::conflict, {}});
    }
    if (terms().takes_calls && host_.uptime() >= terms().end) world_.note("lapsed terms");
    const std::uint64_t version = given.record.versions.back().number;
    if (std::exchange(wanted_, version) != version) {
      host_.after(world_.agenda.up_to(200ms), [this, version] { loaded_.insert(version); });
    }
    const bool can_take = given.takes_calls && loaded_.contains(version) && !writer_.is_failing();
    set_terms({version, given.record.controls.is_paused, can_take, lease_.end()},
              [this, stamp = given.stamp, reply] {
                has_news_ = false;
                lease_.on_reporting(stamp, host_.uptime());
                reply(encode(FollowerReport{}));
              });
  }

  [[nodiscard]] OwnedAppState state() const override {
    OwnedAppState state = Partition::state();
    state.terms_end = lease_.end();
    return state;
  }

 private:
  HeldLease lease_;
  std::uint64_t wanted_ = 0;
  std::set<std::uint64_t> loaded_;
};

}  // namespace sakia::impl::sim::partitions
