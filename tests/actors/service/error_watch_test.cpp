#include "actors/apps/error_watch.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

using Proof = FailureAttribution::Kind;

/// Sends visits that must not run twice, as the server would. Each fails in a version if its input
/// is bad, or with that version's own chance.
struct TrialBench {
  explicit TrialBench(unsigned seed) : random{seed} {}

  /// Returns whether that has rolled the new version back.
  bool visit(bool is_bad, double new_chance) {
    const bool is_drawn = watch.is_on_trial("f", false);
    const bool is_new = !is_drawn || random() % 2 == 0;
    served_by_old += is_new ? 0 : 1;
    const bool fails = is_bad || (is_new && std::bernoulli_distribution{new_chance}(random));
    return watch.count(is_new, "f", {is_drawn ? Proof::trial : Proof::suspicion, "f"}, fails)
        .has_value();
  }

  std::mt19937 random;
  ErrorWatch watch = ErrorWatch::after({{"f", {.calls = 500}}});
  int served_by_old = 0;
};

TEST(ErrorWatch, NoMixOfBadInputsRollsAHealthyVersionBack) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    TrialBench bench{seed};
    for (int burst = 0; burst < 40; ++burst) {
      const auto bad_percent = bench.random() % 3 * 50;
      for (auto left = bench.random() % 100; left > 0; --left) {
        ASSERT_FALSE(bench.visit(bench.random() % 100 < bad_percent, 0)) << seed;
      }
    }
    EXPECT_GT(bench.served_by_old, 0);
    for (int i = 0; i < 1000; ++i) ASSERT_FALSE(bench.visit(false, 0));
    EXPECT_FALSE(bench.watch.is_on_trial("f", false));
    EXPECT_FALSE(bench.watch.is_on_trial("f", true));
  }
}

TEST(ErrorWatch, ATrialRollsABrokenVersionBack) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    for (const auto& [chance, most_visits] : {std::pair{1.0, 100}, {0.3, 1000}}) {
      TrialBench bench{seed};
      int visits = 1;
      while (!bench.visit(false, chance)) ASSERT_LT(++visits, most_visits) << seed;
    }
  }
}

TEST(ErrorWatch, AFailureCountsOnlyOnceItsReplayHasSucceeded) {
  ErrorWatch watch = ErrorWatch::after({{"old name", {.calls = 500}}});
  for (int i = 0; i < 100; ++i) {
    ASSERT_FALSE(watch.count(true, "f", {Proof::replayable}, true));
    ASSERT_FALSE(watch.count(false, "old name", {Proof::replay, "f"}, true));
  }
  for (int i = 1; i <= 20; ++i) {
    EXPECT_EQ(watch.count(false, "old name", {Proof::replay, "f"}, false).has_value(), i == 20);
  }
}

TEST(ErrorWatch, ANewFunctionIsBrokenOnlyIfItHasNeverSucceeded) {
  ErrorWatch watch = ErrorWatch::after({{"f", {.calls = 500}}});
  watch.count(true, "works", {Proof::unmatched}, false);
  for (int i = 1; i <= 20; ++i) {
    EXPECT_FALSE(watch.count(true, "works", {Proof::unmatched}, true));
    EXPECT_EQ(watch.count(true, "broken", {Proof::unmatched}, true).has_value(), i == 20);
  }
}

}  // namespace
}  // namespace sakia::impl
