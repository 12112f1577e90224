// One app on several nodes with several shards each, in one thread. SAKIA_SEED=N runs one seed, and
// SAKIA_SEEDS=N the first N.
#include "tests/simulation/partitions/model/cluster.hpp"
#include "tests/simulation/seeds.hpp"

#include <gmock/gmock.h>

namespace sakia::impl::sim::partitions {
namespace {

using Plant = std::function<void(World&)>;

void cut_for(Cluster& cluster, std::size_t one, std::size_t other, Duration time) {
  if (one == other) return;
  auto& cuts = cluster.world.network.cuts;
  cluster.agenda.after(time,
                       [&cuts, cut = cuts.insert(std::minmax(one, other))] { cuts.erase(cut); });
}

/// Cuts each link with those odds: all links, or only those of one machine.
void cut_links(Cluster& cluster, std::optional<std::size_t> only, std::size_t odds, Duration time) {
  for (std::size_t one = 0; one < cluster.machines(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      const bool is_meant = !only || *only == one || *only == other;
      if (is_meant && cluster.agenda.one_in(odds)) cut_for(cluster, one, other, time);
    }
  }
}

/// The other nodes lose some links among themselves, so one may hear only from a former home.
void cut_from_stores(Cluster& cluster, const Coordinator& node, Duration time) {
  for (const Host* store : {&cluster.world.etcd.host, &cluster.world.postgres.host}) {
    cut_for(cluster, node.host.machine, store->machine, time);
  }
  for (const Coordinator* one : cluster.live_nodes()) {
    for (const Coordinator* other : cluster.live_nodes()) {
      if (one == &node || other == &node || !cluster.agenda.one_in(3)) continue;
      cut_for(cluster, one->host.machine, other->host.machine, time);
    }
  }
}

/// Half of the time it is the home, if there is one.
Coordinator* pick_victim(Cluster& cluster) {
  if (cluster.agenda.one_in(2)) {
    for (Coordinator* node : cluster.live_nodes()) {
      if (node->home != nullptr && node->takes_clients()) return node;
    }
  }
  return cluster.any_node();
}

void add_node(Cluster& cluster) { cluster.add(1 + cluster.agenda.below(4)); }

void cause_fault(Cluster& cluster) {
  Coordinator* node = pick_victim(cluster);
  if (node == nullptr) return;
  World& world = cluster.world;
  Agenda& agenda = cluster.agenda;
  const Duration time = agenda.up_to(8s);
  const std::size_t machine = node->host.machine;
  const auto drain = [&] {
    node->host.at(agenda.now, [node] { node->drain(); });
    agenda.after(time, [&cluster] { add_node(cluster); });
  };
  const std::vector<std::pair<const char*, Job>> faults{
      {"crashes", [&] { cluster.replace(*node, time); }},
      {"freezes", [&] { node->host.frozen_until = agenda.now + time; }},
      {"nodes cut off", [&] { cut_links(cluster, machine, 1, time); }},
      {"nodes cut off from some", [&] { cut_links(cluster, machine, 2, time); }},
      {"nodes cut off from the stores", [&] { cut_from_stores(cluster, *node, 2 * time); }},
      {"links cut at random", [&] { cut_links(cluster, {}, 4, time); }},
      {"drains", drain},
      {"joins", [&] { add_node(cluster); }},
      {"outages of etcd", [&] { world.etcd.go_away(time); }},
      {"outages of PostgreSQL", [&] { world.postgres.host.frozen_until = agenda.now + time / 2; }},
  };
  const auto& [name, cause] = faults[agenda.below(faults.size())];
  world.note(name);
  cause();
}

/// Calls at every node, some with their key at several at once, and a change about twice a second.
void use_for(Cluster& cluster, Duration time) {
  Agenda& agenda = cluster.agenda;
  constexpr Duration gap = 100ms;
  for (Duration spent{}; spent < time && agenda.broken.empty(); spent += gap) {
    for (Coordinator* node : cluster.live_nodes()) {
      if (node->takes_clients()) cluster.call_once(*node);
    }
    agenda.after(agenda.up_to(gap), [&] { cluster.submit(agenda.one_in(3) ? 3 : 1); });
    if (agenda.one_in(5)) agenda.after(agenda.up_to(gap), [&] { cluster.change(); });
    agenda.run_for(gap);
  }
}

void start_nodes(Cluster& cluster) {
  for (std::size_t left = 3 + cluster.agenda.below(3); left > 0; --left) add_node(cluster);
  cluster.agenda.run_for(2s);
  use_for(cluster, 1s);
}

Result finish(Cluster& cluster) {
  Agenda& agenda = cluster.agenda;
  cluster.world.network.is_rough = false;
  for (int second = 0; second < 120 && !cluster.unfinished().empty(); ++second) agenda.run_for(1s);
  cluster.audit();
  return {agenda.broken, agenda.digest, agenda.seen};
}

Result simulate_faults(std::uint64_t seed, const Plant& plant = {}) {
  Cluster cluster{seed};
  Agenda& agenda = cluster.agenda;
  if (plant) plant(cluster.world);
  cluster.world.has_side_effects = agenda.one_in(3);
  start_nodes(cluster);
  cluster.world.network.is_rough = true;
  for (std::size_t left = 2 + agenda.below(4); left > 0; --left) {
    agenda.after(agenda.up_to(8s), [&] { cause_fault(cluster); });
  }
  use_for(cluster, 14s);
  return finish(cluster);
}

/// Nodes come and go one after another, with no fault. The nodes check that only the partitions of
/// the one that leaves and of the next home move, the one after the other.
Result simulate_moves(std::uint64_t seed) {
  Cluster cluster{seed};
  Agenda& agenda = cluster.agenda;
  cluster.world.is_planned = true;
  start_nodes(cluster);
  for (int move = 0; move < 4; ++move) {
    const bool is_drain = cluster.live_nodes().size() > 2 && !agenda.one_in(3);
    is_drain ? pick_victim(cluster)->drain() : add_node(cluster);
    use_for(cluster, 4s);
    agenda.check(cluster.world.etcd.view.followers.size() + 1 == cluster.live_nodes().size(),
                 "a node has no partition");
  }
  return finish(cluster);
}

void expect_seen(const std::map<std::string, std::uint64_t>& seen,
                 std::initializer_list<const char*> kinds) {
  if (seen.empty()) return;
  for (const char* kind : kinds) EXPECT_GE(seen.contains(kind) ? seen.at(kind) : 0, 10U) << kind;
}

constexpr std::uint64_t usual_seeds = 300;

using Partitions = Simulation;

TEST_F(Partitions, EverySeedEndsEachCallOnceUnderTheLatestTerms) {
  const auto seen = run_seeds(usual_seeds, [](auto seed) { return simulate_faults(seed); });
  expect_seen(seen, {"crashes", "freezes", "nodes cut off", "nodes cut off from some",
                     "nodes cut off from the stores", "links cut at random", "drains", "joins",
                     "outages of etcd", "outages of PostgreSQL"});
  // What shows that those have hit.
  expect_seen(seen, {"messages to a dead node", "jobs held up by a freeze",
                     "messages on a cut link", "lost messages", "late messages", "slow shards",
                     "ended leases", "nodes that find their lease lost", "nodes that have left",
                     "calls let in without a lease", "failed durable calls"});
  expect_seen(seen, {"calls at a follower", "calls on a further shard", "lost races for a key",
                     "calls that wait for their key", "repeats of another partition's key"});
  expect_seen(seen, {"homes handed over", "homes dropped", "partitions handed over",
                     "partitions dropped", "takeovers beside other partitions", "adopted requests",
                     "partitions with a new writer", "fenced writes of homes",
                     "fenced writes of followers"});
  expect_seen(seen, {"deploys", "pauses and their ends", "refused terms", "lapsed terms",
                     "followers that were waited out", "changes that outlast their home"});
}

TEST_F(Partitions, MoveOneAtATimeAndNoDurableCallFails) {
  expect_seen(run_seeds(usual_seeds / 3, simulate_moves),
              {"nodes that have left", "homes handed over", "partitions handed over",
               "adopted requests", "calls that a gateway holds", "deploys"});
}

TEST_F(Partitions, AnIdleAppLosesItsFollowersAndThenCostsOnlyLeases) {
  Cluster cluster{1};
  start_nodes(cluster);
  ASSERT_GT(cluster.serving(), 2U);
  cluster.agenda.run_for(FollowPolicy::idle_time + 10s);
  EXPECT_EQ(cluster.serving(), 1U);
  EXPECT_TRUE(cluster.world.postgres.open.empty());
  auto& sent = cluster.world.network.sent;
  sent.clear();
  cluster.agenda.run_for(10s);
  EXPECT_EQ(sent.size(), 1U);
  EXPECT_GT(sent["leases"], 0U);
  EXPECT_EQ(finish(cluster).broken, "");
}

TEST_F(Partitions, ASeedReplaysExactly) {
  const Result first = simulate_faults(1);
  EXPECT_NE(simulate_faults(2).digest, first.digest);
  const Result again = simulate_faults(1);
  EXPECT_EQ(again.digest, first.digest);
  EXPECT_EQ(again.seen, first.seen);
}

/// The rule that the first seed breaks which breaks any.
std::string first_broken(const Plant& plant) {
  for (std::uint64_t seed = 1; seed <= usual_seeds; ++seed) {
    std::string broken = simulate_faults(seed, plant).broken;
    if (broken.empty()) continue;
    fmt::print("seed {}: {}\n", seed, broken);
    return broken;
  }
  return {};
}

TEST_F(Partitions, CatchesAStoreThatTakesAClosedPartitionsWrites) {
  if (is_slow) GTEST_SKIP();
  EXPECT_THAT(first_broken([](World& world) { world.postgres.has_fence = false; }),
              testing::ContainsRegex("two writers|ends twice|two nodes answer"));
}

TEST_F(Partitions, CatchesAStoreThatTakesAKeyTwice) {
  EXPECT_EQ(first_broken([](World& world) { world.postgres.has_conditional_keys = false; }),
            "a key has started two requests");
}

TEST_F(Partitions, CatchesAHomeThatAnswersAChangeAsItLeaves) {
  if (is_slow) GTEST_SKIP();
  EXPECT_THAT(first_broken([](World& world) { world.waits_after_leaving = false; }),
              testing::EndsWith("was answered"));
}

}  // namespace
}  // namespace sakia::impl::sim::partitions
