#pragma once

#include "placement/instance.hpp"
#include "placement/random.hpp"

#include <queue>

namespace sakia::impl::placement {

struct Scenario {
  double duration_s = 240;
  std::uint64_t seed = 1;
  bool is_mobile = false;
  double window_s = 32;         ///< Also the epoch of `local`.
  bool charges_writes = false;  ///< See `WriteCharges`.
};

struct Arrival {
  double time_s;
  FunctionIndex function;
  NodeIndex node;
};

/// Each demand is a client that calls at random, at its rate. If mobile, it goes round 2 to 4
/// nodes of its tier. The calls depend on the scenario alone, so every policy gets the same.
class Clients {
 public:
  static constexpr double move_every_s = 30;

  /// Throws `UsageError` if they would make too many calls.
  Clients(const Instance& instance, const Scenario& scenario);

  /// `endless` after the last.
  [[nodiscard]] double next_s() const { return due_.empty() ? endless : due_.top().first; }
  Arrival take();

 private:
  void plan_next(std::size_t client, double now_s);

  const Instance& instance_;
  double duration_s_;
  Random random_;
  std::vector<std::vector<NodeIndex>> rounds_;
  using Due = std::pair<double, std::size_t>;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
};

}  // namespace sakia::impl::placement
