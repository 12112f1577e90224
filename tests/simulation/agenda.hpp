#pragma once

#include "core/clock.hpp"

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace sakia::impl::sim {

using namespace std::chrono_literals;

/// The simulation's clock and dice, and what has gone wrong.
class Agenda {
 public:
  explicit Agenda(std::uint64_t seed) : dice_{seed} {}

  /// Jobs of one time run in the order given.
  void at(Time time, std::function<void()> job) {
    jobs_.emplace(std::max(time, now), std::move(job));
  }
  void after(Duration delay, std::function<void()> job) { at(now + delay, std::move(job)); }
  /// It stops at the first broken rule.
  void run_for(Duration duration) {
    const Time end = now + duration;
    while (broken.empty() && !jobs_.empty() && jobs_.begin()->first <= end) {
      const auto next = jobs_.extract(jobs_.begin());
      now = next.key();
      try {
        next.mapped()();
      } catch (const std::exception& error) {
        broken = std::string{"something threw: "} + error.what();
      }
    }
    now = end;
  }
  void clear() { jobs_.clear(); }

  std::uint64_t draw() { return dice_(); }
  std::size_t below(std::size_t limit) { return dice_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  Duration up_to(Duration most) { return Duration{below(most.count() + 1)}; }

  void check(bool holds, const std::string& rule) {
    if (!holds && broken.empty()) broken = rule;
  }
  /// Adds to `digest`, which two runs of one seed must share.
  void note(std::string_view bytes) {
    constexpr std::uint64_t prime = 0x100000001b3;
    digest =
        (digest ^ std::hash<std::string_view>{}(bytes)) * prime + now.time_since_epoch().count();
  }

  Time now{1000h};
  std::string broken;  ///< The first rule that was.
  std::uint64_t digest = 0;
  std::map<std::string, std::uint64_t> seen;  ///< How often each fault or feature has occurred.

 private:
  std::mt19937_64 dice_;
  std::multimap<Time, std::function<void()>> jobs_;
};

}  // namespace sakia::impl::sim
