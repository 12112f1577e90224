#include "actors/coordinator/trigger_ownership.hpp"
#include "actors/divisible.hpp"
#include "buckets/workflow/input_queue.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

const TriggerSpec windows{.bucket = "events",
                          .kind = "by_time",
                          .run = "count",
                          .settings = {{"window", "1s"}, {"event_time", true}}};

TEST(Divisible, ShardsFeedCrossRequestTriggersOnlyOutsideACluster) {
  const FunctionSpec ingest{.name = "ingest", .sends = {"events"}};
  const FunctionSpec count{.name = "count", .max_concurrency = 1};
  const TriggerSpec at_once{.bucket = "events", .kind = "immediate", .run = "count"};
  EXPECT_TRUE(may_span_served_shards({.plan = plan_of({ingest, count}, {windows})}, false));
  EXPECT_FALSE(may_span_served_shards({.plan = plan_of({ingest, count}, {windows})}, true));
  EXPECT_FALSE(
      may_span_served_shards({.plan = plan_of({ingest, count}, {windows, at_once})}, false));
}

TEST(TriggerFeed, ARequestHoldsOnlyTheTriggersThatItMaySendTo) {
  const auto plan =
      plan_of({{.name = "ingest", .sends = {"events"}}, {.name = "count"}, {.name = "other"}},
              {windows, {"raw", "immediate", "ingest"}, {"inbox", "immediate", "other"}}, 1500,
              {{"raw"}, {"inbox"}});
  const auto holds = [&](Checkpoint first) {
    TriggerOwnership shard{{}};
    shard.own_none();
    shard.add(AppId{1}, 1, *plan);
    first.begun_at = Time{1h};
    shard.on_resume(AppId{1}, *plan, first, {});
    return shard.take_feed().value_or(TriggerFeed{}).holds.contains("events:count");
  };
  EXPECT_TRUE(holds({.calls = {{"ingest"}}}));
  EXPECT_TRUE(holds({.sends = {{"raw"}}}));
  EXPECT_TRUE(holds({.sends = {{"events"}}}));
  EXPECT_TRUE(holds({.last_serial = 1}));
  EXPECT_FALSE(holds({.calls = {{"other"}}}));
  EXPECT_FALSE(holds({.sends = {{"inbox"}}}));
}

/// Requests begin on three shards and end in any order, each with one object for the first shard's
/// trigger. Feeds take any time, and the first shard's engine is lost now and then.
class FedTrigger {
 public:
  explicit FedTrigger(std::uint64_t seed) : random_{seed} {
    home_.add(version, 1, *plan_);
    home_.assign();
    for (Shard& shard : shards_) {
      shard.ownership.own_none();
      shard.ownership.add(version, 1, *plan_);
      shard.ownership.assign();
    }
  }

  void step(bool is_calm) {
    const auto index = static_cast<std::uint32_t>(random_() % shards_.size());
    Shard& shard = shards_[index];
    !is_calm&& random_() % 2 == 0 ? begin_request(shard) : end_request(shard);
    if (auto feed = shard.ownership.take_feed()) {
      feed->source = index;
      under_way_.push_back(std::move(*feed));
    }
    for (; !under_way_.empty() && random_() % 3 != 0; under_way_.pop_front()) {
      home_.apply(std::move(under_way_.front()));
    }
    if (random_() % 50 == 0) {
      home_.out.clear();
      home_.disown(version);
      home_.assign();
    }
    run_engine();
  }

  std::uint64_t begun = 0;
  std::vector<std::uint64_t> heard;

 private:
  static constexpr AppId version{1};
  struct Shard {
    TriggerOwnership ownership{{}};
    std::set<std::uint64_t> running;
    std::uint64_t resumes = 0;
  };

  static Time position_of(std::uint64_t request) { return Time{1h + Duration{request}}; }

  void begin_request(Shard& shard) {
    shard.running.insert(++begun);
    ++shard.resumes;
    shard.ownership.on_resume(version, *plan_,
                              {.calls = {{"ingest"}}, .begun_at = position_of(begun)}, {});
  }

  void end_request(Shard& shard) {
    if (shard.running.empty()) return;
    const auto place = static_cast<std::ptrdiff_t>(random_() % shard.running.size());
    const std::uint64_t request =
        shard.running.extract(std::next(shard.running.begin(), place)).value();
    news::CommitBatch batch{.forwarded = {{.serial = request}}, .resumes = shard.resumes};
    batch.changes.new_outbox_entries.emplace_back(
        batch.forwarded.front(), OutboxEntry{"events:count", nullptr, position_of(request)});
    if (!shard.running.empty()) batch.holds.push_back({0, position_of(*shard.running.begin())});
    shard.ownership.apply(version, batch);
  }

  void run_engine() {
    news::CommitBatch batch;
    for (const auto& [app, event] : std::exchange(home_.out, {})) {
      if (const auto* adopt = std::get_if<event::Adopt>(&event)) {
        queue_.clear();
        queue_.outside_hold = adopt->hold;
      } else if (const auto* hold = std::get_if<event::Hold>(&event)) {
        queue_.outside_hold = hold->from;
      } else {
        const auto& deliver = std::get<event::Deliver>(event);
        queue_.push(deliver.outbox_entry.request_begun_at, {},
                    {.object = object_, .outbox_entry = deliver.id});
      }
      while (const auto next = queue_.pop()) {
        heard.push_back(next->outbox_entry->serial);
        batch.changes.delivered_outbox_entries.push_back(*next->outbox_entry);
      }
    }
    home_.apply(version, batch);
  }

  std::mt19937_64 random_;
  const std::shared_ptr<const Plan> plan_ =
      plan_of({{.name = "ingest", .sends = {"events"}}, {.name = "count"}}, {windows});
  TriggerOwnership home_{{}};
  std::array<Shard, 3> shards_;
  std::deque<TriggerFeed> under_way_;
  InputQueue queue_;
  const ObjectPtr object_ = std::make_shared<StoredObject>(ObjectRef{}, Payload{}, nullptr);
};

TEST(TriggerFeed, TheTriggerHearsEachObjectOnceAndInTheOrderOfTheirRequests) {
  for (std::uint64_t seed = 1; seed <= 50; ++seed) {
    FedTrigger world{seed};
    for (int i = 0; i < 1000; ++i) world.step(i >= 500);
    ASSERT_EQ(world.heard.size(), world.begun) << seed;
    for (std::size_t i = 0; i < world.heard.size(); ++i) ASSERT_EQ(world.heard[i], i + 1) << seed;
  }
}

}  // namespace
}  // namespace sakia::impl
