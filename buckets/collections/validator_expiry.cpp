// The part of the `TransactionValidator` that erases expired rows.
#include "buckets/collections/transaction_validator.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Of one collection, in one batch.
constexpr std::size_t most_swept = 20'000;
/// Nobody waits for an eventual collection's sweep, so it gathers rows for so long.
constexpr Duration eventual_sweep_delay = std::chrono::seconds{1};

}  // namespace

Time TransactionValidator::expiry_of_put(CollectionIndex index, std::optional<Duration> ttl) const {
  return expiry_after(now_, ttl ? ttl : plan_.spec.collections[index].ttl);
}

void TransactionValidator::note_tombstones(Lane& lane) const {
  const bool has_some = lane.replica && lane.replica->upkeep.has_tombstones;
  lane.tombstones_due =
      has_some ? std::min(lane.tombstones_due, now_ + eventual_sweep_delay) : never;
}

Time TransactionValidator::sweep_time(CollectionIndex index, const Lane& lane) const {
  Time due = never;
  if (const auto& lead = lane.lead) {
    const bool is_leaving = lead->is_recalled && lead->has_begun && lane.running == 0;
    if (!lane.runs_one_alone && !lead->awaits_stored && !is_leaving)
      due = lead->draft.first_expiry();
  } else if (!lane.replica || !lane.replica->is_primary) {
    return never;
  } else if (!plan_.spec.collections[index].is_strong) {
    due = std::min(later(lane.replica->stable.first_expiry(), eventual_sweep_delay),
                   lane.tombstones_due);
  } else if (lane.replica->upkeep.lacks_leader && !lane.has_claimed) {
    due = lane.replica->stable.first_expiry();
  }
  return std::max(due, rest_until_);
}

bool TransactionValidator::sweep_draft(CollectionIndex index, Lane& lane, Time until) {
  const RowTable& draft = lane.lead->draft;
  if (draft.first_expiry() > until) return true;
  for (Row& row : draft.expired(until, most_swept - std::min(most_swept, lane.unsaved.size()))) {
    write(index, std::move(row), {});
    has_swept_ = true;
  }
  return draft.first_expiry() > until;
}

void TransactionValidator::sweep_eventual(Lane& lane) {
  // Each tombstone has its row's stamp, so it erases no later write that is still on its way.
  for (const Row& row : lane.replica->stable.expired(now_, most_swept))
    lane.unsaved.try_emplace(row.key, row);
  // Even edits with no rows take old tombstones out of the store.
  lane.is_touched = has_swept_ = true;
  lane.tombstones_due = never;
  note_tombstones(lane);
}

}  // namespace sakia::impl
