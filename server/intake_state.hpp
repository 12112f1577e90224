#pragma once

#include "buckets/store.hpp"
#include "server/service.hpp"
#include "server/sha256.hpp"
#include "server/share.hpp"

#include <array>
#include <limits>

namespace sakia::impl {

struct ServedVersion;

struct Intake::State {
  /// Counts `bytes` more against the limits, before they are written. Throws `Refused`.
  void charge(std::uint64_t bytes);
  /// Gives the current object room of `preferred` bytes, or as near to that as there is, and moves
  /// what has been written if it must. Throws `Refused` if there is none for `least`.
  void reserve(std::uint64_t least, std::uint64_t preferred);

  // What it is for.
  std::string app;                         ///< Of an upload.
  std::shared_ptr<ServedVersion> version;  ///< Keeps the version of a call from retiring.
  CallOptions options;
  RequestId request;  ///< Of a put into a running one.
  BucketIndex bucket = 0;

  std::shared_ptr<AppStore> store;
  Share share;
  std::optional<std::uint64_t> body_size;
  std::size_t most_objects = 0;
  std::uint64_t most_bytes = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t most_bytes_of_others = std::numeric_limits<std::uint64_t>::max();
  std::optional<Sha256> digest;  ///< If it has an idempotency key.

  std::vector<ObjectPtr> objects;
  std::uint64_t taken = 0;  ///< By their payloads.

  // The current object.
  ObjectRef labels;
  std::optional<std::uint64_t> size;
  std::uint64_t filled = 0;
  std::optional<Lease> lease;
  std::array<char, inline_size> few_bytes;  ///< Until it needs a lease.
};

}  // namespace sakia::impl
