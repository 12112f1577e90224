// What a server keeps on disk. docs/storage.md has the formats.
#pragma once

#include "buckets/checkpoint.hpp"
#include "buckets/controls.hpp"
#include "buckets/journal/request_records.hpp"
#include "buckets/journal/timeline.hpp"
#include "core/tally.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Names an app from its first deploy to its deletion: the number of its first version.
enum class AppNumber : std::uint64_t {};

struct StoredVersion {
  std::uint64_t number = 0;  ///< Unique in the data folder.
  std::string hash;
  Time deployed_at;
};

/// A version as it was uploaded, keyed by path.
struct StoredFiles {
  std::vector<ObjectPtr> files;
};

struct StoredRollback {
  StoredVersion version;  ///< That was dropped.
  Time at;
  std::string reason;  ///< Empty if a user asked for it.
};

/// What the versions beside the current one are for. They go by their numbers, and 0 is none.
struct StoredRollout {
  std::uint64_t previous = 0;
  std::uint64_t candidate = 0;
  std::uint32_t percent = 0;  ///< Of new requests, for the candidate.
  Duration watch_time{};      ///< From taking all traffic. Zero: it is never rolled back by itself.
  std::optional<Time> watched_until;
  std::vector<std::pair<std::string, Tally>>
      baseline;                                 ///< Of the previous one, as it stepped back.
  std::optional<StoredRollback> last_rollback;  ///< Until the next deploy.
};

struct StoredApp {
  AppNumber number{};
  std::string name;
  std::vector<StoredVersion> versions;  ///< The last is current.
  Controls controls;
  StoredRollout rollout;
};

/// How far a source has read one partition. With no partition: how many records it has set aside.
struct StoredPosition {
  std::string source;
  std::string partition;
  std::optional<std::string> text;  ///< None erases it.
};

/// The small part of a request's record.
struct RequestHead {
  RequestSummary summary;  ///< `app` and `expires_at` are not stored.
  AppNumber app{};
  std::uint64_t deployment = 0;
  std::string idempotency_key;
};

/// The digests of the puts that came with idempotency keys, by key.
using PutDigests = std::vector<std::pair<std::string, std::string>>;

struct RequestBody {
  Params params;  ///< Empty if the checkpoint has them.
  Timeline timeline;
  CheckpointPtr checkpoint;  ///< Where it goes on, or a retry would. It may be null.
  std::vector<ObjectPtr> replies;
  PutDigests puts;
};

/// What a running request adds to its body, in a row of its own.
struct RequestDelta {
  CheckpointPtr checkpoint;  ///< A delta.
  TimelineChanges timeline;
  PutDigests puts;
};

struct StoredKey {
  RequestId request;
  std::string digest;             ///< Of the call.
  std::optional<Duration> delay;  ///< Of a put. Early records lack it, and match any.

  [[nodiscard]] bool matches(const std::string& other_digest, Duration other_delay) const {
    return digest == other_digest && delay.value_or(other_delay) == other_delay;
  }
};

/// A new image of a cross-request trigger, or its events since the last image.
struct StreamRow {
  std::uint64_t deployment = 0;
  Changes::StreamChange change;
};

}  // namespace sakia::impl
