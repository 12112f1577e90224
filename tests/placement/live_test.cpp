#include "placement/feasibility.hpp"
#include "placement/live/planner.hpp"
#include "placement/replicas.hpp"
#include "tests/placement/oracle.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl::placement {
namespace {

constexpr std::array live_policies{Policy::local, Policy::greedy, Policy::cloud_data,
                                   Policy::cloud_only};

TEST(Live, DataFitsAndCallsRunWhereAllOfTheirsIs) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Instance instance = random_instance(seed, {8, 4, 4, 10});
    LivePlanner planner{live_policies.at(seed % live_policies.size()), 16, nullptr};
    for (int step = 0; step < 4; ++step) {
      const Arrangement made = planner.plan(instance);
      ASSERT_EQ(find_violation(instance, scheduled(instance, made)), std::nullopt) << seed;
      const Replicas replicas{instance, made};
      for (FunctionIndex index = 0; index < instance.functions.size(); ++index) {
        const Function& function = instance.functions[index];
        for (const NodeIndex site : made.sites[index]) {
          for (const CollectionIndex one : function.uses())
            ASSERT_TRUE(replicas.holds(one, site)) << seed;
          ASSERT_TRUE(!function.needs_leader() || made.leaders[function.strong.value_or(0)] == site)
              << seed;
        }
      }
      for (Collection& collection : instance.collections) collection.size_mb *= 1.5;
    }
  }
}

/// Two edges, each with room for one of two collections, which are equally in demand.
Instance hedges() {
  const Path link{20, 100};
  return {{{{"x", 1, true}, {"y", 1, false}}, {{"read x", 1, 0}, {"read y", 1, {}, {1}}}},
          Tree{{{"cloud"}, {"a", root, 1, 1.5, link}, {"b", root, 1, 1.5, link}}},
          {{0, 1, 50}, {1, 1, 50}}};
}

TEST(Live, NoiseMovesNothingAndClientsThatMoveAreFollowed) {
  for (const Policy policy : {Policy::local, Policy::greedy}) {
    Instance instance = hedges();
    std::mt19937 dice{instance.tree.size()};
    LivePlanner planner{policy, 16, nullptr};
    const auto first = planner.plan(instance).replicas;
    EXPECT_EQ(first[0].size() + first[1].size(), 3U);
    for (int step = 0; step < 50; ++step) {
      for (Demand& demand : instance.demand)
        demand.rate = std::uniform_real_distribution{49.0, 51.0}(dice);
      ASSERT_EQ(planner.plan(instance).replicas, first) << name_of(policy) << " at " << step;
    }
    instance.demand = {{0, 2, 50}};
    EXPECT_EQ(planner.plan(instance).sites[0][2], 2U) << name_of(policy);
    planner.plan(instance);
    const std::vector<std::vector<NodeIndex>> wanted{{root, 2}, {root}};
    EXPECT_EQ(planner.plan(instance).replicas, wanted) << name_of(policy);
  }
}

TEST(Live, ALeaderLeavesTheRootOnlyIfItsWritersLoseNothing) {
  Instance instance = hedges();
  instance.functions[1] = {"write x", 1, 0, {}, true};
  instance.demand = {{1, 1, 50}};
  LivePlanner planner{Policy::greedy, 16, nullptr};
  EXPECT_EQ(planner.plan(instance).leaders[0], 1U);
  instance.demand = {{1, 1, 60}, {1, 2, 40}, {0, 2, 40}};
  planner.plan(instance);
  for (int step = 0; step < 10; ++step) EXPECT_EQ(planner.plan(instance).leaders[0], root) << step;
}

}  // namespace
}  // namespace sakia::impl::placement
