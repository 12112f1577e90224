#pragma once

#include "buckets/journal/postgres/settings.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

namespace postgres {
class ConnectionSource;
}

/// The chunks of objects that have overflowed, by the run of the node that owns them. An owner
/// renews its expiry while it has any, and whoever sweeps erases those of an owner that has not.
/// Calls block, may be repeated, and throw as those of `PostgresDatabase` do.
class OverflowTable {
 public:
  struct Chunk {
    std::uint64_t object = 0;
    std::uint64_t number = 0;
    std::string_view bytes;  ///< Only for `put`.
  };
  /// Gets the position of a chunk among those asked for, and its bytes if it is there.
  using Visit = std::function<void(std::size_t position, std::optional<std::string_view> bytes)>;

  /// It has one connection, from the first call on.
  OverflowTable(PostgresSettings settings, std::string cluster);
  ~OverflowTable();

  /// Also renews, which is all that it does with no chunks.
  void put(std::uint64_t owner, std::span<const Chunk> chunks, Duration expiry);
  void erase(std::uint64_t owner, std::span<const Chunk> chunks);
  void read(std::uint64_t owner, std::span<const Chunk> chunks, const Visit& visit);
  /// Erases a little of what has expired, and returns whether there may be more. It also ends the
  /// transactions of nodes that have stood still in the middle of a call for `longest_stall`.
  bool sweep(Duration longest_stall = std::chrono::minutes{1});

 private:
  [[nodiscard]] std::uint64_t id_of(std::uint64_t owner) const;

  std::unique_ptr<postgres::ConnectionSource> source_;
  const std::string cluster_;
};

}  // namespace sakia::impl
