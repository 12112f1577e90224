#include "placement/baselines.hpp"
#include "placement/cost.hpp"
#include "placement/draft.hpp"
#include "placement/exact/exact.hpp"
#include "placement/feasibility.hpp"
#include "placement/greedy.hpp"
#include "placement/program.hpp"
#include "placement/simulator/network.hpp"
#include "tests/placement/oracle.hpp"

#include <gmock/gmock.h>

namespace sakia::impl::placement {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr Size tiny{4, 3, 3, 6};
constexpr Size small{12, 6, 6, 20};

TEST(Exact, EqualsBruteForce) {
  int improved = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const Instance instance = random_instance(seed, tiny);
    // From the cloud, so that the solver must find the optimum itself.
    const Plan start = scheduled(instance, Placement::in_cloud(instance));
    const ExactPlan plan = place_exactly(instance, start, {});
    const double optimum = Oracle{instance}.optimum();
    ASSERT_EQ(plan.end, ExactPlan::End::optimal);
    ASSERT_EQ(find_violation(instance, plan), std::nullopt);
    ASSERT_NEAR(score(instance, plan).objective, optimum, 1e-9 * optimum);
    ASSERT_LE(simple_bound(instance), optimum * (1 + 1e-9));
    improved += optimum < score(instance, start).objective * 0.999 ? 1 : 0;
  }
  EXPECT_GT(improved, 100);
}

TEST(Exact, WithNoTimeGivesItsStartAndAGapThatHoldsTheOptimum) {
  int open = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Instance instance = random_instance(seed, tiny);
    const ExactPlan plan =
        place_exactly(instance, plan_of(instance, cloud_only), {Duration::zero()});
    EXPECT_LE(score(instance, plan).objective * (1 - plan.gap),
              Oracle{instance}.optimum() * (1 + 1e-9));
    open += plan.end == ExactPlan::End::out_of_time && plan.gap > 0 ? 1 : 0;
  }
  EXPECT_GT(open, 10);
}

TEST(Greedy, IsNearTheOptimumAndNeverBelowIt) {
  std::vector<double> excess;
  for (std::uint64_t seed = 1000; seed < 1100; ++seed) {
    const Instance instance = random_instance(seed, tiny);
    const double optimum = Oracle{instance}.optimum();
    const double found = score(instance, place_greedily(instance)).objective;
    excess.push_back(optimum > 0 ? found / optimum - 1 : found);
  }
  std::sort(excess.begin(), excess.end());
  EXPECT_GT(excess.front(), -1e-9);
  EXPECT_LT(excess[90], 0.005);
}

TEST(Policies, GiveFeasiblePlansThatScoreAsTheModelSays) {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Instance instance = random_instance(seed, small);
    for (Demand& demand : instance.demand) demand.rate /= 30;
    const Oracle oracle{instance};
    const Plan greedy = place_greedily(instance);
    const Plan exact = place_exactly(instance, greedy, {});
    for (const Plan& plan : {greedy, exact, place_locally(instance, seed)}) {
      ASSERT_EQ(find_violation(instance, plan), std::nullopt);
      const double objective = score(instance, plan).objective;
      EXPECT_NEAR(objective, oracle.objective(plan), 1e-9 * objective);
      EXPECT_LE(score(instance, exact).objective, objective * (1 + 1e-9));
    }
    for (const Baseline baseline : {cloud_only, cloud_data}) {
      const Plan plan = plan_of(instance, baseline);
      ASSERT_EQ(find_violation(instance, plan), std::nullopt);
      EXPECT_LE(score(instance, greedy).objective, score(instance, plan).objective * (1 + 1e-9));
    }
  }
}

void change_at_random(const Instance& instance, Draft& draft, Random& random) {
  const auto collection = static_cast<CollectionIndex>(random.below(instance.collections.size()));
  const auto node = static_cast<NodeIndex>(random.below(instance.tree.size()));
  const Replicas& replicas = draft.replicas();
  if (draft.users(collection).empty()) return;
  const bool is_strong = instance.collections[collection].is_strong;
  if (!replicas.holds(collection, node)) {
    draft.add(collection, node);
  } else if (is_strong && random.below(2) == 0) {
    draft.lead(collection, node);
  } else if (is_strong ? replicas.leader(collection) != node
                       : replicas.holders(collection).size() > 1) {
    EXPECT_TRUE(draft.drop(collection, node, endless));
  }
}

TEST(Draft, KeepsItsCostExactThroughChangesAndUndoing) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Instance instance = random_instance(seed, small);
    const Oracle oracle{instance};
    const double weight = weights_of(instance).latency;
    if (weight == 0) continue;
    Draft draft{instance};
    const auto error = [&] {
      return oracle.objective(draft.replicas().placement()) - weight * draft.cost();
    };
    const double constant = error();
    Random random{seed};
    for (int round = 0; round < 30; ++round) {
      const Draft::Mark mark = draft.mark();
      for (int i = 0; i < 3; ++i) change_at_random(instance, draft, random);
      if (random.below(3) == 0) draft.undo(mark);
      ASSERT_NEAR(error(), constant, 1e-9);
    }
  }
}

TEST(Feasibility, NamesEachBrokenRule) {
  const Instance instance{
      {{{"seats", 10, true}, {"photos", 80, false}}, {{"book", 8, 0, {1}, true}}},
      Tree{{{"cloud"}, {"edge", root, 1, 85, {20, 12.5}}}},
      {{0, 1, 5}}};
  const auto violation = [&](Placement placement, NodeIndex site) {
    return find_violation(instance, {std::move(placement), {site}});
  };
  EXPECT_EQ(violation({{{0, 1}, {0}}, {1, 0}}, 1), std::nullopt);
  EXPECT_THAT(violation({{{1}, {1}}, {1, 0}}, 1), Optional(HasSubstr("\"edge\" holds more")));
  EXPECT_THAT(violation({{{0}, {}}, {0, 0}}, 0), Optional(HasSubstr("\"photos\" has no replica")));
  EXPECT_THAT(violation({{{0}, {0}}, {1, 0}}, 0), Optional(HasSubstr("leader of \"seats\"")));
  EXPECT_THAT(violation({{{0}, {0}}, {0, 0}}, 1), Optional(HasSubstr("away from its strong")));
  EXPECT_THAT(violation({{{0, 1}, {0}}, {0, 0}}, 1), Optional(HasSubstr("away from the leader")));
  EXPECT_THAT(violation({{{0, 0}, {0}}, {0, 0}}, 0), Optional(HasSubstr("twice")));
}

}  // namespace
}  // namespace sakia::impl::placement
