// Finds the apps that a cluster's node spreads over its shards. No clock, thread or I/O.
#pragma once

#include <sakia/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace sakia::impl {

/// Only a node's first shard can pass work on to other nodes. So the others take an app's calls
/// only while those are **short**: coordinating them is then what limits the app, and not its
/// executors.
///
/// Each request earns one unit of credit, and its attempts spend one for each `short_call`.
class CallLengths {
 public:
  void add(std::uint64_t ended_requests, Duration attempt_time) {
    ended_ += ended_requests;
    time_ += attempt_time;
  }

  /// Takes in what has been added. Returns whether `are_short` has changed.
  bool judge(Duration short_call) {
    if (short_call <= Duration{}) return false;
    const double spent = std::chrono::duration<double>{std::exchange(time_, {})} / short_call;
    const double earned = static_cast<double>(std::exchange(ended_, 0));
    credit_ = std::clamp(credit_ + earned - spent, -most_debt, most_credit);
    const bool needs_proof = !are_short_ && short_call < std::chrono::seconds{1};
    const bool verdict = credit_ >= (needs_proof ? proof : 0);
    return std::exchange(are_short_, verdict) != verdict;
  }

  [[nodiscard]] bool are_short() const { return are_short_; }

 private:
  static constexpr double proof = 50;
  static constexpr double most_credit = 500;
  static constexpr double most_debt = 5000;

  std::uint64_t ended_ = 0;
  Duration time_{};
  double credit_ = 0;
  bool are_short_ = false;
};

}  // namespace sakia::impl
