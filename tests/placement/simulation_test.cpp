#include "placement/cost.hpp"
#include "placement/feasibility.hpp"
#include "placement/replicas.hpp"
#include "placement/simulator/central.hpp"
#include "placement/simulator/network.hpp"
#include "tests/placement/oracle.hpp"

#include <gmock/gmock.h>

namespace sakia::impl::placement {
namespace {

using testing::ElementsAre;

constexpr NodeIndex fog = 1;
constexpr NodeIndex left = 2;
constexpr NodeIndex right = 3;
constexpr CollectionIndex seats = 0;
constexpr CollectionIndex photos = 1;
constexpr CollectionIndex maps = 2;
constexpr FunctionIndex book = 0;
constexpr FunctionIndex look = 1;
constexpr FunctionIndex view_photos = 2;
constexpr FunctionIndex view_maps = 3;
constexpr FunctionIndex view_both = 4;

/// Every function takes 4 ms. A collection takes 100 ms to the fog, and 200 ms from there on.
Instance travel(std::vector<Demand> demand, double edge_mb = 10) {
  return {{{{"seats", 10, true}, {"photos", 10}, {"maps", 10}},
           {{"book", 4, seats, {}, true},
            {"look", 4, seats},
            {"photos", 4, {}, {photos}},
            {"maps", 4, {}, {maps}},
            {"both", 4, {}, {photos, maps}}}},
          Tree{{{"cloud"},
                {"fog", root, 1, 10, {20, 100}},
                {"left", fog, 1, edge_mb, {5, 50}},
                {"right", fog, 1, edge_mb, {5, 50}}}},
          std::move(demand),
          0.001};
}

/// When the first call started that took under `ms`, counted from the first of all.
double seconds_until_under(Outcome outcome, double ms) {
  std::ranges::sort(outcome.calls, {}, &Outcome::Call::started_s);
  const auto found = std::ranges::find_if(outcome.calls, [&](auto& call) { return call.ms < ms; });
  return found == outcome.calls.end() ? endless : found->started_s - outcome.calls[0].started_s;
}

void check_nodes(const Instance& instance, std::span<const LocalNode> nodes) {
  std::vector<int> leaders(instance.collections.size());
  std::vector<int> replicas(instance.collections.size());
  for (NodeIndex node = 0; node < nodes.size(); ++node) {
    const View& view = nodes[node].view();
    double used_mb = 0;
    for (const CollectionIndex held : view.held) {
      used_mb += instance.collections[held].size_mb;
      ++replicas[held];
    }
    ASSERT_LE(used_mb, instance.tree[node].storage_mb);
    for (const CollectionIndex led : view.led) {
      ASSERT_TRUE(view.held.contains(led));
      ASSERT_EQ(++leaders[led], 1);
    }
  }
  ASSERT_EQ(std::ranges::count(replicas, 0), 0);
}

TEST(Local, NeverOverfillsLosesAReplicaOrHasTwoLeaders) {
  int leaders_away = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Instance instance = random_instance(seed, {9, 6, 6, 12});
    for (Demand& demand : instance.demand) demand.rate /= 4;
    // Some epochs are shorter than a transfer, so that messages cross.
    const Scenario scenario{100, seed, true, seed % 2 == 0 ? 1.5 : 16};
    const Outcome outcome = simulate_local(instance, scenario, seed % 3 != 0,
                                           [&](auto nodes) { check_nodes(instance, nodes); });
    ASSERT_FALSE(HasFailure());
    ASSERT_EQ(outcome.calls.size(), simulate_baseline(instance, scenario, cloud_only).calls.size());
    ASSERT_EQ(find_violation(instance, scheduled(instance, outcome.last)), std::nullopt);
    for (const NodeIndex leader : outcome.last.leaders) {
      leaders_away += leader != root && leader < instance.tree.size() ? 1 : 0;
    }
  }
  EXPECT_GT(leaders_away, 3);
}

TEST(Local, EventualReplicasComeWithTheFirstCallAndPayForEachHop) {
  const Outcome outcome = simulate_local(travel({{view_photos, left, 1000}}), {.duration_s = 1});
  EXPECT_FLOAT_EQ(outcome.calls.back().ms, 4);
  EXPECT_NEAR(seconds_until_under(outcome, 5), 0.05 + 0.1 + 0.2, 0.01);
}

TEST(Local, LeadersAndFollowersMoveWhenAnEpochEnds) {
  const Instance instance = travel({{book, left, 20}, {look, right, 20}});
  const Outcome outcome = simulate_local(instance, {.duration_s = 100});
  EXPECT_NEAR(seconds_until_under(outcome, 5), 32.5, 0.5);
  EXPECT_THAT(outcome.last.replicas[seats], ElementsAre(root, left, right));
  EXPECT_EQ(outcome.last.leaders[seats], left);
}

TEST(Local, ALeaderSettlesBetweenItsWriters) {
  Instance instance = travel({{book, left, 3}, {book, right, 3}, {book, fog, 3}});
  EXPECT_EQ(place_locally(instance, 1).leaders[seats], fog);
}

TEST(Local, AFullNodeEvictsTowardItsParent) {
  const Instance instance = travel({});
  LocalNode node{instance, {left, instance.tree[left], {}}, {}};
  Letters out;
  node.on_message(fog, Offer{.to_root = {20, 100}}, out);
  node.on_call(view_photos, left, 1, out);
  node.on_message(fog, Data{photos}, out);
  ASSERT_THAT(node.view().held, ElementsAre(photos));
  out.clear();
  for (int i = 0; i < 4; ++i) node.on_call(view_maps, left, 2, out);
  EXPECT_TRUE(node.view().held.empty());
  ASSERT_EQ(out.size(), 3);
  EXPECT_EQ(out[1].to, fog);
  EXPECT_EQ(std::get<Data>(out[1].message).collection, photos);
  EXPECT_EQ(std::get<Want>(out[2].message).collection, maps);

  LocalNode parent{instance, {fog, instance.tree[fog], {{left, {5, 50}, 1}}}, {}};
  parent.on_message(left, Data{photos}, out);
  EXPECT_THAT(parent.view().held, ElementsAre(photos));
}

TEST(Local, ACallRunsOnItsDataElseDescendsElseClimbs) {
  const Instance instance = travel({});
  View view{&instance, {fog, instance.tree[fog], {{left, {5, 50}, 1}, {right, {5, 50}, 1}}}};
  EXPECT_EQ(view.route(view_both, fog, false), root);
  view.below[photos] = {{left, 0}, {right, 0}};
  view.below[maps] = {{right, 0}};
  EXPECT_EQ(view.route(view_both, fog, false), right);
  view.held = {photos};
  EXPECT_EQ(view.route(view_both, fog, false), fog);
  // Weighed, it does not fetch for 140 ms what it can reach in 10.
  EXPECT_EQ(view.route(view_both, fog, true), right);
  EXPECT_EQ(view.route(look, left, true), root);
  view.leader_below[seats] = right;
  EXPECT_EQ(view.route(book, left, true), right);
}

TEST(RateEstimate, RemembersRareCallsAndForgetsWhatHasClearlyStopped) {
  RateEstimate rare;
  RateEstimate busy;
  rare.count();
  for (int i = 0; i < 320; ++i) busy.count();
  for (int epoch = 0; epoch < 2; ++epoch) {
    rare.end_epoch(32);
    busy.end_epoch(32);
  }
  EXPECT_NEAR(rare.rate(0), 1.0 / 64, 0.001);
  EXPECT_TRUE(busy.is_forgotten());
}

TEST(Central, PaysForSolvingAGatherAScatterAndIfAskedForMoving) {
  const Instance instance = travel({{view_photos, left, 1000}});
  const auto planner = [](const Instance& observed) -> Solved {
    Placement placement = Placement::in_cloud(observed);
    placement.replicas[photos] = {left};
    return {scheduled(observed, placement), 0.5};
  };
  const Outcome free = simulate_central(instance, {.duration_s = 2}, planner, false);
  EXPECT_NEAR(seconds_until_under(free, 5), 0.5 + 0.05, 0.01);
  EXPECT_EQ(free.moved_mb, 20);
  EXPECT_NEAR(seconds_until_under(simulate_central(instance, {.duration_s = 2}, planner, true), 5),
              0.5 + 0.05 + 0.35, 0.01);
}

TEST(Central, SeesOnlyItsWindow) {
  const Instance instance = travel({{view_photos, left, 10}});
  std::vector<std::size_t> places;
  double rate = 0;
  const auto planner = [&](const Instance& observed) -> Solved {
    places.push_back(observed.demand.size());
    rate = observed.demand[0].rate;
    return {plan_of(observed, cloud_only), 1};
  };
  simulate_central(instance, {.duration_s = 59, .is_mobile = true, .window_s = 20}, planner, false);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  EXPECT_THAT(places, ElementsAre(1, 2, 1));
  EXPECT_NEAR(rate, 10, 2);
}

TEST(Clients, MoveEveryThirtySecondsRoundTwoToFourNodesOfTheirTier) {
  std::vector<Node> nodes{{"cloud"}, {"fog", root, 1, 0, {1, 1}}};
  nodes.resize(12, {"edge", fog, 1, 0, {1, 1}});
  const Instance instance{{{}, {{"f"}}}, Tree{nodes}, {{0, left, 1}}};
  std::set<std::size_t> lengths;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    std::map<std::size_t, NodeIndex> stops;
    std::set<NodeIndex> visited;
    for (Clients clients{instance, {240, seed, true}}; clients.next_s() < endless;) {
      const Arrival call = clients.take();
      ASSERT_EQ(stops.emplace(call.time_s / 30, call.node).first->second, call.node);
      visited.insert(call.node);
    }
    EXPECT_EQ(stops[0], left);
    EXPECT_GT(*visited.begin(), fog);
    for (const auto& [period, node] : stops) EXPECT_EQ(node, stops[period % visited.size()]);
    lengths.insert(visited.size());
  }
  EXPECT_THAT(lengths, ElementsAre(2, 3, 4));
}

}  // namespace
}  // namespace sakia::impl::placement
