// A version's executors work in a fixed number of places, one at a time in each. The shards that
// run the version divide those among them.
#pragma once

#include <cstddef>

namespace sakia::impl {

/// From a shard's `HeldPlaces` to the version's `PlaceTable`.
struct PlaceClaim {
  std::size_t wanted = 0;    ///< In all.
  std::size_t released = 0;  ///< Since its last claim.
};

/// The other way.
struct PlaceGrant {
  std::size_t gained = 0;  ///< Since its last grant.
  std::size_t kept = 0;    ///< It must release any further ones, as soon as they are free.
  bool is_short = false;   ///< Some shard lacks places, so each must say when it needs fewer.
};

}  // namespace sakia::impl
