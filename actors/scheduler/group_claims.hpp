// What a scheduler and its shard's service tell each other about groups that another shard has.
#pragma once

#include "core/clock.hpp"

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sakia::impl {

/// An app's groups are divided into so many **slots**. Nothing that is stored depends on it.
inline constexpr std::size_t group_slots = 256;
using SlotIndex = std::uint16_t;
using SlotSet = std::bitset<group_slots>;

/// FNV-1a, so that all nodes agree.
constexpr SlotIndex slot_of(std::string_view group) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : group) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return static_cast<SlotIndex>((hash ^ hash >> 32U) % group_slots);
}

/// An invocation at the home is first in its line there, and asks for a turn in the line of its
/// slot's holder. It stands there as a **guest**.
struct GroupClaim {
  std::uint64_t number = 0;
  std::string lock;
  SlotIndex slot = 0;
  Time rank{};
};

namespace group_command {

/// At the home: the slots in which another shard may have a line.
struct SetAway {
  std::string app;
  SlotSet slots;
};
/// At the home: the holder has given the claim its turn.
struct Grant {
  std::uint64_t number = 0;
};
/// At a follower: all the app's guests. The locks of those that go are free from that time.
struct SetGuests {
  std::string app;
  std::vector<GroupClaim> guests{};
  Time free_from{};
};

}  // namespace group_command

using GroupCommand =
    std::variant<group_command::SetAway, group_command::Grant, group_command::SetGuests>;
using GroupCommander = std::function<void(GroupCommand)>;

struct GroupNews {
  enum class Kind {
    claimed,
    withdrawn,   ///< The claim is not needed, or its invocation's end is stored.
    guest_turn,  ///< The guest holds its lock.
    lingers,     ///< An attempt in `claim.slot` may run until `claim.rank`, with no request.
  };

  Kind kind = Kind::claimed;
  std::string app;
  GroupClaim claim;
};

}  // namespace sakia::impl
