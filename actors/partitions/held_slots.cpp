#include "actors/partitions/held_slots.hpp"

#include <utility>

namespace sakia::impl {

void HeldSlots::on_terms(std::shared_ptr<const SlotTerms> terms) {
  terms_ = std::move(terms);
  ++terms_count_;
  for (std::size_t slot = 0; slot < group_slots; ++slot) {
    open_[slot] = terms_->table.holder_of(slot) == self_;
    if (open_[slot]) last_open_[slot] = terms_count_;
  }
  settled_ &= ~open_;
}

HeldSlots::Settling HeldSlots::unsettled(const SlotUsage& usage) const {
  Settling settling{.terms = terms_count_};
  for (const GroupClaim& claim : terms_->claims) {
    if (!open_.test(claim.slot) && !usage.has_starting(claim.slot)) settling.slots.set(claim.slot);
  }
  settling.slots &= ~settled_;
  return settling;
}

void HeldSlots::settle(const Settling& settling) {
  for (std::size_t slot = 0; slot < group_slots; ++slot) {
    if (settling.slots[slot] && last_open_[slot] < settling.terms) settled_.set(slot);
  }
}

std::vector<GroupClaim> HeldSlots::choose_guests(const SlotUsage& usage, Time now) {
  std::vector<GroupClaim> guests;
  guests_.clear();
  for (const GroupClaim& claim : terms_->claims) {
    // A slot that it does not use goes back to the home, or is another's.
    if (!settled_.test(claim.slot) || !usage.is_used(claim.slot, now)) continue;
    guests_.insert(guests.emplace_back(claim).number);
  }
  std::erase_if(granted_, [this](std::uint64_t number) { return !guests_.contains(number); });
  return guests;
}

void HeldSlots::on_guest_turn(std::uint64_t number) {
  if (guests_.contains(number)) granted_.insert(number);
}

SlotReport HeldSlots::report(const SlotUsage& usage, bool is_leaving, Time now) {
  SlotReport report{.holder = self_, .is_leaving = is_leaving, .clock = now};
  for (std::size_t slot = 0; slot < group_slots; ++slot) {
    if (usage.is_used(slot, now)) report.busy.push_back(static_cast<SlotIndex>(slot));
  }
  report.granted.assign(granted_.begin(), granted_.end());
  owes_slots_ = !report.busy.empty() || (open_.any() && !is_leaving);
  return report;
}

}  // namespace sakia::impl
