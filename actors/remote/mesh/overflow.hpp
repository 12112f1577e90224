// Objects that have overflowed to PostgreSQL, in chunks under the run of the node that owns them.
//
// Adding chunks also sets the owner's expiry, and the node renews that while it has any object
// there. The other nodes erase what has expired, so a dead node leaves nothing. After a long outage
// a live node's may go too; its objects are then gone, as those of a dead node are.
#pragma once

#include "buckets/journal/postgres/settings.hpp"
#include "buckets/transfer/data_fetcher.hpp"
#include "core/limits.hpp"

#include <functional>
#include <memory>
#include <string>

namespace sakia::impl {

namespace overflow_limits {

inline constexpr std::uint64_t chunk_size = 256 * limits::kib;
/// Of one round trip, which may serve many objects.
inline constexpr std::uint64_t batch_size = 4 * limits::mib;
inline constexpr std::size_t batch_chunks = 1024;
/// Counts from the last renewal. A node renews six times in that time.
inline constexpr Duration expiry = std::chrono::minutes{1};

}  // namespace overflow_limits

struct OverflowOptions {
  PostgresSettings postgres;
  std::string cluster;
  NodeId self{};
  Duration expiry = overflow_limits::expiry;
  bool sweeps = false;  ///< It erases what has expired of any node, as often as `expiry` passes.
};

/// Talks to PostgreSQL on a thread of its own. Writing, reading and erasing take turns, a round
/// trip each. When one fails, after the settings' `patience`, so do all of its kind that wait.
/// Handlers come on that thread, and must neither block nor throw. Thread-safe.
class Overflow {
 public:
  explicit Overflow(OverflowOptions options);
  /// Waits for the round trip that is under way, and drops the handlers of what has not ended.
  ~Overflow();

  /// The error is empty once all is stored. It has let go of `bytes` by then. An ID may be put
  /// again, but only with the same bytes.
  void put(OfferId id, Payload bytes, std::function<void(std::string error)> done);
  /// Also fails a `put` that is under way. Erasing is tried again until it succeeds.
  void erase(OfferId id);
  /// Reads part of an object of any node. Fetches into one store share a transfer or a living copy.
  void fetch(NodeId owner, OfferId id, std::uint64_t offset, std::uint64_t size,
             std::shared_ptr<AppStore> into, std::function<void(Fetched)> done);

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
