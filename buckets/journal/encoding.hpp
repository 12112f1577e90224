// Stored values as msgpack. Decoding throws `Error` for what is damaged or of a later version.
#pragma once

#include "buckets/journal/stored.hpp"
#include "buckets/packed.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// Bytes that are stored in pieces, beside the records that name them.
struct BlobName {
  std::uint64_t number = 0;  ///< 0 for none.
  std::uint64_t size = 0;
};

/// An object of a record.
struct StoredPayload {
  ObjectRef ref;
  BlobName blob;
  std::uint64_t offset = 0;  ///< In the blob.
  std::string bytes;         ///< If it has no blob.
};

struct Document {
  std::string value;  ///< `Packed::bytes`.
  std::vector<StoredPayload> objects;
};

/// The value of a request, a stream's row, an outbox entry, a call or a version's files.
struct JournalRow {
  std::string head;      ///< An encoded `RequestHead`, or empty.
  std::string document;  ///< Encoded. Empty if it is in `blob`.
  BlobName blob;
  bool is_delta = false;  ///< Only for writing: it picks the row's format.
};

/// For `RequestBody`, `RequestDelta`, `StreamRow`, `OutboxEntry`, `DetachedCall` and `StoredFiles`.
template <class T>
Packed pack(const T& value);
/// With no `objects`, those of the result are null.
template <class T>
T unpack(std::string_view bytes, const std::vector<ObjectPtr>& objects = {});

/// For `StoredApp`, `StoredKey`, `RequestHead`, `AttemptRecord`, `Document` and `JournalRow`.
/// `unpack` reads them.
template <class T>
std::string to_bytes(const T& value) {
  return pack(value).bytes;
}

}  // namespace sakia::impl
