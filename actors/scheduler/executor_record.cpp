#include "actors/scheduler/executor_record.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

void ExecutorRecord::suspend_running(FunctionIndex function, std::uint32_t limit) {
  AssignedAttempt attempt = take_running();
  occupancy_.add(function, limit);
  if (attempt.task != nullptr) ++live_suspended_;
  const Ticket ticket = attempt.ticket;
  suspended_[ticket] = {std::move(attempt), function, limit, running_since};
}

void ExecutorRecord::cancel(Ticket ticket) {
  const auto found = suspended_.find(ticket);
  if (found == suspended_.end()) {
    std::ranges::find(attempts, ticket, &AssignedAttempt::ticket)->task = nullptr;
  } else if (std::exchange(found->second.task, nullptr) != nullptr) {
    --live_suspended_;
  }
}

AssignedAttempt ExecutorRecord::take_running() {
  AssignedAttempt attempt = std::move(attempts.front());
  attempts.pop_front();
  return attempt;
}

AssignedAttempt ExecutorRecord::take_suspended(Ticket ticket) {
  const auto taken = suspended_.extract(ticket);
  SuspendedAttempt& attempt = taken.mapped();
  occupancy_.remove(attempt.function, attempt.limit);
  if (attempt.task != nullptr) --live_suspended_;
  return std::move(attempt);
}

AssignedAttempt ExecutorRecord::take_newest() {
  if (attempts.empty()) return take_suspended(suspended_.rbegin()->first);
  AssignedAttempt attempt = std::move(attempts.back());
  attempts.pop_back();
  return attempt;
}

}  // namespace sakia::impl
