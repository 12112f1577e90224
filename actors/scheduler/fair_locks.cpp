#include "actors/scheduler/fair_locks.hpp"

#include <algorithm>

namespace sakia::impl {

void FairLocks::ask(const NodeInvocation& who, std::string lock, const Terms& terms) {
  if (const auto known = entries_.find(who); known != entries_.end()) {
    if (known->second.lock->second.holder == who) granted_again_.push_back(who);
    return;
  }
  const auto named = locks_.try_emplace(std::move(lock)).first;
  const Place place{terms.rank, ++count_};
  entries_.emplace(who, Entry{named, place, terms});
  named->second.waiting.emplace(place, who);
  named->second.not_before = std::max(named->second.not_before, terms.not_before);
  if (!named->second.holder) plan(named);
}

void FairLocks::assume_held(std::string lock, Time free_from, Duration spacing) {
  const auto named = locks_.try_emplace(std::move(lock)).first;
  Lock& held = named->second;
  if (held.holder) return;
  held.free_from = std::max(held.free_from, free_from);
  held.last_spacing = std::max(held.last_spacing, spacing);
  plan(named);
}

void FairLocks::reserve(const std::string& lock, Incarnation version) {
  const auto named = locks_.find(lock);
  ++named->second.reservations[version];
  if (!named->second.holder) plan(named);
}

void FairLocks::unreserve(const std::string& lock, Incarnation version) {
  const auto named = locks_.find(lock);
  auto& reservations = named->second.reservations;
  if (--reservations.at(version) == 0) reservations.erase(version);
  if (!named->second.holder) plan(named);
}

void FairLocks::delay(const std::string& lock, Time until) {
  const auto named = locks_.find(lock);
  named->second.not_before = std::max(named->second.not_before, until);
  if (!named->second.holder) plan(named);
}

const std::string* FairLocks::lock_of(const NodeInvocation& who) const {
  const auto found = entries_.find(who);
  return found == entries_.end() ? nullptr : &found->second.lock->first;
}

void FairLocks::leave(const NodeInvocation& who, Time free_from) {
  const auto gone = entries_.extract(who);
  if (!gone) return;
  const Entry& entry = gone.mapped();
  Lock& lock = entry.lock->second;
  lock.waiting.erase(entry.place);
  if (lock.holder == who) {
    lock.holder.reset();
    lock.free_from = free_from;
    lock.last_spacing = entry.terms.spacing;
    std::erase(granted_again_, who);
  }
  if (!lock.holder) plan(entry.lock);
}

void FairLocks::put_back(const NodeInvocation& who) {
  const Entry& entry = entries_.at(who);
  Lock& lock = entry.lock->second;
  lock.holder.reset();
  lock.waiting.emplace(entry.place, who);
  std::erase(granted_again_, who);
  plan(entry.lock);
}

void FairLocks::plan(Locks::iterator named) {
  auto& [name, lock] = *named;
  timers_.erase({lock.due, name});
  for (const auto& [version, count] : lock.reservations) {
    if (lock.waiting.empty() || lock.waiting.begin()->second.version != version) return;
  }
  const Duration spacing = lock.waiting.empty()
                               ? lock.last_spacing
                               : entries_.at(lock.waiting.begin()->second).terms.spacing;
  // A lock that nobody has held has been free for ever.
  lock.due =
      std::max(lock.free_from == Time{} ? Time{} : later(lock.free_from, spacing), lock.not_before);
  timers_.emplace(lock.due, name);
}

std::optional<Time> FairLocks::held_since(const NodeInvocation& who) const {
  const auto found = entries_.find(who);
  if (found == entries_.end()) return std::nullopt;
  const Lock& lock = found->second.lock->second;
  return lock.holder == who ? std::optional{lock.due} : std::nullopt;
}

std::vector<NodeInvocation> FairLocks::of(Incarnation version) const {
  std::vector<NodeInvocation> found;
  for (auto next = entries_.lower_bound({version});
       next != entries_.end() && next->first.version == version; ++next) {
    found.push_back(next->first);
  }
  return found;
}

std::vector<NodeInvocation> FairLocks::of(Incarnation version, const order::Cancel& cancel) const {
  std::vector<NodeInvocation> found;
  for (auto next = entries_.lower_bound({version, {cancel.request}});
       next != entries_.end() && next->first.version == version &&
       next->first.key.request == cancel.request;
       ++next) {
    const FunctionIndex function = next->second.terms.function;
    if (cancel.function.value_or(function) == function) found.push_back(next->first);
  }
  return found;
}

std::vector<NodeInvocation> FairLocks::grant(Time now) {
  std::vector<NodeInvocation> granted = std::exchange(granted_again_, {});
  while (!timers_.empty() && timers_.begin()->first <= now) {
    const auto named = locks_.find(timers_.begin()->second);
    timers_.erase(timers_.begin());
    Lock& lock = named->second;
    if (lock.waiting.empty()) {
      locks_.erase(named);
      continue;
    }
    lock.holder = granted.emplace_back(lock.waiting.begin()->second);
    lock.waiting.erase(lock.waiting.begin());
  }
  return granted;
}

Time FairLocks::next_timer() const {
  if (!granted_again_.empty()) return Time{};
  return timers_.empty() ? never : timers_.begin()->first;
}

}  // namespace sakia::impl
