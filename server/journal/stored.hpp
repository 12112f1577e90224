// What a server keeps on disk. docs/storage.md has the formats.
#pragma once

#include "buckets/checkpoint.hpp"
#include "buckets/controls.hpp"
#include "server/journal/timeline.hpp"
#include "server/records.hpp"

#include <cstdint>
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

struct StoredApp {
  AppNumber number{};
  std::string name;
  std::vector<StoredVersion> versions;  ///< The last is current.
  Controls controls;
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

struct StoredKey {
  RequestId request;
  std::string digest;  ///< Of the call.
};

/// A new image of a cross-request trigger, or what it has heard since.
struct StreamRow {
  std::uint64_t deployment = 0;
  Changes::StreamChange change;
};

}  // namespace sakia::impl
