#pragma once

#include "actors/partitions/slot_messages.hpp"
#include "actors/partitions/slot_usage.hpp"

#include <array>
#include <chrono>
#include <map>
#include <set>
#include <vector>

namespace sakia::impl {

/// The home's record of who has each of an app's slots. It has no clock, thread or I/O.
///
/// A slot is lent only while the home has nothing in it. It is then **open**: its holder takes its
/// calls. The home **closes** it to take a call itself, or to move it, and has it back once the
/// holder has nothing left in it.
class SlotLedger {
 public:
  /// A slot that the home has needed stays with it for so long.
  static constexpr Duration rest = std::chrono::seconds{1};
  /// Of the claims in one set of terms. Later ones wait for their place.
  static constexpr std::size_t most_claims = 1000;
  static constexpr std::size_t most_claim_bytes = 1U << 20U;

  /// A former home may have lent any slot to the `unheard`. Nothing is lent before `not_before`.
  SlotLedger(std::set<PartitionId> unheard, Time not_before);

  /// Moves the slots that should move, for the exchange with that number. The numbers rise.
  SlotTerms next_terms(std::uint64_t exchange, const SlotUsage& usage, bool may_lend, Time now);
  struct Heard {
    std::vector<std::uint64_t> granted;  ///< Claims.
    bool allows_moves = false;           ///< So another exchange should follow.
  };
  Heard on_report(std::uint64_t exchange, const SlotReport& report);
  /// No follower takes a call under earlier terms, and the home's clock has passed their calls.
  void confirm(std::uint64_t exchange) { confirmed_ = std::max(confirmed_, exchange); }
  /// The partition has gone, and its slots come back at that time. It is `never` until its requests
  /// have been resumed.
  void on_lost(PartitionId partition, Time back_at);
  void advance(Time now);

  void add_claim(GroupClaim claim) { claims_[claim.number] = std::move(claim); }
  void remove_claim(std::uint64_t number) { claims_.erase(number); }

  /// As of the last terms.
  [[nodiscard]] const SlotTable& table() const { return table_; }
  /// In which another shard may have a line.
  [[nodiscard]] SlotSet away() const;
  /// Whether no follower can accept another call in them, so that the home may.
  [[nodiscard]] bool are_closed(const SlotSet& slots) const;
  /// Whether one of them is at the home, and belongs elsewhere.
  [[nodiscard]] bool would_lend(const SlotSet& slots) const;
  [[nodiscard]] bool has_claims() const { return !claims_.empty(); }
  /// Whether a partition that has gone may still run attempts.
  [[nodiscard]] bool has_lost_slots() const;
  [[nodiscard]] bool awaits_adoption() const;

 private:
  struct Slot {
    [[nodiscard]] bool is_home() const { return holder == SlotHolder{}; }

    SlotHolder holder{};
    SlotHolder target{};  ///< Where it belongs.
    bool is_open = false;
    bool is_busy = false;         ///< By its holder's last report.
    std::uint64_t closed_in = 0;  ///< An exchange.
    Time rests_until{};
  };

  void move(Slot& slot, std::uint64_t exchange, bool is_used, bool may_lend, Time now) const;
  /// Returns whether that is news.
  bool note_taker(const SlotHolder& holder, bool takes);
  void choose_targets();
  [[nodiscard]] bool takes_calls(const SlotHolder& holder) const;
  void make_table();

  std::array<Slot, group_slots> slots_;
  SlotTable table_;
  std::vector<SlotHolder> takers_;  ///< The followers that take calls.
  std::set<PartitionId> unheard_;
  std::map<PartitionId, Time> lost_;
  std::uint64_t first_exchange_ = 0;
  std::uint64_t confirmed_ = 0;
  std::map<std::uint64_t, GroupClaim> claims_;
};

}  // namespace sakia::impl
