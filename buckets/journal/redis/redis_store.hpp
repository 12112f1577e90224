// The durable store in Redis 7 or later: one server, not Redis Cluster.
//
// What it assumes of Redis:
// - A script runs alone, and its writes reach the append-only file as one transaction, which a
//   restart replays whole or not at all.
// - With `appendfsync always` that file is synced before the answer leaves. See `durability`.
// - Past `maxmemory` it refuses a script's first write if that needs memory, and never a later one.
// - Replicas follow with a delay, so a failover can lose answered batches, and the epoch with them.
//   A writer that lives through such a loss gets `OutOfStep`.
//
// No command carries much more than 5 MiB, far below Redis's 512 MB for a string and 1 GB for a
// client's input, and none changes more than about 4,000 keys. script.hpp has the format.
#pragma once

#include <sakia/error.hpp>
#include "buckets/durable_store.hpp"
#include "buckets/journal/redis/settings.hpp"
#include "buckets/journal/write_errors.hpp"

#include <cstdint>
#include <memory>
#include <string>

namespace sakia::impl {

/// Readers never see a part of a batch. A scan is read in pages, though, and a batch may come
/// between two of them. Reading an object starts again, with a new call of `allocate`, if it is
/// replaced meanwhile.
class RedisStore : public DurableStore {
 public:
  /// Whether the last batch that ended in `OutcomeUnknown` is stored; if not, it never will be.
  /// Writing goes on from there. Throws `OutcomeUnknown` while that cannot be told.
  virtual bool settle() = 0;

  /// In a sentence, what an answered batch survives under the server's `appendfsync`. A writer logs
  /// it as a warning unless that is a power cut.
  [[nodiscard]] virtual std::string durability() const = 0;
};

/// Opens the store under `prefix` as its only writer: earlier ones are fenced, those of the same
/// epoch too, and what they left unfinished is removed. Throws `Fenced` if it was opened with a
/// higher epoch, and `Error` for a Redis that has no append-only file or may evict its keys.
std::unique_ptr<RedisStore> open_redis_writer(const RedisSettings& settings,
                                              const std::string& prefix, std::uint64_t epoch);

/// Its `write` throws `UsageError`.
std::unique_ptr<RedisStore> open_redis_reader(const RedisSettings& settings,
                                              const std::string& prefix);

}  // namespace sakia::impl
