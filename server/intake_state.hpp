#pragma once

#include "buckets/store/store.hpp"
#include "server/permit.hpp"
#include "server/service.hpp"
#include "server/sha256.hpp"

#include <array>
#include <limits>

namespace sakia::impl {

struct ServedVersion;

struct AdmittedInput::State {
  /// Throws `Refused` if `bytes` more would make the body too large.
  void check_size(std::uint64_t bytes) const;
  /// Once the body is whole: counts it among the app's inputs, unless those are at their limit.
  /// Until then it counts for nothing, so that a slow sender keeps no other call out.
  [[nodiscard]] std::optional<Refusal> charge();
  /// Gives the current object room of `preferred` bytes, or as near to that as there is, and moves
  /// what has been written if it must. Throws `Refused` if there is none for `least`.
  void reserve(std::uint64_t least, std::uint64_t preferred);

  // What it is for.
  std::string app;                         ///< Of an upload or an import.
  std::shared_ptr<ServedVersion> version;  ///< Keeps the version of a call from retiring.
  CallOptions options;
  RequestId request;  ///< Of a put into a running one.
  BucketIndex bucket = 0;

  std::shared_ptr<AppStore> store;
  Permit share;
  std::optional<std::uint64_t> body_size;
  std::size_t most_objects = 0;
  std::uint64_t most_bytes = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t most_bytes_of_others = std::numeric_limits<std::uint64_t>::max();
  std::optional<Sha256> digest;  ///< If it has an idempotency key.

  std::vector<ObjectPtr> objects;
  std::uint64_t taken = 0;     ///< By their payloads.
  std::uint64_t overhead = 0;  ///< By their labels, and the parameters.

  // The current object.
  ObjectRef labels;
  std::optional<std::uint64_t> size;
  std::uint64_t filled = 0;
  std::optional<Lease> lease;
  std::array<char, inline_size> few_bytes;  ///< Until it needs a lease.
};

}  // namespace sakia::impl
