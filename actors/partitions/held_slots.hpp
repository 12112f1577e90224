#pragma once

#include "actors/partitions/slot_messages.hpp"
#include "actors/partitions/slot_usage.hpp"

#include <array>
#include <memory>
#include <set>
#include <vector>

namespace sakia::impl {

/// A follower's side of a `SlotLedger`. It has no clock, thread or I/O.
///
/// A guest must not pass a call that the follower has accepted. So a slot takes guests only once it
/// is **settled**: it is closed, and all its requests have joined their lines.
class HeldSlots {
 public:
  explicit HeldSlots(SlotHolder self) : self_{self} {}

  void on_terms(std::shared_ptr<const SlotTerms> terms);
  /// Slots that are settled once the scheduler has heard of all that the node has been given.
  struct Settling {
    SlotSet slots;
    std::uint64_t terms = 0;
  };
  [[nodiscard]] Settling unsettled(const SlotUsage& usage) const;
  void settle(const Settling& settling);
  /// Those that its scheduler is to have from now on.
  std::vector<GroupClaim> choose_guests(const SlotUsage& usage, Time now);
  void on_guest_turn(std::uint64_t number);
  /// Of all but whether it takes calls.
  SlotReport report(const SlotUsage& usage, bool is_leaving, Time now);

  [[nodiscard]] const SlotHolder& self() const { return self_; }
  [[nodiscard]] const SlotTerms& terms() const { return *terms_; }
  [[nodiscard]] bool has_guests() const { return !guests_.empty(); }
  /// Whether the home may believe that it has a slot.
  [[nodiscard]] bool owes_slots() const { return owes_slots_; }

 private:
  const SlotHolder self_;
  std::shared_ptr<const SlotTerms> terms_ = std::make_shared<SlotTerms>();
  std::uint64_t terms_count_ = 0;
  std::array<std::uint64_t, group_slots> last_open_{};  ///< By `terms_count_`.
  SlotSet open_;
  SlotSet settled_;
  std::set<std::uint64_t> guests_;
  std::set<std::uint64_t> granted_;
  bool owes_slots_ = false;
};

}  // namespace sakia::impl
