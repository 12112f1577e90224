#include "buckets/journal/timeline.hpp"

#include <algorithm>
#include <iterator>

namespace sakia::impl {

bool Timeline::add(AttemptRecord attempt) {
  constexpr std::size_t short_error = 200;
  if (attempt.error.size() > short_error && error_bytes() >= most_error_bytes) {
    attempt.error = attempt.error.substr(0, short_error) + "...";
  }
  if (attempts.size() < most_attempts) {
    unsaved_attempts.set(attempts.size());
    attempts.push_back(std::move(attempt));
    return true;
  }
  ++omitted;
  if (attempt.error.empty()) return false;
  const auto returned = std::find_if(attempts.rbegin(), attempts.rend(),
                                     [](const AttemptRecord& kept) { return kept.error.empty(); });
  const auto replaced = returned == attempts.rend() ? attempts.rbegin() : returned;
  *replaced = std::move(attempt);
  unsaved_attempts.set(static_cast<std::size_t>(attempts.rend() - replaced - 1));
  return true;
}

void Timeline::add(ChildRecord child, std::uint64_t number) {
  child_count = std::max(child_count, number);
  if (number > most_children || std::ranges::count(children, child.id, &ChildRecord::id) > 0)
    return;
  children.push_back(std::move(child));
}

void Timeline::forget_changes() {
  unsaved_attempts.reset();
  saved_children = children.size();
}

TimelineChanges Timeline::take_changes() {
  const auto new_children = children.begin() + static_cast<std::ptrdiff_t>(saved_children);
  TimelineChanges changes{{}, omitted, {new_children, children.end()}, child_count};
  for (std::size_t place = 0; unsaved_attempts.any(); ++place) {
    if (unsaved_attempts[place]) changes.attempts.emplace_back(place, attempts[place]);
    unsaved_attempts.reset(place);
  }
  forget_changes();
  return changes;
}

void Timeline::apply(TimelineChanges changes) {
  for (auto& [place, attempt] : changes.attempts) {
    if (place >= most_attempts) continue;
    (place < attempts.size() ? attempts[place] : attempts.emplace_back()) = std::move(attempt);
  }
  omitted = changes.omitted;
  std::ranges::move(changes.children, std::back_inserter(children));
  child_count = changes.child_count;
}

std::size_t Timeline::error_bytes() const {
  std::size_t size = 0;
  for (const AttemptRecord& attempt : attempts) size += attempt.error.size();
  return size;
}

}  // namespace sakia::impl
