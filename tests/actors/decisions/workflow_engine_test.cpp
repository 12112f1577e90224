#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Keys = std::vector<std::string>;

/// Plays the scheduler and the functions. Invocations read as "function(key,key)".
class WorkflowEngineTest : public testing::Test {
 protected:
  struct Sent {
    std::string bucket;
    std::string key;
    std::optional<Time> event_time{};
    Duration delay{};
  };

  void load(std::vector<FunctionSpec> functions, std::vector<TriggerSpec> triggers,
            std::uint64_t max_invocations = 1000) {
    plan = plan_of(std::move(functions), std::move(triggers), max_invocations);
    engine.emplace(plan, store, 2);
    engine->advance(now);
  }

  void apply(Event event) {
    engine->apply(std::move(event));
    collect();
  }

  void pass(Duration duration) {
    engine->advance(now += duration);
    collect();
  }

  RequestId begin(const std::string& key = "", std::optional<Duration> timeout = {}) {
    const RequestId id{1, ++request_count};
    apply(event::StartRequest{std::make_shared<const Checkpoint>(Checkpoint{
        .request = id,
        .timeout = timeout.value_or(Duration::max()),
        .calls = {{plan->functions[0].spec.name, {store->make_object({.key = key}, {})}}}})});
    return id;
  }

  void commit(const std::string& invocation, const std::vector<Sent>& sends = {}) {
    const InvocationPtr done = take(invocation);
    Commit commit;
    for (const Sent& sent : sends) {
      const auto bucket = std::find_if(plan->buckets.begin(), plan->buckets.end(),
                                       [&](const BucketPlan& b) { return b.name == sent.bucket; });
      commit.calls.emplace_back(
          Commit::Send{static_cast<BucketIndex>(bucket - plan->buckets.begin()),
                       store->make_object({.key = sent.key, .event_time = sent.event_time}, {}),
                       false, sent.delay});
    }
    apply(event::Committed{done->key(), done->function, std::move(commit)});
  }

  void give_up(const std::string& invocation) {
    apply(event::GaveUp{take(invocation), "it broke"});
  }

  [[nodiscard]] Keys running() const {
    Keys names;
    for (const InvocationPtr& invocation : unfinished) names.push_back(describe(*invocation));
    return names;
  }

  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store = small_store();
  std::optional<WorkflowEngine> engine;
  Time now{1000h};
  std::uint64_t request_count = 0;
  std::vector<InvocationPtr> unfinished;
  Keys ends;  ///< "ok" or the error of each request, and "drained".

 private:
  [[nodiscard]] std::string describe(const Invocation& invocation) const {
    std::string keys;
    for (const ObjectPtr& input : invocation.inputs) keys += "," + input->ref().key;
    return plan->functions[invocation.function].spec.name + "(" + keys.erase(0, 1) + ")";
  }

  InvocationPtr take(const std::string& name) {
    const auto found = std::find_if(unfinished.begin(), unfinished.end(),
                                    [&](const auto& other) { return describe(*other) == name; });
    if (found == unfinished.end()) throw Error{name + " is not running"};
    InvocationPtr taken = *found;
    unfinished.erase(found);
    return taken;
  }

  void collect() {
    EngineOutbox out = std::exchange(engine->out(), {});
    for (const Order& order : out.orders) {
      if (const auto* run = std::get_if<order::Run>(&order)) unfinished.push_back(run->invocation);
      const auto* cancel = std::get_if<order::Cancel>(&order);
      std::erase_if(unfinished, [&](const InvocationPtr& i) {
        return cancel && i->request->id == cancel->request &&
               cancel->function.value_or(i->function) == i->function;
      });
    }
    for (const News& news : out.news) {
      if (std::holds_alternative<news::Drained>(news)) ends.emplace_back("drained");
      if (const auto* ended = std::get_if<Ended>(&news)) {
        ends.push_back(ended->outcome.error.empty() ? "ok" : ended->outcome.error);
      }
    }
  }
};

TEST_F(WorkflowEngineTest, AGroupWaitsOnlyForWhatCanReachIt) {
  load({{.name = "split", .sends = {"parts", "aside"}},
        {.name = "map", .sends = {"pairs"}},
        {.name = "idle"},
        {.name = "reduce"}},
       {{"parts", "immediate", "map"},
        {"aside", "immediate", "idle"},
        {"pairs", "dynamic_group", "reduce"}});
  begin();
  commit("split()", {{"parts", "1"}, {"parts", "2"}, {"aside", "x"}});
  commit("map(2)", {{"pairs", "b"}});
  EXPECT_THAT(running(), ElementsAre("map(1)", "idle(x)"));
  commit("map(1)", {{"pairs", "a"}});
  EXPECT_THAT(running(), ElementsAre("idle(x)", "reduce(a,b)"));
  commit("reduce(a,b)");
  EXPECT_THAT(ends, IsEmpty());
  commit("idle(x)");
  EXPECT_THAT(ends, ElementsAre("ok"));
  EXPECT_EQ(store->budget().census->objects, 0);
}

TEST_F(WorkflowEngineTest, OfGroupsThatBlockEachOtherTheOldestClosesAndNotOneBehindThem) {
  load({{.name = "start", .sends = {"a", "b", "last"}},
        {.name = "fa", .sends = {"b", "last"}},
        {.name = "fb", .sends = {"a"}},
        {.name = "end"}},
       {{"a", "dynamic_group", "fa"},
        {"b", "dynamic_group", "fb"},
        {"last", "dynamic_group", "end"}});
  begin();
  commit("start()", {{"last", "0"}, {"b", "1"}, {"a", "2"}});
  EXPECT_THAT(running(), ElementsAre("fb(1)"));
  commit("fb(1)", {{"a", "3"}});
  commit("fa(2,3)", {{"last", "4"}});
  EXPECT_THAT(running(), ElementsAre("end(0,4)"));
}

TEST_F(WorkflowEngineTest, TheGroupsOfOneBucketCloseTogetherInACycle) {
  load(
      {{.name = "start", .sends = {"a", "b"}},
       {.name = "fa", .sends = {"b"}},
       {.name = "fb", .sends = {"a"}},
       {.name = "show"}},
      {{"a", "dynamic_group", "fa"}, {"a", "dynamic_group", "show"}, {"b", "dynamic_group", "fb"}});
  begin();
  commit("start()", {{"a", "1"}, {"b", "2"}});
  EXPECT_THAT(running(), ElementsAre("fa(1)", "show(1)"));
}

TEST_F(WorkflowEngineTest, AGroupBehindASetThatCannotFillDoesNotFire) {
  load({{.name = "start", .sends = {"set", "all"}},
        {.name = "pair", .sends = {"all"}},
        {.name = "end"}},
       {{"all", "dynamic_group", "end"}, {"set", "by_set", "pair", {{"keys", Keys{"x", "y"}}}}});
  begin();
  commit("start()", {{"all", "0"}, {"set", "x"}});
  EXPECT_THAT(running(), IsEmpty());
  EXPECT_THAT(ends, ElementsAre(AllOf(HasSubstr("\"set\""), HasSubstr("\"y\""))));
}

TEST_F(WorkflowEngineTest, AQuorumCancelsOnlyTheProducersThatSendNowhereElse) {
  load({{.name = "ask", .sends = {"plain", "audited"}},
        {.name = "vote", .sends = {"votes"}},
        {.name = "audit", .sends = {"votes", "log"}},
        {.name = "count"}},
       {{"plain", "immediate", "vote"},
        {"audited", "immediate", "audit"},
        {"votes", "redundant", "count", {{"k", 1}, {"n", 4}}}});
  begin();
  commit("ask()", {{"plain", "1"}, {"plain", "2"}, {"plain", "3"}, {"audited", "4"}});
  give_up("vote(3)");
  commit("vote(2)", {{"votes", "yes"}});
  EXPECT_THAT(running(), ElementsAre("audit(4)", "count(yes)"));
  commit("audit(4)", {{"votes", "late"}});
  commit("count(yes)");
  EXPECT_THAT(ends, ElementsAre("ok"));
}

TEST_F(WorkflowEngineTest, OnFailureGetsTheInputsAndThenTheError) {
  load({{.name = "pay", .on_failure = "unpaid"}, {.name = "refund"}},
       {{"unpaid", "immediate", "refund"}});
  begin("order");
  give_up("pay(order)");
  EXPECT_THAT(running(), ElementsAre("refund(order)", "refund(error)"));
  EXPECT_EQ(unfinished.back()->inputs.front()->payload().bytes(), "it broke");
}

TEST_F(WorkflowEngineTest, AFailureThatIsHandledDoesNotFailAnEmptyQuorum) {
  load({{.name = "vote", .sends = {"votes"}, .on_failure = "lost"}, {.name = "count"}},
       {{"votes", "redundant", "count", {{"k", 1}, {"n", 1}}}});
  begin();
  give_up("vote()");
  EXPECT_THAT(ends, ElementsAre("ok"));
}

TEST_F(WorkflowEngineTest, ADeadlineNamesWhatWasRunningAndCancelsIt) {
  load({{.name = "slow"}}, {});
  begin("", 2s);
  pass(1999ms);
  EXPECT_THAT(ends, IsEmpty());
  pass(1ms);
  EXPECT_THAT(ends, ElementsAre(AllOf(HasSubstr("2s"), HasSubstr("\"slow\""))));
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(WorkflowEngineTest, HopsInPlaceCountTowardsMaxInvocations) {
  load({{.name = "spin", .sends = {"again"}}}, {{"again", "immediate", "spin"}}, 10);
  begin();
  EXPECT_EQ(unfinished.front()->hop_budget, 9);
  apply(event::Continued{0, unfinished.at(0), 9});
  EXPECT_THAT(ends, IsEmpty());
  commit("spin()", {{"again", ""}});
  EXPECT_THAT(ends, ElementsAre(HasSubstr("max_invocations")));
}

TEST_F(WorkflowEngineTest, AGroupWaitsForADelayedObject) {
  load({{.name = "split", .sends = {"pairs", "later"}},
        {.name = "map", .sends = {"pairs"}},
        {.name = "reduce"}},
       {{"later", "immediate", "map"}, {"pairs", "dynamic_group", "reduce"}});
  begin();
  commit("split()", {{"pairs", "a"}, {"pairs", "b", {}, 1s}, {"later", "x", {}, 2s}});
  pass(1999ms);
  EXPECT_THAT(running(), IsEmpty());
  pass(1ms);
  commit("map(x)", {{"pairs", "c"}, {"pairs", "d", {}, 1s}});
  EXPECT_THAT(running(), IsEmpty());
  pass(1s);
  EXPECT_THAT(running(), ElementsAre("reduce(a,b,c,d)"));
}

TEST_F(WorkflowEngineTest, NothingDelayedFiresAfterACancel) {
  load({{.name = "start", .sends = {"later"}}, {.name = "end"}}, {{"later", "immediate", "end"}});
  const RequestId request = begin();
  commit("start()", {{"later", "x", {}, 1s}});
  apply(event::Cancel{request});
  pass(2s);
  EXPECT_THAT(running(), IsEmpty());
  EXPECT_THAT(ends, ElementsAre(HasSubstr("cancelled")));
  EXPECT_EQ(store->budget().census->objects, 0U);
}

TEST_F(WorkflowEngineTest, ADrainFiresUpstreamFirst) {
  load({{.name = "put", .sends = {"first", "second"}},
        {.name = "up", .sends = {"second"}},
        {.name = "down"}},
       {{"second", "by_batch_size", "down", {{"size", 9}}},
        {"first", "by_time", "up", {{"window", 1h}}}});
  begin();
  commit("put()", {{"second", "a"}, {"first", "b"}});
  apply(event::Drain{});
  commit("up(b)", {{"second", "c"}});
  commit("down(a,c)");
  EXPECT_THAT(ends, ElementsAre("ok", "ok", "ok", "drained"));
}

TEST_F(WorkflowEngineTest, ADrainOfACycleEndsUnderOneLimit) {
  load({{.name = "again", .sends = {"batch"}}},
       {{"batch", "by_batch_size", "again", {{"size", 2}}}}, 3);
  begin();
  commit("again()", {{"batch", "x"}});
  apply(event::Drain{});
  while (!unfinished.empty()) commit("again(x)", {{"batch", "x"}});
  EXPECT_THAT(ends, ElementsAre("ok", "ok", "ok", "ok", HasSubstr("max_invocations"), "drained"));
}

class EventTimeTest : public WorkflowEngineTest {
 protected:
  void SetUp() override {
    load({{.name = "put", .sends = {"events"}}, {.name = "count"}, {.name = "late"}},
         {{"events", "by_time", "count", {{"window", 1s}, {"event_time", true}, {"late", "rest"}}},
          {"rest", "immediate", "late"}});
    begin("older");
    begin("newer");
    commit("put(newer)", {{"events", "b", Time{5s}}});
  }
};

TEST_F(EventTimeTest, AnEventIsNotLateBecauseItsRequestWasOvertaken) {
  pass(900ms);
  commit("put(older)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

TEST_F(EventTimeTest, AWindowHasItsObjectsInTheOrderOfTheirRequests) {
  commit("put(older)", {{"events", "a", Time{5s}}});
  apply(event::Drain{});
  ASSERT_THAT(running(), ElementsAre("count(a,b)"));
  const auto& inputs = unfinished.front()->inputs;
  EXPECT_LT(inputs[0]->ref().id, inputs[1]->ref().id);
}

TEST_F(EventTimeTest, HoweverSlowThatRequestIs) {
  pass(1h);
  commit("put(older)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

/// `put` can send events itself, or through `parse`. `other` cannot.
class StreamTest : public WorkflowEngineTest {
 protected:
  void load_with(Settings more = {}, std::size_t most_firings = limits::active_firings) {
    Settings settings{{"window", 1s}, {"event_time", true}};
    settings.values.merge(more.values);
    plan = plan_of({{.name = "put", .sends = {"events", "parts", "others", "batch", "loop"}},
                    {.name = "parse", .sends = {"events", "parsed"}},
                    {.name = "again", .sends = {"loop", "parts"}},
                    {.name = "look_up", .sends = {"events"}},
                    {.name = "other"},
                    {.name = "count", .max_concurrency = 1}},
                   {{"events", "by_time", "count", settings},
                    {"parts", "immediate", "parse"},
                    {"parsed", "immediate", "look_up"},
                    {"loop", "immediate", "again"},
                    {"others", "immediate", "other"},
                    {"batch", "by_batch_size", "parse", {{"size", 1}}}});
    engine.emplace(plan, store, 2, Host::embedded, most_firings);
    engine->advance(now);
  }

  void send(const std::string& key, Duration time) {
    begin(key);
    commit("put(" + key + ")", {{"events", key, Time{time}}});
  }
};

TEST_F(StreamTest, LateObjectsFailARequestThatSaysWhy) {
  load_with();
  send("a", 2001ms);
  begin("b");
  commit("put(b)", {{"events", "b", Time{1999ms}}, {"events", "c", Time{5ms}}});
  EXPECT_THAT(ends, ElementsAre("ok", "ok",
                                AllOf(HasSubstr("2 late objects"), HasSubstr(R"(key "b")"),
                                      HasSubstr("1999 ms"), HasSubstr("watermark of 2001 ms"))));
}

TEST_F(StreamTest, UnlessTheyAreToBeDropped) {
  load_with({{"drop_late", true}});
  send("a", 2001ms);
  send("b", 1999ms);
  EXPECT_THAT(ends, ElementsAre("ok", "ok"));
}

TEST_F(StreamTest, ALateBucketThatNoTriggerWatchesDropsNothing) {
  load_with({{"late", "nowhere"}});
  send("a", 2001ms);
  send("b", 1999ms);
  EXPECT_THAT(ends, ElementsAre("ok", "ok", HasSubstr(R"(late bucket "nowhere" a trigger)")));
}

TEST_F(StreamTest, WorkThatCannotSendHoldsNothingBack) {
  load_with();
  begin("busy");
  commit("put(busy)", {{"others", "x"}});
  begin("delayed");
  commit("put(delayed)", {{"parts", "y", {}, 1h}});
  send("a", 0s);
  send("b", 1s);
  EXPECT_THAT(running(), ElementsAre("other(x)", "count(a)"));
}

TEST_F(StreamTest, ARequestThatWakesDoesNotOvertakeThoseThatBeganMeanwhile) {
  load_with();
  begin("delayed");
  commit("put(delayed)", {{"events", "b", Time{5s}, 1s}});
  begin("slow");
  pass(2s);
  commit("put(slow)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

TEST_F(StreamTest, InvocationsOfOneRequestMayOvertakeEachOther) {
  load_with();
  begin();
  commit("put()", {{"parts", "1"}, {"parts", "2"}, {"parts", "3"}});
  commit("parse(3)", {{"events", "d", Time{9s}}});
  commit("parse(1)", {{"events", "a", Time{1s}}, {"events", "c", Time{5s}}});
  commit("parse(2)", {{"events", "b", Time{1s}}});
  commit("count(a,b)");
  EXPECT_THAT(running(), ElementsAre("count(c)"));
  EXPECT_THAT(ends, ElementsAre("ok", "ok"));
}

TEST_F(StreamTest, AlsoOverSeveralStages) {
  load_with();
  begin();
  commit("put()", {{"parts", "1"}, {"parts", "2"}});
  commit("parse(2)", {{"parsed", "2"}});
  commit("look_up(2)", {{"events", "b", Time{9s}}});
  commit("parse(1)", {{"parsed", "1"}});
  commit("look_up(1)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

TEST_F(StreamTest, ALoopDoesNotHoldItsOwnObjectsUntilItEnds) {
  load_with();
  begin();
  commit("put()", {{"loop", "1"}});
  commit("again(1)", {{"loop", "2"}, {"parts", "1"}});
  commit("parse(1)", {{"events", "a", Time{1s}}, {"events", "b", Time{9s}}});
  commit("again(2)", {{"loop", "3"}});
  EXPECT_THAT(running(), ElementsAre("again(3)", "count(a)"));
}

TEST_F(StreamTest, ObjectsThatHaveWaitedAndAreRefusedFailOneRequest) {
  load_with();
  begin("slow");
  begin();
  commit("put()", {{"events", "a"}, {"events", "b"}, {"events", "c"}});
  commit("put(slow)");
  EXPECT_THAT(ends,
              ElementsAre("ok", "ok", AllOf(HasSubstr("no event time"), HasSubstr("2 more"))));
}

TEST_F(StreamTest, WindowsGoOnFiringAfterTheSystemClockIsSetAhead) {
  load_with();
  send("a", now.time_since_epoch());
  engine->set_clock_lag(48h);
  send("b", now.time_since_epoch() + 48h);
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

TEST_F(StreamTest, ABatchOnTheWayToAWindowKeepsTheOrderToo) {
  load_with();
  begin("older");
  begin("newer");
  commit("put(newer)", {{"batch", "b"}});
  commit("put(older)", {{"batch", "a"}});
  commit("parse(b)", {{"events", "b", Time{5s}}});
  commit("parse(a)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("count(a)"));
}

TEST_F(StreamTest, IdleCountsNeitherABacklogNorAPauseNorAFrozenNode) {
  load_with({{"idle", 2s}});
  send("a", 0s);
  pass(1s);
  begin("slow");
  pass(1h);
  commit("put(slow)");
  apply(event::Control{std::make_shared<const Controls>(Controls{.is_paused = true})});
  pass(1h);
  apply(event::Control{std::make_shared<const Controls>()});
  pass(999ms);
  EXPECT_THAT(running(), IsEmpty());
  pass(1ms);
  commit("count(a)");

  send("b", 1s);
  pass(1h);  // With no turn in between.
  EXPECT_THAT(running(), IsEmpty());
  pass(2s);
  EXPECT_THAT(running(), ElementsAre("count(b)"));
}

TEST_F(StreamTest, WindowsReachAFunctionThatRunsAloneInOrder) {
  load_with();
  for (int i = 0; i < 5; ++i) send(std::to_string(i), i * 1s);
  EXPECT_THAT(running(), ElementsAre("count(0)"));
  give_up("count(0)");
  EXPECT_THAT(running(), ElementsAre("count(1)"));
  apply(event::Cancel{{2, 3}});
  apply(event::Cancel{{2, 2}});
  EXPECT_THAT(running(), ElementsAre("count(3)"));
}

TEST_F(StreamTest, ObjectsWaitWhileTheMostFiringsAreActive) {
  load_with({}, 2);
  begin();
  commit("put()", {{"batch", "a"}, {"batch", "b"}, {"batch", "c"}, {"batch", "d"}});
  EXPECT_THAT(running(), ElementsAre("parse(a)", "parse(b)"));
  commit("parse(b)");
  EXPECT_THAT(running(), ElementsAre("parse(a)", "parse(c)"));
  apply(event::Drain{});
  for (const char* name : {"parse(a)", "parse(c)", "parse(d)"}) commit(name);
  EXPECT_EQ(ends.back(), "drained");
}

TEST_F(StreamTest, ASendThatIsDelayedPastTheDeadlineIsRefusedWithItsWholeCommit) {
  load_with();
  begin("a", 1min);
  commit("put(a)", {{"others", "x"}, {"parts", "y", {}, 2min}});
  EXPECT_THAT(ends,
              ElementsAre(AllOf(HasSubstr(R"("put")"), HasSubstr("past the request's deadline"))));
  EXPECT_THAT(running(), IsEmpty());
}

}  // namespace
}  // namespace sakia::impl
