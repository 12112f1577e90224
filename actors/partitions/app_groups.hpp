#pragma once

#include "actors/partitions/held_slots.hpp"
#include "actors/partitions/slot_ledger.hpp"

#include <memory>
#include <optional>

namespace sakia::impl {

/// What one shard keeps of the groups of an app that has had a `serial` function.
struct AppGroups {
  const std::shared_ptr<SlotUsage> usage = std::make_shared<SlotUsage>();

  // At its home.
  std::optional<SlotLedger> ledger;
  SlotSet told_away;  ///< As its scheduler has it.
  bool is_exchange_due = false;

  // At a follower.
  std::optional<HeldSlots> held;
};

}  // namespace sakia::impl
