// Runs a simulation for many seeds.
#pragma once

#include "core/log.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <string>

namespace sakia::impl::sim {

struct Result {
  std::string broken;
  std::uint64_t digest = 0;
  std::map<std::string, std::uint64_t> seen;
};

class Simulation : public testing::Test, LogTaker {
 protected:
  Simulation() { divert_log(this); }
  ~Simulation() override { divert_log(nullptr); }

  static std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
    const char* text = std::getenv(variable);
    return text == nullptr ? otherwise : std::stoull(text);
  }

  /// Runs `usual` seeds, or those that the environment asks for, and adds up what they have seen.
  /// That is empty if one breaks a rule, or if they are too few to have seen everything.
  static std::map<std::string, std::uint64_t> run_seeds(
      std::uint64_t usual, const std::function<Result(std::uint64_t)>& simulate) {
    constexpr std::uint64_t slowdown = 33;
    const std::uint64_t first = number_in("SAKIA_SEED", 1);
    const std::uint64_t last =
        number_in("SAKIA_SEED", number_in("SAKIA_SEEDS", is_slow ? usual / slowdown : usual));
    std::map<std::string, std::uint64_t> seen;
    for (std::uint64_t seed = first; seed <= last; ++seed) {
      const Result result = simulate(seed);
      EXPECT_EQ(result.broken, "") << "seed " << seed << " breaks a rule";
      if (HasFailure()) return {};
      for (const auto& [what, count] : result.seen) seen[what] += count;
    }
    for (const auto& [what, count] : seen) fmt::print("{:>10} {}\n", count, what);
    if (last - first + 1 < usual) return {};
    EXPECT_FALSE(seen.empty());
    return seen;
  }

#ifdef __SANITIZE_ADDRESS__
  static constexpr bool is_slow = true;
#else
  static constexpr bool is_slow = false;
#endif

 private:
  void take(LogLevel /*level*/, std::string_view /*text*/, const LogContext& /*about*/) override {}
};

}  // namespace sakia::impl::sim
