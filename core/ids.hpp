#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

enum class AppId : std::uint32_t {};
enum class ExecutorId : std::uint32_t {};
enum class SegmentId : std::uint32_t {};
/// One run of a cluster's node: its incarnation, which is random and never 0.
enum class NodeId : std::uint64_t {};
/// Bytes that a node lets others fetch. Within one run of it, it always names the same.
enum class OfferId : std::uint64_t {};

/// Unique across nodes and restarts.
struct RequestId {
  std::uint64_t origin = 0;  ///< Drawn at random by whoever numbers the requests.
  std::uint64_t serial = 0;

  friend auto operator<=>(const RequestId&, const RequestId&) = default;
};

struct RequestIdHash {
  std::size_t operator()(const RequestId& id) const noexcept { return id.origin + id.serial; }
};

/// A new `RequestId::origin`.
std::uint64_t random_origin();

/// In a cluster, the first 24 bits of a request's ID stand for its app: a hash of the name, on
/// which nodes of all versions must agree. No two deployed apps have the same.
enum class AppTag : std::uint32_t {};

AppTag tag_of(std::string_view app);
AppTag tag_of(RequestId request);
/// A new `RequestId::origin` with the app's tag.
std::uint64_t tagged_origin(std::string_view app);

/// The requests that one node numbers with one draw. It is their origin with the low 8 bits
/// cleared, which hold the shard and whether the request is durable.
enum class PartitionId : std::uint64_t {};

inline constexpr std::uint32_t shards_in_partition = 128;

/// Never 0. It has the app's tag, unless `app` is empty.
PartitionId new_partition(std::string_view app);

/// `shard` is below `shards_in_partition`.
constexpr std::uint64_t origin_in(PartitionId partition, std::uint32_t shard, bool is_durable) {
  return static_cast<std::uint64_t>(partition) | shard << 1U | (is_durable ? 1U : 0U);
}
constexpr PartitionId partition_of(RequestId request) {
  return PartitionId{request.origin & ~std::uint64_t{2 * shards_in_partition - 1}};
}
/// It may be any number for a request that was stored before there were partitions.
constexpr std::uint32_t shard_of(RequestId request) {
  return static_cast<std::uint32_t>(request.origin >> 1U) % shards_in_partition;
}

std::string to_string(const RequestId& id);
/// The reverse of `to_string`.
std::optional<RequestId> parse_request_id(std::string_view text);

}  // namespace sakia::impl
