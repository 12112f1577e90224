// Rows, and the payloads beside them. A request, a stream and an outbox entry each own a family of
// blobs, whose keys start with the owner's.
#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/encoding.hpp"
#include "buckets/store/store.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// Knows which bytes of the object store one owner has on disk, so that it writes them once. It
/// keeps no block alive.
class Blobs {
 public:
  enum class Mode {
    add,        ///< The owner's earlier rows stay.
    add_delta,  ///< The same, with a row that a reader of the first format refuses.
    replace,    ///< Blobs that only they named are erased.
  };

  /// Puts the blobs that `value` lacks in the batch, and returns the row that names them.
  std::string write(DurableStore::Batch& batch, std::string_view owner, std::string head,
                    Packed value, Mode mode);
  /// Call it if a batch has failed, or the disk may have changed otherwise.
  void doubt();
  /// Whether the owner may have rows besides the one that the last `Mode::replace` wrote.
  [[nodiscard]] bool may_have_added_rows() const { return has_added_rows_ || is_in_doubt_; }
  /// Of the payloads that it knows to be on disk.
  [[nodiscard]] std::uint64_t size() const;

 private:
  friend class RowReader;

  struct Blob {
    BlobName name;
    bool is_named = false;  ///< By the row that is being written.
  };
  /// By their offsets in the segment.
  using Stretches = std::multimap<std::uint64_t, Blob>;

  void write_missing(DurableStore::Batch& batch, std::string_view owner,
                     const std::vector<ObjectPtr>& objects);
  BlobName write_blob(DurableStore::Batch& batch, std::string_view owner, const Payload& bytes);
  /// Null if no blob has all of it.
  Stretches::value_type* find(const Payload& payload);
  void erase_unnamed(DurableStore::Batch& batch, std::string_view owner);

  std::map<std::weak_ptr<const Block>, Stretches, std::owner_less<>> blocks_;
  std::vector<std::uint64_t> others_;  ///< Blobs that mirror no block.
  std::uint64_t last_number_ = 0;
  bool has_added_rows_ = false;
  bool is_in_doubt_ = false;  ///< There may be blobs that it does not know.
};

/// A piece is not there: the row has been replaced since it was read, or else it is damaged.
class MissingPiece : public Error {
 public:
  MissingPiece()
      : Error{"a stored payload is damaged; restore the data folder, or delete the app"} {}
};

/// Reads the rows of one owner, a piece at a time. Its calls throw `Error`.
class RowReader {
 public:
  /// With no `into`, it reads no objects, and leaves them null.
  RowReader(DurableStore& disk, std::string owner, AppStore* into)
      : disk_{disk}, owner_{std::move(owner)}, into_{into} {}

  template <class T>
  T read(const JournalRow& row) {
    return with_payloads<T>(read_packed(row));
  }

  /// For a row whose objects a later row may drop. They have no bytes, and are only good for
  /// `load`, which reads the payloads of those that are left.
  template <class T>
  T read_unloaded(const JournalRow& row) {
    const Packed packed = read_packed(row);
    return unpack<T>(packed.bytes, packed.objects);
  }
  template <class T>
  T load(const T& unloaded) {
    return with_payloads<T>(pack(unloaded));
  }

  /// For the owner's next write.
  [[nodiscard]] Blobs blobs() &&;

 private:
  template <class T>
  T with_payloads(Packed packed) {
    for (ObjectPtr& object : packed.objects) object = load_object(*object);
    return unpack<T>(packed.bytes, packed.objects);
  }
  /// Its objects are unloaded.
  Packed read_packed(const JournalRow& row);
  ObjectPtr load_object(const StoredObject& unloaded);
  Payload payload_of(const StoredPayload& stored);
  void read_blob(BlobName name, char* into, const Lease* lease);

  DurableStore& disk_;
  std::string owner_;
  AppStore* into_;
  std::set<std::uint64_t> named_;  ///< The blobs of all payloads in the rows.
  std::map<std::uint64_t, Payload> loaded_;
  std::size_t row_count_ = 0;
  Blobs blobs_;
};

}  // namespace sakia::impl
