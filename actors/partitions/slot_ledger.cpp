#include "actors/partitions/slot_ledger.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// For rendezvous hashing, so that a follower's coming or going moves only its own share.
std::uint64_t weight_of(const SlotHolder& holder, std::size_t slot) {
  std::uint64_t x =
      static_cast<std::uint64_t>(holder.partition) + holder.shard + (slot + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30U) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27U) * 0x94d049bb133111eb;
  return x ^ x >> 31U;
}

}  // namespace

SlotLedger::SlotLedger(std::set<PartitionId> unheard, Time not_before)
    : unheard_{std::move(unheard)} {
  for (Slot& slot : slots_) slot.rests_until = not_before;
}

SlotTerms SlotLedger::next_terms(std::uint64_t exchange, const SlotUsage& usage, bool may_lend,
                                 Time now) {
  if (first_exchange_ == 0) first_exchange_ = exchange;
  for (std::size_t i = 0; i < group_slots; ++i) {
    move(slots_[i], exchange, usage.is_used(i, now), may_lend && unheard_.empty(), now);
  }
  make_table();
  SlotTerms terms{.table = table_};
  // The oldest, so that one which has its turn stays among them.
  std::size_t bytes = 0;
  for (const auto& [number, claim] : claims_) {
    if (terms.claims.size() == most_claims || bytes >= most_claim_bytes) break;
    bytes += terms.claims.emplace_back(claim).lock.size();
  }
  return terms;
}

void SlotLedger::move(Slot& slot, std::uint64_t exchange, bool is_used, bool may_lend,
                      Time now) const {
  const bool may_be_open = may_lend && !is_used && now >= slot.rests_until;
  if (slot.is_home()) {
    if (!may_be_open || slot.target == SlotHolder{}) return;
    slot = {.holder = slot.target, .target = slot.target, .is_open = true};
    return;
  }
  const bool should_be_open =
      may_be_open && takes_calls(slot.holder) && (slot.is_busy || slot.holder == slot.target);
  if (std::exchange(slot.is_open, should_be_open) && !should_be_open) slot.closed_in = exchange;
  if (is_used) slot.rests_until = now + rest;
}

void SlotLedger::make_table() {
  table_ = {};
  if (std::ranges::none_of(slots_, &Slot::is_open)) return;
  std::vector<SlotHolder>& holders = table_.holders;
  for (const Slot& slot : slots_) {
    const SlotHolder holder = slot.is_open ? slot.holder : SlotHolder{};
    const auto known = std::ranges::find(holders, holder);
    table_.places.push_back(static_cast<SlotIndex>(known - holders.begin()));
    if (known == holders.end()) holders.push_back(holder);
  }
}

SlotLedger::Heard SlotLedger::on_report(std::uint64_t exchange, const SlotReport& report) {
  Heard heard;
  const SlotHolder& holder = report.holder;
  if (lost_.contains(holder.partition)) return heard;
  const bool is_first = unheard_.erase(holder.partition) > 0;
  heard.allows_moves = note_taker(holder, report.takes_calls && !report.is_leaving) || is_first;
  SlotSet busy;
  for (const SlotIndex slot : report.busy) busy[slot % group_slots] = true;
  for (std::size_t i = 0; i < group_slots; ++i) {
    Slot& slot = slots_[i];
    if (is_first && busy[i]) {
      slot.holder = holder;
      slot.closed_in = first_exchange_;
    }
    if (slot.holder != holder) continue;
    slot.is_busy = busy[i];
    if (busy[i]) continue;
    heard.allows_moves = heard.allows_moves || slot.target != holder || !slot.is_open;
    if (report.is_leaving || (!slot.is_open && exchange >= slot.closed_in)) {
      slot = {.target = slot.target, .rests_until = slot.rests_until};
    }
  }
  for (const std::uint64_t number : report.granted) {
    const auto claim = claims_.find(number);
    if (claim != claims_.end() && slots_[claim->second.slot].holder == holder) {
      heard.granted.push_back(number);
    }
  }
  if (report.is_leaving) make_table();
  return heard;
}

bool SlotLedger::takes_calls(const SlotHolder& holder) const {
  return std::ranges::find(takers_, holder) != takers_.end();
}

bool SlotLedger::note_taker(const SlotHolder& holder, bool takes) {
  if (takes_calls(holder) == takes) return false;
  takes ? takers_.push_back(holder) : void(std::erase(takers_, holder));
  choose_targets();
  return true;
}

void SlotLedger::choose_targets() {
  for (std::size_t i = 0; i < group_slots; ++i) {
    SlotHolder& target = slots_[i].target = {};
    for (const SlotHolder& taker : takers_) {
      if (weight_of(taker, i) > weight_of(target, i)) target = taker;
    }
  }
}

void SlotLedger::on_lost(PartitionId partition, Time back_at) {
  lost_[partition] = back_at;
  std::erase_if(takers_, [&](const SlotHolder& taker) { return taker.partition == partition; });
  choose_targets();
  if (back_at == never) return;
  // Its writer is fenced, so it accepts nothing.
  for (Slot& slot : slots_) {
    if (slot.holder.partition != partition) continue;
    slot.is_open = false;
    slot.closed_in = 0;
  }
  make_table();
}

void SlotLedger::advance(Time now) {
  std::erase_if(lost_, [&](const auto& lost) {
    if (lost.second > now) return false;
    unheard_.erase(lost.first);
    for (Slot& slot : slots_) {
      if (slot.holder.partition == lost.first) slot = {.target = slot.target};
    }
    return true;
  });
}

SlotSet SlotLedger::away() const {
  SlotSet away;
  for (std::size_t i = 0; i < group_slots; ++i) away[i] = !slots_[i].is_home();
  return unheard_.empty() ? away : away.set();
}

bool SlotLedger::are_closed(const SlotSet& slots) const {
  const auto is_fenced = [this](PartitionId partition) {
    const auto lost = lost_.find(partition);
    return lost != lost_.end() && lost->second != never;
  };
  if (confirmed_ == 0 && !std::ranges::all_of(unheard_, is_fenced)) return false;
  for (std::size_t i = 0; i < group_slots; ++i) {
    if (slots[i] && (slots_[i].is_open || slots_[i].closed_in > confirmed_)) return false;
  }
  return true;
}

bool SlotLedger::would_lend(const SlotSet& slots) const {
  if (takers_.empty()) return false;
  for (std::size_t i = 0; i < group_slots; ++i) {
    if (slots[i] && !slots_[i].is_open && slots_[i].target != SlotHolder{}) return true;
  }
  return false;
}

bool SlotLedger::has_lost_slots() const {
  return std::ranges::any_of(lost_, [this](const auto& lost) {
    return unheard_.contains(lost.first) || std::ranges::any_of(slots_, [&](const Slot& slot) {
             return slot.holder.partition == lost.first;
           });
  });
}

bool SlotLedger::awaits_adoption() const {
  return std::ranges::any_of(lost_, [](const auto& lost) { return lost.second == never; });
}

}  // namespace sakia::impl
