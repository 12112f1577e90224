// What a source's thread hands over, and what it shows.
#pragma once

#include <sakia/source.hpp>
#include "buckets/checkpoint.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// By partition. None erases a position.
using PositionChanges = std::map<std::string, std::optional<std::string>>;

inline void apply_changes(const PositionChanges& changes, SourcePositions& positions) {
  for (const auto& [partition, text] : changes) {
    text ? void(positions[partition] = *text) : void(positions.erase(partition));
  }
}

/// A batch, or else a change of the partitions or of their positions.
struct SourceStep {
  [[nodiscard]] bool needs_request() const {
    return is_start || !inputs.empty() || !read.holding.empty() || !read.released.empty();
  }
  /// The first checkpoint of its request, which has no deadline. It takes the inputs.
  std::shared_ptr<Checkpoint> take_checkpoint(RequestId request, const std::string& function) {
    auto first = std::make_shared<Checkpoint>();
    first->request = request;
    first->timeout = Duration::max();
    first->source = std::make_shared<const SourceRead>(std::move(read));
    if (!inputs.empty()) first->calls.push_back({function, std::move(inputs)});
    return first;
  }

  SourceRead read;
  std::vector<ObjectPtr> inputs{};
  PositionChanges positions{};
  std::uint64_t size = 0;  ///< About the memory that its inputs take.
  bool is_start = false;   ///< It tells triggers that the source has started, with no partition.
};

/// The steps that have been read, and whose requests have not ended.
struct SourceLoad {
  std::size_t count = 0;
  std::uint64_t size = 0;
};

struct SourceStatus {
  struct Partition {
    std::string name;
    PartitionStatus status;
    bool holds = false;
  };

  std::string unit{};
  std::string error{};       ///< Of the source, or else of its first partition that has one.
  std::uint64_t offset = 0;  ///< These two are sums over its partitions.
  std::uint64_t lag = 0;
  std::size_t partition_count = 0;
  std::vector<Partition> partitions{};  ///< Some of them: those with an error or a lag first.
};

}  // namespace sakia::impl
