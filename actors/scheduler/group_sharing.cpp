#include "actors/scheduler/group_sharing.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

// Two kinds of entry in a line are no invocations. Each goes by its claim's number.
constexpr Incarnation guest_version{~std::uint64_t{0}};
/// It is first in line behind a claim's invocation. So it gets the lock when that one's end is
/// stored and its attempt has stopped.
constexpr Incarnation claim_end_version{~std::uint64_t{1}};

NodeInvocation entry_for(Incarnation kind, std::uint64_t claim) { return {kind, {{}, claim}}; }

std::string_view app_of_lock(std::string_view lock) { return lock.substr(0, lock.find('\0')); }

SlotIndex slot_of_lock(std::string_view lock) {
  return slot_of(lock.substr(lock.find('\0', lock.find('\0') + 1) + 1));
}

}  // namespace

std::string group_lock(std::string_view app, std::string_view function, std::string_view group) {
  // Names hold no NUL.
  return std::string{app}.append(1, '\0').append(function).append(1, '\0').append(group);
}

void GroupSharing::apply(GroupCommand command, Time now) {
  std::visit([this, now](auto& which) { this->on(which, now); }, command);
}

void GroupSharing::on(const group_command::SetAway& away, Time /*now*/) {
  away_.erase(away.app);
  if (away.slots.any()) away_[away.app] = away.slots;
  for (auto claim = claims_.lower_bound(away.app + '\0');
       claim != claims_.end() && app_of_lock(claim->first) == away.app;) {
    if (away.slots[slot_of_lock(claim->first)]) {
      ++claim;
      continue;
    }
    let_start(claim->second);
    claim = withdraw(claim);
  }
}

void GroupSharing::on(const group_command::Grant& grant, Time /*now*/) {
  const auto found = claims_by_number_.find(grant.number);
  if (found != claims_by_number_.end()) let_start(found->second->second);
}

void GroupSharing::on(group_command::SetGuests& guests, Time now) {
  std::set<std::uint64_t> gone = std::exchange(guests_[guests.app], {});
  for (GroupClaim& guest : guests.guests) {
    guests_[guests.app].insert(guest.number);
    if (gone.erase(guest.number) > 0) continue;
    locks_.ask(entry_for(guest_version, guest.number), std::move(guest.lock), {.rank = guest.rank});
  }
  for (const std::uint64_t number : gone) {
    locks_.leave(entry_for(guest_version, number), std::max(now, guests.free_from));
  }
  if (guests.guests.empty()) guests_.erase(guests.app);
}

void GroupSharing::on_joining(const NodeInvocation& who, const std::string& lock, Time rank) {
  if (away_.empty() || !is_away(lock)) return;
  if (const auto claim = claims_.find(lock); claim != claims_.end()) {
    if (claim->second.has_started() || claim->second.rank <= rank) return;
    if (claim->second.has_lock) locks_.put_back(claim->second.who);
    withdraw(claim);
  }
  make_claim(who, lock, rank);
}

void GroupSharing::on_leaving(const NodeInvocation& who, const std::string& lock,
                              Time lingers_until) {
  if (lingers_until != Time{}) {
    news.push_back({GroupNews::Kind::lingers,
                    std::string{app_of_lock(lock)},
                    {.slot = slot_of_lock(lock), .rank = lingers_until}});
  }
  std::erase(granted_, who);
  const auto claim = claims_.find(lock);
  if (claim == claims_.end() || claim->second.who != who) return;
  if (!claim->second.has_started()) return void(withdraw(claim));
  locks_.ask(entry_for(claim_end_version, claim->second.number), lock, {.rank = Time::min()});
}

std::vector<NodeInvocation> GroupSharing::grant(Time now) {
  std::vector<NodeInvocation> turns = std::exchange(granted_, {});
  while (locks_.next_timer() <= now) {
    for (const NodeInvocation& who : locks_.grant(now)) {
      if (take_lock(who, now)) turns.push_back(who);
    }
  }
  return turns;
}

bool GroupSharing::take_lock(const NodeInvocation& who, Time now) {
  if (who.version == claim_end_version) {
    const auto found = claims_by_number_.find(who.key.serial);
    if (found != claims_by_number_.end()) withdraw(found->second);
    locks_.leave(who, now);
    return false;
  }
  if (who.version != guest_version && away_.empty()) return true;
  const std::string& lock = *locks_.lock_of(who);
  if (who.version == guest_version) {
    news.push_back({GroupNews::Kind::guest_turn, std::string{app_of_lock(lock)}, {who.key.serial}});
    return false;
  }
  if (!is_away(lock)) return true;
  auto claim = claims_.find(lock);
  if (claim == claims_.end() || claim->second.who != who) {
    if (claim != claims_.end()) withdraw(claim);
    claim = make_claim(who, lock, locks_.terms_of(who).rank);
  }
  claim->second.has_lock = true;
  return claim->second.is_granted;
}

GroupSharing::Claims::iterator GroupSharing::make_claim(const NodeInvocation& who,
                                                        const std::string& lock, Time rank) {
  const std::uint64_t number = ++last_number_;
  news.push_back({GroupNews::Kind::claimed,
                  std::string{app_of_lock(lock)},
                  {number, lock, slot_of_lock(lock), rank}});
  return claims_by_number_[number] = claims_.emplace(lock, Claim{number, who, rank}).first;
}

bool GroupSharing::is_away(std::string_view lock) const {
  const auto away = away_.find(app_of_lock(lock));
  return away != away_.end() && away->second[slot_of_lock(lock)];
}

void GroupSharing::let_start(Claim& claim) {
  if (!std::exchange(claim.is_granted, true) && claim.has_lock) granted_.push_back(claim.who);
}

GroupSharing::Claims::iterator GroupSharing::withdraw(Claims::iterator claim) {
  const std::uint64_t number = claim->second.number;
  news.push_back({GroupNews::Kind::withdrawn, std::string{app_of_lock(claim->first)}, {number}});
  claims_by_number_.erase(number);
  return claims_.erase(claim);
}

void GroupSharing::withdraw_all() {
  while (!claims_.empty()) withdraw(claims_.begin());
}

}  // namespace sakia::impl
