#pragma once

#include "buckets/checkpoint.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// What a further shard tells the first, which has all of an app's cross-request triggers.
struct TriggerFeed {
  /// By trigger: the position of the oldest request that can still send to it. None is `never`.
  using Holds = std::map<std::string, Time>;

  /// In the order of their sending. The journal has them ahead of whatever the first shard writes.
  std::vector<std::pair<OutboxEntryId, OutboxEntry>> entries{};
  Holds holds{};  ///< They replace the last of that `source`.
  std::uint32_t source = 0;
};

}  // namespace sakia::impl
