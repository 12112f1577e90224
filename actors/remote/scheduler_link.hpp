#pragma once

#include "actors/cluster_scheduling.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The router's view of one version's scheduler on this node: its last report, and the commands
/// that it has not seen yet. `RouterLink` is the other end.
class SchedulerLink {
 public:
  void hear(SchedulerStatus status) {
    status_ = std::move(status);
    ++report_count_;
  }
  /// Returns the command's number, for `has_seen`.
  std::uint64_t send(RouterCommand::Body body) {
    if (const auto* order = std::get_if<Order>(&body)) {
      if (std::holds_alternative<order::Run>(*order)) ++load_ordered_;
      if (std::holds_alternative<order::Cancel>(*order)) --load_ordered_;
    }
    unsent_.push_back({std::move(body), report_count_});
    return ++command_count_;
  }
  void set_policy(const to_scheduler::Policy& policy) {
    if (policy != policy_) send(policy_ = policy);
  }
  /// Has the scheduler look at its queue again.
  void wake() { send(policy_); }
  std::vector<RouterCommand> take_commands() { return std::exchange(unsent_, {}); }

  [[nodiscard]] bool has_commands() const { return !unsent_.empty(); }
  [[nodiscard]] const SchedulerStatus& status() const { return status_; }
  [[nodiscard]] const to_scheduler::Policy& policy() const { return policy_; }
  [[nodiscard]] bool has_seen(std::uint64_t command) const {
    return status_.commands_seen >= command;
  }
  /// Its invocations that run or wait, once it has seen all commands.
  [[nodiscard]] std::size_t load() const {
    const std::int64_t unseen = load_ordered_ - status_.load_ordered;
    return std::max<std::int64_t>(0, static_cast<std::int64_t>(status_.load) + unseen);
  }
  /// The same, without those that wait for something else, such as the end of a pause.
  [[nodiscard]] std::size_t runnable() const {
    const std::size_t idle =
        status_.load - std::min(status_.load, status_.running + status_.queued);
    return load() - std::min(load(), idle);
  }

 private:
  SchedulerStatus status_;
  to_scheduler::Policy policy_;
  std::vector<RouterCommand> unsent_;
  std::uint64_t report_count_ = 0;
  std::uint64_t command_count_ = 0;
  std::int64_t load_ordered_ = 0;
};

}  // namespace sakia::impl
