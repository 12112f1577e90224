// Several shards' dispatchers share the places of one version.
#include "actors/scheduler/place_table.hpp"
#include "tests/actors/decisions/bench.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

/// The first shard has loaded the version. Messages wait until they are delivered.
class PlaceBench {
 public:
  PlaceBench(std::size_t count, std::size_t places, bool is_service = false,
             const FunctionSpec& function = {.name = "work"})
      : table_{AppId{0}, places}, grants_(count) {
    const auto plan = plan_of({function});
    for (std::size_t i = 0; i < count; ++i) {
      Bench& shard = shards.emplace_back(plan, places, is_service);
      if (i > 0) shard.dispatcher.join(shard.now);
    }
  }

  void run(std::size_t shard, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) shards[shard].run(0);
    shards[shard].settle();
  }

  /// One of its attempts ends, if it has any.
  void end_one(std::size_t shard) {
    const auto busy = shards[shard].busy();
    if (!busy.empty()) shards[shard].end(busy.front(), report::Returned{.took = 1ms});
  }

  bool deliver_claim(std::size_t shard) {
    auto& claims = shards[shard].claims;
    if (claims.empty()) return false;
    table_.apply(static_cast<AppId>(shard), claims.front(), now());
    claims.erase(claims.begin());
    ++messages;
    settle_table();
    return true;
  }

  bool deliver_grant(std::size_t shard) {
    if (grants_[shard].empty()) return false;
    shards[shard].dispatcher.apply(grants_[shard].front(), now());
    grants_[shard].pop_front();
    ++messages;
    shards[shard].settle();
    return true;
  }

  void deliver() {
    for (bool again = true; std::exchange(again, false);) {
      for (std::size_t i = 0; i < shards.size(); ++i) again |= deliver_claim(i) || deliver_grant(i);
    }
  }

  /// Only those whose timers come are woken.
  void tick() {
    for (Bench& shard : shards) {
      shard.now += 1ms;
      if (shard.dispatcher.next_timer() <= shard.now) shard.settle();
    }
    if (table_.next_timer() <= now()) settle_table();
  }

  void pass(Duration duration) {
    for (deliver(); duration > 0ms; duration -= 1ms) {
      tick();
      deliver();
    }
  }

  [[nodiscard]] std::vector<std::size_t> busy() const {
    std::vector<std::size_t> counts;
    for (const Bench& shard : shards) counts.push_back(shard.busy().size());
    return counts;
  }

  [[nodiscard]] std::size_t done(std::size_t shard) const {
    return shards[shard].heard<event::Committed>().size();
  }

  std::deque<Bench> shards;
  std::size_t messages = 0;

 private:
  [[nodiscard]] Time now() const { return shards.front().now; }
  void settle_table() {
    for (const auto& [shard, grant] : table_.settle(now())) {
      grants_[static_cast<std::size_t>(shard)].push_back(grant);
    }
  }

  PlaceTable table_;
  std::vector<std::deque<PlaceGrant>> grants_;
};

TEST(Places, AnyShardUsesAllWhileTheOthersAreIdle) {
  PlaceBench bench{3, 8, true};
  for (const std::size_t shard : {1, 2, 0}) {
    bench.run(shard, 8);
    bench.pass(20ms);
    EXPECT_EQ(bench.busy()[shard], 8);
    for (int i = 0; i < 8; ++i) bench.end_one(shard);
  }
  bench.pass(100ms);
  const auto stays = [](const auto& entry) { return !entry.second.is_killed; };
  EXPECT_EQ(std::ranges::count_if(bench.shards[1].executors, stays), 1) << "those with no place go";
}

TEST(Places, BusyShardsGetEqualSharesAndThenNeedNoMessages) {
  PlaceBench bench{4, 8};
  const auto work = [&] {
    for (std::size_t shard = 0; shard < 4; ++shard) {
      bench.run(shard, 1);
      bench.end_one(shard);
    }
    bench.pass(1ms);
  };
  for (std::size_t shard = 0; shard < 4; ++shard) bench.run(shard, 100);
  for (int i = 0; i < 30; ++i) work();
  EXPECT_THAT(bench.busy(), Each(2));
  bench.messages = 0;
  for (int i = 0; i < 30; ++i) work();
  EXPECT_EQ(bench.messages, 0);
}

TEST(Places, ShardsWithEnoughAreSilent) {
  PlaceBench bench{4, 4};
  for (int round = 0; round < 10; ++round) {
    if (round == 5) bench.messages = 0;
    for (std::size_t shard = 0; shard < 4; ++shard) bench.run(shard, 1);
    bench.pass(2ms);
    for (std::size_t shard = 0; shard < 4; ++shard) bench.end_one(shard);
    bench.pass(30ms);
  }
  EXPECT_EQ(bench.messages, 0);
}

TEST(Places, AShardWithNoneGetsTheFirstThatComesFree) {
  PlaceBench bench{3, 4};
  bench.run(0, 3);
  bench.run(1, 100);
  bench.pass(20ms);
  bench.run(2, 1);
  bench.pass(20ms);
  EXPECT_THAT(bench.busy(), ElementsAre(3, 1, 0));
  bench.end_one(1);
  bench.deliver();
  EXPECT_THAT(bench.busy(), ElementsAre(3, 0, 1));
}

TEST(Places, ShardsThatOutnumberThemTakeTurns) {
  PlaceBench bench{5, 2};
  for (std::size_t shard = 0; shard < 5; ++shard) bench.run(shard, 1000);
  for (int i = 0; i < 200; ++i) {
    for (std::size_t shard = 0; shard < 5; ++shard) bench.end_one(shard);
    bench.pass(1ms);
  }
  for (std::size_t shard = 0; shard < 5; ++shard) EXPECT_NEAR(bench.done(shard), 80, 20);
}

TEST(Places, AttemptsThatOnlyWaitGiveUpTheirs) {
  PlaceBench bench{2, 2, false, {.name = "work", .concurrency = 100}};
  Bench& first = bench.shards[0];
  const auto begin_waiting = [&] {
    bench.run(0, 1);
    first.suspend(first.busy().at(0));
  };
  for (int i = 0; i < 2; ++i) begin_waiting();
  bench.run(1, 1);
  bench.pass(1ms);
  EXPECT_THAT(bench.busy(), ElementsAre(0, 1));

  for (int i = 0; i < 4; ++i) begin_waiting();
  std::vector<std::size_t> waiting;
  for (const auto& [id, executor] : first.executors) waiting.push_back(executor.suspended.size());
  EXPECT_THAT(waiting, testing::UnorderedElementsAre(5, 1)) << "it has one place, so one host";
}

TEST(Places, NoMoreWorkAtOnceAndAllWorkEndsInAnyOrderOfMessages) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    const std::size_t count = 2 + random() % 4;
    const std::size_t places = 1 + random() % 6;
    PlaceBench bench{count, places, seed % 2 == 0};
    std::vector<std::size_t> started(count);
    const auto total_busy = [&] {
      const auto busy = bench.busy();
      return std::accumulate(busy.begin(), busy.end(), std::size_t{0});
    };
    for (int step = 0; step < 300; ++step) {
      const std::size_t shard = random() % count;
      const unsigned choice = random() % 12;
      if (choice == 0) {
        const std::size_t more = 1 + random() % 4;
        bench.run(shard, more);
        started[shard] += more;
      } else if (choice < 4) {
        bench.end_one(shard);
      } else if (choice < 10) {
        choice < 7 ? bench.deliver_claim(shard) : bench.deliver_grant(shard);
      } else {
        bench.tick();
      }
      ASSERT_LE(total_busy(), places);
    }
    for (std::size_t left = 1; left > 0;) {
      bench.pass(4 * HeldPlaces::need_time);
      left = 0;
      for (std::size_t shard = 0; shard < count; ++shard)
        left += started[shard] - bench.done(shard);
      ASSERT_EQ(total_busy(), std::min(left, places)) << "work waits beside a free place";
      for (std::size_t shard = 0; shard < count; ++shard) bench.end_one(shard);
    }
  }
}

TEST(IndependentRequests, NeedNothingThatSpansThem) {
  const auto with = [](FunctionSpec function, std::vector<TriggerSpec> triggers = {}) {
    function.name = "work";
    return *plan_of({{.name = "start", .sends = {"items"}}, function}, std::move(triggers));
  };
  const Plan plain = with({.side_effects = true}, {{"items", "dynamic_group", "work"}});
  EXPECT_TRUE(has_independent_requests(plain));
  const auto changed = [&](auto change) {
    Plan plan = plain;
    change(plan);
    return has_independent_requests(plan);
  };
  EXPECT_FALSE(changed([](Plan& p) { p.triggers[0].type.scope = TriggerType::Scope::app; }));
  EXPECT_FALSE(changed([](Plan& p) { p.triggers[0].type.scope = TriggerType::Scope::actor; }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.triggers[0].kind = "custom"; }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.collections.emplace_back(); }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.functions[1].is_serial = true; }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.functions[1].rate.emplace(); }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.functions[1].max_concurrency = 2; }));
  EXPECT_FALSE(changed([](Plan& p) { p.spec.service.max_executors = 1; }));
}

}  // namespace
}  // namespace sakia::impl
