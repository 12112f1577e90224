#include "buckets/journal/timeline.hpp"

#include <algorithm>

namespace sakia::impl {

bool Timeline::add(AttemptRecord attempt) {
  constexpr std::size_t short_error = 200;
  if (attempt.error.size() > short_error && error_bytes() >= most_error_bytes) {
    attempt.error = attempt.error.substr(0, short_error) + "...";
  }
  if (attempts.size() < most_attempts) {
    attempts.push_back(std::move(attempt));
    return true;
  }
  ++omitted;
  if (attempt.error.empty()) return false;
  const auto returned = std::find_if(attempts.rbegin(), attempts.rend(),
                                     [](const AttemptRecord& kept) { return kept.error.empty(); });
  (returned == attempts.rend() ? attempts.back() : *returned) = std::move(attempt);
  return true;
}

void Timeline::add(ChildRecord child, std::uint64_t number) {
  child_count = std::max(child_count, number);
  if (number > most_children || std::ranges::count(children, child.id, &ChildRecord::id) > 0)
    return;
  children.push_back(std::move(child));
}

std::size_t Timeline::error_bytes() const {
  std::size_t size = 0;
  for (const AttemptRecord& attempt : attempts) size += attempt.error.size();
  return size;
}

}  // namespace sakia::impl
