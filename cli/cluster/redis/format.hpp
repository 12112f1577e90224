// How Sakia 0.1 kept an app's store in Redis, in version 1 of that format. Each key is
// `CLUSTER:apps:APP:NAME`:
//
//   meta      hash  `format`; `epoch`, in 20 digits; `writer`, 16 random characters; and `stored`,
//                   the serial of that writer's last batch that counts
//   records, pieces, objects
//             hash  Values by key: `v` and the bytes, or `c`, a run of chunks, and bytes that go
//                   before those. An object's key is its app, bucket and key as texts, and its
//                   bytes follow its group, a byte that tells if it has an event time, and that
//                   time
//   records-order, pieces-order, objects-order
//             zset  The same keys, all with the score 0, so that they sort as bytes
//   chunks    hash  Up to 1 MiB each, by writer and number
//   log       list  Pages of a batch that counts, and that the tables above do not show yet
//   staged    list  Pages of a batch that does not count
//   past, trash     Only for writers
//
// Numbers are big-endian, and a text follows its length in 4 bytes. A run is a writer, then its
// first number and its size in bytes, in 8 bytes each. A page is a row of changes: `p` (put), `e`
// (erase) or `r` (erase a range), a byte for the table, and two texts.
#pragma once

#include <sakia/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace sakia::impl::redis {

enum class Table : std::uint8_t { records, pieces, objects };
inline constexpr std::size_t table_count = 3;
inline constexpr std::uint64_t chunk_size = std::uint64_t{1} << 20;
inline constexpr std::size_t writer_size = 16;

class Damaged : public Error {
 public:
  Damaged() : Error{"its data in Redis is damaged; restore that from a backup"} {}
};

// These take from the front of `from`.

inline std::string_view take_bytes(std::string_view& from, std::size_t size) {
  if (size > from.size()) throw Damaged{};
  return std::exchange(from, from.substr(size)).substr(0, size);
}

inline std::uint64_t take_number(std::string_view& from, std::size_t size) {
  std::uint64_t number = 0;
  for (const char byte : take_bytes(from, size)) {
    number = number << 8U | static_cast<unsigned char>(byte);
  }
  return number;
}

inline std::string_view take_text(std::string_view& from) {
  return take_bytes(from, take_number(from, 4));
}

}  // namespace sakia::impl::redis
