// What terms and reports say about the groups of `serial` functions.
#pragma once

#include "actors/scheduler/group_claims.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

namespace sakia::impl {

/// A shard of the home's node, or a follower on another node. The default is the home.
struct SlotHolder {
  friend bool operator==(const SlotHolder& a, const SlotHolder& b) {
    return a.partition == b.partition && a.shard == b.shard;
  }
  auto fields() { return std::tie(partition, shard, node); }

  PartitionId partition{};  ///< The default on the home's node.
  std::uint32_t shard = 0;
  NodeId node{};  ///< Set by the home, for a follower on another node.
};

/// Who takes the new calls of each slot.
struct SlotTable {
  [[nodiscard]] SlotHolder holder_of(std::size_t slot) const {
    return places.empty() ? SlotHolder{} : holders.at(places.at(slot));
  }
  /// The home, unless one follower has them all.
  [[nodiscard]] SlotHolder holder_of(const SlotSet& slots) const {
    std::optional<SlotHolder> common;
    for (std::size_t slot = 0; slot < places.size(); ++slot) {
      if (!slots[slot]) continue;
      if (common && *common != holder_of(slot)) return {};
      common = holder_of(slot);
    }
    return common.value_or(SlotHolder{});
  }
  auto fields() { return std::tie(holders, places); }

  std::vector<SlotHolder> holders;
  std::vector<SlotIndex> places;  ///< By slot: in `holders`. Empty if the home has all.
};

struct SlotTerms {
  auto fields() { return std::tie(epoch, table, claims); }

  std::uint64_t epoch = 0;  ///< The home's.
  SlotTable table;
  std::vector<GroupClaim> claims;
};

struct SlotReport {
  auto fields() { return std::tie(holder, takes_calls, is_leaving, busy, granted, clock); }

  SlotHolder holder;
  bool takes_calls = false;
  bool is_leaving = false;               ///< It takes no call again, whatever the terms say.
  std::vector<SlotIndex> busy{};         ///< In which it has requests or attempts.
  std::vector<std::uint64_t> granted{};  ///< The claims whose turn it is.
  Time clock{};                          ///< No call that it has accepted has a later place.
};

inline auto fields(GroupClaim& v) { return std::tie(v.number, v.lock, v.slot, v.rank); }

}  // namespace sakia::impl
