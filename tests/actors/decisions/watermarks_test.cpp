// What an event-time trigger waits for: its groups' firings, windows upstream, and partitions.
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

/// Plays the scheduler and the functions. Invocations read as "function(key,key)".
class Watermarks : public testing::Test {
 protected:
  struct Sent {
    std::string bucket;
    std::string key;
    std::optional<Duration> time{};
    std::string group{};
    Duration delay{};
  };

  static TriggerSpec window(std::string bucket, std::string run, Duration length,
                            Settings more = {}) {
    more.values.insert({{"window", length}, {"event_time", true}});
    return {std::move(bucket), "by_time", std::move(run), std::move(more)};
  }
  static Sent advance(std::string bucket, Duration time) {
    return {std::move(bucket), SAKIA_ADVANCE_KEY, time};
  }

  /// The sources run the first function.
  void load(std::vector<FunctionSpec> functions, std::vector<TriggerSpec> triggers,
            const std::vector<std::string>& sources = {},
            std::size_t most_firings = limits::active_firings) {
    Plan made = *plan_of(std::move(functions), std::move(triggers));
    for (const std::string& name : sources) made.sources.push_back({.name = name});
    plan = std::make_shared<const Plan>(std::move(made));
    engine.emplace(plan, store, 2, Host::embedded, most_firings);
    engine->advance(now);
  }
  void load_chain(Settings first = {}, Settings second = {}) {
    load({{.name = "put", .sends = {"a"}},
          {.name = "up", .sends = {"b", "later"}},
          {.name = "down"},
          {.name = "aside"}},
         {window("a", "up", 10s, std::move(first)),
          window("b", "down", 15s, std::move(second)),
          {"later", "immediate", "aside"}});
  }
  void load_source(const std::vector<std::string>& sources = {"in"}) {
    load({{.name = "put", .sends = {"a"}}, {.name = "count"}}, {window("a", "count", 10s)},
         sources);
  }

  void apply(Event event) {
    engine->apply(std::move(event));
    collect();
  }
  void pass(Duration duration) {
    engine->advance(now += duration);
    collect();
  }

  void begin(const std::string& key, std::optional<SourceRead> source = {}) {
    Checkpoint first{.request = {1, ++request_count_}, .timeout = Duration::max()};
    if (!key.empty()) first.calls = {{"put", {store->make_object({.key = key}, {})}}};
    if (source) first.source = std::make_shared<const SourceRead>(*source);
    apply(event::StartRequest{std::make_shared<const Checkpoint>(std::move(first))});
  }
  void put(const std::vector<Sent>& sends, std::optional<SourceRead> source = {}) {
    begin("now", std::move(source));
    commit("put(now)", sends);
  }

  void commit(const std::string& invocation, const std::vector<Sent>& sends = {}) {
    const InvocationPtr done = take(invocation);
    Commit commit;
    for (const Sent& sent : sends) {
      ObjectRef ref{.key = sent.key, .group = sent.group};
      if (sent.time) ref.event_time = Time{*sent.time};
      const auto bucket = std::ranges::find(plan->buckets, sent.bucket, &BucketPlan::name);
      commit.calls.emplace_back(
          Commit::Send{static_cast<BucketIndex>(bucket - plan->buckets.begin()),
                       store->make_object(ref, {}), false, sent.delay});
    }
    apply(event::Committed{done->key(), done->function, std::move(commit)});
  }

  void give_turns() {
    for (const InvocationKey key : std::exchange(in_line, {})) apply(event::GroupAcquired{key});
  }

  InvocationPtr take(const std::string& name) {
    const auto found = std::ranges::find(running, name);
    if (found == running.end()) throw Error{name + " is not running"};
    running.erase(found);
    return invocations_.extract(invocations_.find(name)).mapped();
  }

  void TearDown() override { EXPECT_THAT(errors, IsEmpty()); }

  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store = small_store();
  std::optional<WorkflowEngine> engine;
  Time now{1000h};
  std::vector<std::string> running;
  std::vector<InvocationKey> in_line;  ///< For a serial turn.
  std::vector<std::string> errors;
  bool is_drained = false;

 private:
  void collect() {
    engine->end_turn();
    const EngineOutbox out = std::exchange(engine->out(), {});
    for (const Order& order : out.orders) {
      const auto* join = std::get_if<order::JoinGroup>(&order);
      if (join != nullptr) in_line.push_back(join->invocation->key());
      const auto* run = std::get_if<order::Run>(&order);
      if (run == nullptr) continue;
      std::string keys;
      for (const ObjectPtr& input : run->invocation->inputs) keys += "," + input->ref().key;
      const std::string& name = plan->functions[run->invocation->function].spec.name;
      invocations_.emplace(running.emplace_back(name + "(" + keys.substr(1) + ")"),
                           run->invocation);
    }
    for (const News& news : out.news) {
      is_drained = is_drained || std::holds_alternative<news::Drained>(news);
      const auto* ended = std::get_if<Ended>(&news);
      if (ended != nullptr && !ended->outcome.error.empty()) errors.push_back(ended->outcome.error);
    }
  }

  std::multimap<std::string, InvocationPtr> invocations_;
  std::uint64_t request_count_ = 0;
};

TEST_F(Watermarks, AGroupWaitsForItsOwnEarlierFiringToEndAndForNoOther) {
  load_chain({{"per_group", true}});
  put({{"a", "x1", 1s, "x"},
       {"a", "y1", 2s, "y"},
       {"a", "x2", 11s, "x"},
       {"a", "y2", 12s, "y"},
       advance("a", 20s)});
  EXPECT_THAT(running, ElementsAre("up(x1)", "up(y1)"));
  commit("up(y1)", {{"later", "y"}});
  EXPECT_THAT(running, ElementsAre("up(x1)", "aside(y)"));
  commit("aside(y)");
  EXPECT_THAT(running, ElementsAre("up(x1)", "up(y2)"));
  apply(event::GaveUp{take("up(x1)"), "it broke"});
  EXPECT_THAT(running, ElementsAre("up(y2)", "up(x2)"));
  EXPECT_THAT(std::exchange(errors, {}), ElementsAre("it broke"));
}

TEST(GroupOrders, StartNothingOfAFiringThatWasCancelledAndIsYetToLeave) {
  const RequestId first{2, 1};
  const RequestId second{2, 2};
  GroupOrder groups;
  groups.add(first, 0, "x");
  groups.add(second, 0, "x");
  order::Run run{std::make_shared<Invocation>(
      Invocation{std::make_shared<const RequestInfo>(RequestInfo{second})})};
  EXPECT_FALSE(groups.admit(run));
  groups.cancel({second, {}});
  EXPECT_TRUE(groups.remove(first).empty());
}

TEST_F(Watermarks, AFiringTakesNoSerialTurnThatAnEarlierOneMayNeed) {
  load({{.name = "put", .sends = {"a"}}, {.name = "step", .sends = {"again"}, .is_serial = true}},
       {window("a", "step", 10s, {{"per_group", true}}), {"again", "immediate", "step"}});
  put({{"a", "1", 1s}, {"a", "2", 11s}, advance("a", 20s)});
  give_turns();
  commit("step(1)", {{"again", "3"}});
  ASSERT_EQ(in_line.size(), 1U);
  give_turns();
  commit("step(3)");
  give_turns();
  EXPECT_THAT(running, ElementsAre("step(2)"));
}

TEST_F(Watermarks, NorOneThatAFiringOfAnotherTriggerMayNeed) {
  load({{.name = "put", .sends = {"a", "b"}},
        {.name = "f", .sends = {"to_g"}, .is_serial = true},
        {.name = "g", .is_serial = true}},
       {window("a", "f", 10s, {{"per_group", true}}),
        window("b", "g", 10s, {{"per_group", true}}),
        {"to_g", "immediate", "g"}});
  put({{"a", "1", 1s}, {"a", "2", 11s}, {"b", "3", 1s}, {"b", "4", 11s}});
  put({advance("a", 20s), advance("b", 20s)});
  EXPECT_EQ(in_line.size(), 2U);
  give_turns();
  commit("g(3)");
  give_turns();
  commit("g(4)");
  commit("f(1)", {{"to_g", "5"}});
  EXPECT_EQ(in_line.size(), 1U);
  give_turns();
  commit("g(5)");
  give_turns();
  EXPECT_THAT(running, ElementsAre("f(2)"));
}

TEST(GroupOrders, LeaveNoSerialLineThatAFiringWasYetToJoin) {
  const auto plan = plan_of({{.name = "f", .is_serial = true}});
  std::vector<Order> orders;
  GroupTurns turns{*plan, orders, /*is_server=*/true};
  const RequestId id{2, 1};
  const auto info = std::make_shared<const RequestInfo>(RequestInfo{id});
  turns.join(std::make_shared<Invocation>(Invocation{info, 1}), {}, false, {}, {}, true);
  turns.cancel({id, {}});
  EXPECT_TRUE(orders.empty());
  EXPECT_FALSE(turns.has_unsaved_ends());
}

TEST_F(Watermarks, AWindowFollowsTheOneUpstreamOnceItsFiringsHaveEnded) {
  load_chain();
  put({{"a", "1", 1s}, advance("a", 16s)});
  EXPECT_THAT(running, ElementsAre("up(1)"));
  commit("up(1)", {{"b", "r"}});
  EXPECT_THAT(running, ElementsAre("down(r)"));
}

TEST_F(Watermarks, ButDoesNotWaitForTheFiringsOfLaterWindows) {
  load_chain();
  put({{"a", "1", 1s}, {"a", "2", 11s}, advance("a", 30s)});
  commit("up(1)", {{"b", "r"}});
  EXPECT_THAT(running, ElementsAre("up(2)", "down(r)"));
}

TEST_F(Watermarks, AndNeverRunsAheadOfIt) {
  load_chain();
  put({{"a", "1", 1s}, advance("a", 10s)});
  commit("up(1)", {{"b", "r", 10s}, {"b", "ahead", 100s}});
  EXPECT_THAT(running, IsEmpty());
  put({advance("a", 15s)});
  EXPECT_THAT(running, ElementsAre("down(r)"));
}

TEST_F(Watermarks, ResultsAtTheStartsOfTheirWindowsAreNotLate) {
  load_chain();
  put({{"a", "1", 1s}, advance("a", 19s)});
  commit("up(1)", {{"b", "r", 0s}});
  put({{"a", "2", 19s}, advance("a", 20s)});
  commit("up(2)", {{"b", "s", 10s}});
  EXPECT_THAT(running, ElementsAre("down(r,s)"));
}

TEST_F(Watermarks, NorAreResultsWithTimesOfTheirOwn) {
  load_chain();
  put({{"a", "1", 1001s}, advance("a", 1010s)});
  commit("up(1)", {{"b", "r", 1s}});
  put({{"a", "2", 1011s}, advance("a", 1020s)});
  commit("up(2)", {{"b", "s", 2s}});
  put({{"a", "3", 1021s}, advance("a", 1030s)});
  commit("up(3)", {{"b", "t", 15s}});
  EXPECT_THAT(running, ElementsAre("down(r,s)"));
}

TEST_F(Watermarks, ADelayedResultIsWaitedForAndOtherDelaysAreNot) {
  load_chain();
  put({{"a", "1", 1s}, advance("a", 16s)});
  commit("up(1)", {{"b", "r"}, {"b", "s", {}, "", 1s}, {"later", "x", {}, "", 1h}});
  EXPECT_THAT(running, IsEmpty());
  pass(1s);
  EXPECT_THAT(running, ElementsAre("down(r,s)"));
}

TEST_F(Watermarks, IdleDoesNotFireAWindowThatOneUpstreamStillBelongsTo) {
  load_chain({}, {{"idle", 1s}});
  put({{"a", "1", 1s}, advance("a", 10s)});
  commit("up(1)", {{"b", "r", 15s}});
  put({{"a", "2", 11s}});
  for (int i = 0; i < 300; ++i) pass(200ms);
  EXPECT_THAT(running, IsEmpty());
  put({advance("a", 20s)});
  commit("up(2)", {{"b", "s"}});
  for (int i = 0; i < 300; ++i) pass(200ms);
  EXPECT_THAT(running, ElementsAre("down(r,s)"));
}

TEST_F(Watermarks, IdleUpstreamGoesOnUntilTheWindowsDownstreamHaveFired) {
  load({{.name = "put", .sends = {"a"}},
        {.name = "up", .sends = {"b"}},
        {.name = "middle", .sends = {"c"}},
        {.name = "down"}},
       {window("a", "up", 1s, {{"idle", 1s}}), window("b", "middle", 2s),
        window("c", "down", 5s, {{"lateness", 1s}})});
  put({{"a", "1", 0s}});
  pass(1s);
  commit("up(1)", {{"b", "r"}});
  pass(1s);
  commit("middle(r)", {{"c", "s"}});
  pass(3999ms);
  EXPECT_THAT(running, IsEmpty());
  pass(1ms);
  commit("down(s)");
  pass(1h);
  put({{"a", "in time", 6s}});
}

TEST_F(Watermarks, WhatComesByWayOfALateBucketHoldsNothingBack) {
  load({{.name = "put", .sends = {"a"}},
        {.name = "up", .sends = {"b"}},
        {.name = "fix", .sends = {"b"}},
        {.name = "down"}},
       {window("a", "up", 10s, {{"late", "rest"}}),
        {"rest", "by_batch_size", "fix", {{"size", 1}}},
        window("b", "down", 20s)});
  put({advance("a", 10s), {"a", "1", 1s}});
  commit("fix(1)", {{"b", "r", 1s}});
  put({advance("a", 20s)});
  EXPECT_THAT(running, ElementsAre("down(r)"));
}

TEST_F(Watermarks, SeveralInputsGiveTheirLowest) {
  load({{.name = "put", .sends = {"a", "b", "c"}},
        {.name = "left", .sends = {"c"}},
        {.name = "right", .sends = {"c"}},
        {.name = "join"}},
       {window("a", "left", 10s), window("b", "right", 10s), window("c", "join", 10s)});
  put({{"a", "1", 1s}, {"c", "call", 2s}, advance("a", 50s)});
  commit("left(1)", {{"c", "l"}});
  put({{"b", "2", 1s}, advance("b", 10s)});
  commit("right(2)", {{"c", "r"}});
  EXPECT_THAT(running, IsEmpty());
  put({advance("c", 10s)});
  EXPECT_THAT(running, ElementsAre("join(call,l,r)"));
}

TEST_F(Watermarks, WindowsThatFeedEachOtherDoNotWaitForEachOther) {
  load({{.name = "put", .sends = {"a"}},
        {.name = "up", .sends = {"b"}},
        {.name = "down", .sends = {"a"}}},
       {window("a", "up", 10s), window("b", "down", 10s)});
  put({{"a", "1", 1s}, {"a", "2", 11s}, advance("a", 20s)});
  commit("up(1)", {{"b", "r"}});
  commit("up(2)", {{"b", "s"}});
  EXPECT_THAT(running, ElementsAre("down(r)"));
}

TEST_F(Watermarks, AWindowGetsWhatAnEarlierOneCarriesToItWhichMovesNoWatermark) {
  load({{.name = "put", .sends = {"a"}}, {.name = "fold", .sends = {"a"}}},
       {window("a", "fold", 10s)});
  put({{"a", "1", 1s}, {"a", "3", 21s}, advance("a", 30s)});
  EXPECT_THAT(running, ElementsAre("fold(1)"));
  commit("fold(1)", {{"a", "c", 10s}, {"a", "far", 500s}});
  commit("fold(c)", {{"a", "d", 20s}});
  commit("fold(3,d)", {{"a", "e", 30s}});
  EXPECT_THAT(running, IsEmpty());
  apply(event::Drain{});
  commit("fold(e)", {{"a", "f", 600s}});
  commit("fold(far)");
  EXPECT_FALSE(is_drained);
  commit("fold(f)");
  EXPECT_TRUE(is_drained);
}

TEST_F(Watermarks, OnlyEventTimeTriggersHearOfAnAdvance) {
  load({{.name = "put", .sends = {"a"}}, {.name = "count"}, {.name = "each"}},
       {window("a", "count", 10s),
        {"a", "immediate", "each"},
        {"a", "by_batch_size", "each", {{"size", 2}}}});
  put({{"a", "1", 1s}, advance("a", 10s), advance("a", 0s)});
  EXPECT_THAT(running, ElementsAre("each(1)", "count(1)"));
}

TEST_F(Watermarks, ADrainResetsEvenThoseWithNoOpenWindow) {
  load_chain();
  put({advance("a", 100s)});
  apply(event::Drain{});
  put({{"a", "1", 1s}, advance("a", 10s)});
  commit("up(1)", {{"b", "r"}});
  EXPECT_THAT(running, IsEmpty());
}

TEST_F(Watermarks, TheSlowestPartitionThatHoldsDecides) {
  load_source();
  begin("", SourceRead{"in", "", {"p", "q"}});
  put({{"a", "1", 1s}, {"a", "2", 50s}}, SourceRead{"in", "p"});
  put({{"a", "3", 2s}}, SourceRead{"in", "q"});
  put({advance("a", 90s)});
  EXPECT_THAT(running, IsEmpty());
  put({advance("a", 10s)}, SourceRead{"in", "q"});
  commit("count(1,3)");
  begin("", SourceRead{"in", "", {}, {"q"}});
  EXPECT_THAT(running, IsEmpty());
  begin("", SourceRead{"in", "", {}, {"p"}});
  EXPECT_THAT(running, ElementsAre("count(2)"));
}

TEST_F(Watermarks, APartitionHoldsUntilTheEventsOfTheRequestsBeforeItsRelease) {
  load_source();
  put({{"a", "1", 1s}, advance("a", 50s)}, SourceRead{"in", "p", {"p", "q"}});
  begin("slow", SourceRead{"in", "q"});
  begin("last", SourceRead{"in", "q", {}, {"q"}});
  commit("put(slow)", {{"a", "2", 2s}});
  commit("put(last)", {{"a", "3", 3s}});
  EXPECT_THAT(running, ElementsAre("count(1,2,3)"));
}

TEST_F(Watermarks, APartitionThatItsSourceNoLongerKnowsHoldsNothing) {
  load_source();
  put({{"a", "1", 1s}, advance("a", 50s)}, SourceRead{"in", "p", {"p", "q", "gone"}});
  begin("", SourceRead{.source = "in", .known = std::vector<std::string>{"p", "q"}});
  EXPECT_THAT(running, IsEmpty());
  put({advance("a", 10s)}, SourceRead{"in", "q"});
  pass(1ms);
  EXPECT_THAT(running, ElementsAre("count(1)"));
}

TEST_F(Watermarks, ASourceThatIsYetToNameItsPartitionsHoldsEverything) {
  load_source({"in", "other"});
  put({{"a", "1", 1s}, advance("a", 50s)}, SourceRead{"in", "p", {"p"}});
  EXPECT_THAT(running, IsEmpty());
  begin("", SourceRead{"other"});
  EXPECT_THAT(running, ElementsAre("count(1)"));
}

TEST_F(Watermarks, UnlessCallsTakeItsPlace) {
  load_source();
  put({{"a", "1", 1s}, advance("a", 50s)});
  EXPECT_THAT(running, ElementsAre("count(1)"));
}

TEST_F(Watermarks, ManyGroupsArePacedAndPassNoLimitOfADrain) {
  constexpr int groups = 5000;
  load({{.name = "put", .sends = {"a"}}, {.name = "count"}},
       {window("a", "count", 10s, {{"per_group", true}})}, {}, 10);
  std::vector<Sent> sends;
  for (int i = 0; i < groups; ++i) sends.push_back({"a", std::to_string(i), 1s, std::to_string(i)});
  put(sends);
  apply(event::Drain{});
  for (int i = 0; i < groups; ++i) {
    ASSERT_LE(running.size(), 1010U);
    commit("count(" + std::to_string(i) + ")");
    pass(0s);
  }
  EXPECT_TRUE(is_drained);
}

}  // namespace
}  // namespace sakia::impl
