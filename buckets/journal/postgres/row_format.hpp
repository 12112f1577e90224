// What the keys and values of `sakia.rows` hold. Numbers are big-endian, and text follows its
// length in 4 bytes.
//
// A key starts with `r` for a record, `p` for a piece, or `o` for an object. An object's key goes
// on with its app, bucket and key. Its value starts with its group, a byte that tells whether it
// has an event time, and that time.
#pragma once

#include "buckets/durable_store.hpp"

#include <string>
#include <string_view>

namespace sakia::impl::postgres {

/// Longer bytes go to `sakia.chunks`, in rows of this size. PostgreSQL holds a whole value in
/// memory, and refuses one above 1 GB.
inline constexpr std::size_t chunk_size = DurableStore::piece_size;

std::string row_key(DurableStore::Space space, std::string_view key);
DurableStore::Range row_range(DurableStore::Space space, const DurableStore::Range& range);

std::string row_key(const DurableStore::Name& name);
DurableStore::Name name_in(std::string_view row_key);
DurableStore::Range all_objects();
DurableStore::Range objects_of(std::string_view app);

std::string encode_details(const DurableStore::Details& details);
/// Removes them from the front of `value`. Throws `Error` if they are damaged.
DurableStore::Details take_details(std::string_view& value);

}  // namespace sakia::impl::postgres
