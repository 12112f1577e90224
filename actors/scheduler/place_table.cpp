#include "actors/scheduler/place_table.hpp"

#include <algorithm>
#include <tuple>

namespace sakia::impl {

PlaceTable::PlaceTable(AppId loader, std::size_t places) {
  shards_[loader] = {.held = places, .wanted = places, .told = {.kept = places}};
}

void PlaceTable::apply(AppId shard, const PlaceClaim& claim, Time now) {
  Shard& own = shards_[shard];
  const bool was_starved = own.is_starved();
  own.held -= claim.released;
  own.wanted = claim.wanted;
  free_ += claim.released;
  if (own.is_starved() && !was_starved) own.since = now;
}

void PlaceTable::remove(AppId shard) {
  if (const auto gone = shards_.extract(shard)) free_ += gone.mapped().held;
}

PlaceTable::Shard* PlaceTable::neediest() {
  Shard* found = nullptr;
  for (auto& [id, shard] : shards_) {
    if (shard.wanted <= shard.next.kept) continue;
    if (found == nullptr ||
        std::tie(shard.next.kept, shard.since) < std::tie(found->next.kept, found->since)) {
      found = &shard;
    }
  }
  return found;
}

PlaceTable::Shard* PlaceTable::donor_for(const Shard& needy) {
  const auto rank = [](const Shard& shard) {
    return std::pair{shard.next.kept > shard.wanted, shard.next.kept};
  };
  Shard& best = std::ranges::max_element(shards_, {}, [&](const auto& entry) {
                  return rank(entry.second);
                })->second;
  const auto [has_spare, kept] = rank(best);
  return has_spare || kept > needy.next.kept + 1 ? &best : nullptr;
}

void PlaceTable::take_turns(Time now) {
  next_turn_ = never;
  Time first_wait = never;
  for (const auto& [id, shard] : shards_) {
    if (shard.is_starved()) first_wait = std::min(first_wait, shard.since);
  }
  if (first_wait == never) return;
  for (auto& [id, shard] : shards_) {
    if (shard.held == 0) continue;
    const Time turn_end = std::max(first_wait, shard.since) + turn_time;
    if (turn_end > now) {
      next_turn_ = std::min(next_turn_, turn_end);
    } else {
      shard.next.kept = std::min(shard.next.kept, shard.held - 1);
    }
  }
}

std::vector<std::pair<AppId, PlaceGrant>> PlaceTable::settle(Time now) {
  for (auto& [id, shard] : shards_) shard.next = {.kept = shard.held};
  for (Shard* needy = neediest(); needy != nullptr; needy = neediest()) {
    if (free_ > 0) {
      --free_;
      ++needy->next.gained;
      if (needy->held++ == 0) needy->since = now;
    } else if (Shard* donor = donor_for(*needy)) {
      --donor->next.kept;
    } else {
      break;
    }
    ++needy->next.kept;
  }
  take_turns(now);

  const bool is_short = std::ranges::any_of(
      shards_, [](const auto& entry) { return entry.second.wanted > entry.second.held; });
  std::vector<std::pair<AppId, PlaceGrant>> grants;
  for (auto& [id, shard] : shards_) {
    PlaceGrant& next = shard.next;
    next.kept = std::min(next.kept, shard.held);
    next.is_short = is_short;
    if (next.gained == 0 && next.kept == shard.told.kept && is_short == shard.told.is_short) {
      continue;
    }
    grants.emplace_back(id, shard.told = next);
  }
  return grants;
}

}  // namespace sakia::impl
