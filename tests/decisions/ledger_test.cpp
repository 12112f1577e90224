#include "buckets/ledger.hpp"
#include "tests/decisions/plans.hpp"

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
class LedgerTest : public testing::Test {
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
    ledger.emplace(plan, store, 2);
    ledger->advance(now);
  }

  void apply(Event event) {
    ledger->apply(std::move(event));
    collect();
  }

  void pass(Duration duration) {
    ledger->advance(now += duration);
    collect();
  }

  RequestId begin(const std::string& key = "", std::optional<Duration> timeout = {}) {
    const RequestId id{1, ++request_count};
    apply(event::Begin{id, 0, {store->make_object({.key = key}, {})}, {}, timeout});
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
  std::optional<Ledger> ledger;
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
    LedgerOutbox out = std::exchange(ledger->out(), {});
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
      const auto* outcome = std::get_if<Outcome>(&news);
      if (outcome != nullptr) ends.push_back(outcome->error.empty() ? "ok" : outcome->error);
    }
  }
};

TEST_F(LedgerTest, AGroupWaitsOnlyForWhatCanReachIt) {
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

TEST_F(LedgerTest, OfGroupsThatBlockEachOtherTheOldestClosesAndNotOneBehindThem) {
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

TEST_F(LedgerTest, TheGroupsOfOneBucketCloseTogetherInACycle) {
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

TEST_F(LedgerTest, AGroupBehindASetThatCannotFillDoesNotFire) {
  load({{.name = "start", .sends = {"set", "all"}},
        {.name = "pair", .sends = {"all"}},
        {.name = "end"}},
       {{"all", "dynamic_group", "end"}, {"set", "by_set", "pair", {{"keys", Keys{"x", "y"}}}}});
  begin();
  commit("start()", {{"all", "0"}, {"set", "x"}});
  EXPECT_THAT(running(), IsEmpty());
  EXPECT_THAT(ends, ElementsAre(AllOf(HasSubstr("\"set\""), HasSubstr("\"y\""))));
}

TEST_F(LedgerTest, AQuorumCancelsOnlyTheProducersThatSendNowhereElse) {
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

TEST_F(LedgerTest, OnFailureGetsTheInputsAndThenTheError) {
  load({{.name = "pay", .on_failure = "unpaid"}, {.name = "refund"}},
       {{"unpaid", "immediate", "refund"}});
  begin("order");
  give_up("pay(order)");
  EXPECT_THAT(running(), ElementsAre("refund(order)", "refund(error)"));
  EXPECT_EQ(unfinished.back()->inputs.front()->payload().bytes(), "it broke");
}

TEST_F(LedgerTest, AFailureThatIsHandledDoesNotFailAnEmptyQuorum) {
  load({{.name = "vote", .sends = {"votes"}, .on_failure = "lost"}, {.name = "count"}},
       {{"votes", "redundant", "count", {{"k", 1}, {"n", 1}}}});
  begin();
  give_up("vote()");
  EXPECT_THAT(ends, ElementsAre("ok"));
}

TEST_F(LedgerTest, ADeadlineNamesWhatWasRunningAndCancelsIt) {
  load({{.name = "slow"}}, {});
  begin("", 2s);
  pass(1999ms);
  EXPECT_THAT(ends, IsEmpty());
  pass(1ms);
  EXPECT_THAT(ends, ElementsAre(AllOf(HasSubstr("2s"), HasSubstr("\"slow\""))));
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(LedgerTest, HopsInPlaceCountTowardsMaxInvocations) {
  load({{.name = "spin", .sends = {"again"}}}, {{"again", "immediate", "spin"}}, 10);
  begin();
  EXPECT_EQ(unfinished.front()->hop_budget, 9);
  apply(event::Continued{0, unfinished.at(0), 9});
  EXPECT_THAT(ends, IsEmpty());
  commit("spin()", {{"again", ""}});
  EXPECT_THAT(ends, ElementsAre(HasSubstr("max_invocations")));
}

TEST_F(LedgerTest, AGroupWaitsForADelayedObject) {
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

TEST_F(LedgerTest, NothingDelayedFiresAfterACancel) {
  load({{.name = "start", .sends = {"later"}}, {.name = "end"}}, {{"later", "immediate", "end"}});
  const RequestId request = begin();
  commit("start()", {{"later", "x", {}, 1s}});
  apply(event::Cancel{request});
  pass(2s);
  EXPECT_THAT(running(), IsEmpty());
  EXPECT_THAT(ends, ElementsAre(HasSubstr("cancelled")));
  EXPECT_EQ(store->budget().census->objects, 0U);
}

TEST_F(LedgerTest, ADrainFiresUpstreamFirst) {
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

TEST_F(LedgerTest, ADrainOfACycleEndsUnderOneLimit) {
  load({{.name = "again", .sends = {"batch"}}},
       {{"batch", "by_batch_size", "again", {{"size", 2}}}}, 3);
  begin();
  commit("again()", {{"batch", "x"}});
  apply(event::Drain{});
  while (!unfinished.empty()) commit("again(x)", {{"batch", "x"}});
  EXPECT_THAT(ends, ElementsAre("ok", "ok", "ok", "ok", HasSubstr("max_invocations"), "drained"));
}

class EventTimeTest : public LedgerTest {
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

TEST_F(EventTimeTest, ButASlowRequestHoldsTheOthersBackOnlySoLong) {
  pass(limits::reorder_time);
  commit("put(older)", {{"events", "a", Time{1s}}});
  EXPECT_THAT(running(), ElementsAre("late(a)"));
}

}  // namespace
}  // namespace sakia::impl
