// Reads a durable store's contents without decoding them. These calls block, and throw `Error`.
#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/copy/spool.hpp"
#include "buckets/journal/postgres/postgres_store.hpp"

#include <string_view>

namespace sakia::impl {

/// Takes each value and each `.persist` object of a store once, in any order.
class ContentSink {
 public:
  virtual void put(DurableStore::Space space, std::string_view key, std::string_view value) = 0;
  virtual void put(const DurableStore::Write& object) = 0;

 protected:
  ~ContentSink() = default;
};

/// Every key starts with a letter.
inline DurableStore::Range all_keys() { return {"", "\xff"}; }

/// The records and the pieces in `range`. `to` must not call `from`.
void copy_values(DurableStore& from, const DurableStore::Range& range, ContentSink& to);
void copy_object(DurableStore& from, const DurableStore::Name& name, Spool& spool, ContentSink& to);
void copy_objects(PostgresStore& from, Spool& spool, ContentSink& to);

}  // namespace sakia::impl
