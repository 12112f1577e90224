#pragma once

#include "actors/scheduler/places.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"

#include <chrono>
#include <map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Divides a version's places among the shards that run it. A place moves only to a shard that
/// lacks one: from a shard with no use for it, or else from the one with the most. A shard is named
/// by its own ID of the version. It has no clock.
class PlaceTable {
 public:
  /// Once a shard has waited so long with no place, all that have had theirs for as long are asked
  /// for one. So it gets the first that comes free, and shards that outnumber the places take
  /// turns.
  static constexpr Duration turn_time = std::chrono::milliseconds{5};

  /// At first, `loader` has them all.
  PlaceTable(AppId loader, std::size_t places);

  /// A shard's first claim adds it.
  void apply(AppId shard, const PlaceClaim& claim, Time now);
  /// Its executors are gone.
  void remove(AppId shard);
  /// After any number of those, and at `next_timer()`: what the shards are to hear.
  std::vector<std::pair<AppId, PlaceGrant>> settle(Time now);
  [[nodiscard]] Time next_timer() const { return next_turn_; }

 private:
  struct Shard {
    [[nodiscard]] bool is_starved() const { return held == 0 && wanted > 0; }

    std::size_t held = 0;  ///< With those on their way to it or back.
    std::size_t wanted = 0;
    Time since{};  ///< When it began to wait with none, or got its first.
    PlaceGrant next{};
    PlaceGrant told{};
  };

  /// Of those that want more than they are to keep, the one with the fewest. May be null.
  Shard* neediest();
  /// Who is to release a place for it. May be null.
  Shard* donor_for(const Shard& needy);
  void take_turns(Time now);

  std::map<AppId, Shard> shards_;
  std::size_t free_ = 0;
  Time next_turn_ = never;
};

}  // namespace sakia::impl
