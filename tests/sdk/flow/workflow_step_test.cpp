// Workflows of buckets and triggers as steps of others.
#include "tests/sdk/runtime/support.hpp"

#include <sakia/compose.hpp>
#include <sakia/flow.hpp>
#include <sakia/trigger.hpp>

#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

SAKIA_FUNCTION(in_the_program, ctx) { ctx.reply("linked"); }

namespace {

class WorkflowSteps : public InFolder {
 protected:
  static constexpr sakia::Bucket<int> parts{"parts"};

  /// Replies with the sum of the squares from 1 to each input. It uses every kind of name.
  static sakia::Workflow squares() {
    sakia::Workflow flow{"squares"};
    flow.collection("seen", sakia::Consistency::strong);
    const auto split = [](Context& ctx, std::span<const int> ends) {
      if (ends.front() < 0) throw sakia::Fatal{"it is negative"};
      ctx.send("kept", ctx.function_name(), {.key = "name"});
      for (const int end : ends) {
        for (int n = 1; n <= end; ++n) ctx.call_value("square", n, {.reply_to = "parts"});
      }
    };
    const auto add = [](Context& ctx, std::span<const int> terms) {
      if (ctx.get("kept", "name")->text() != "split") throw sakia::Fatal{"wrong name"};
      const auto before = ctx.collection("seen").get("runs");
      ctx.collection("seen").put_value("runs", before ? before->as<int>() + 1 : 1);
      ctx.reply_value(std::accumulate(terms.begin(), terms.end(), 0));
    };
    const auto runs = [](Context& ctx) { ctx.reply(*ctx.collection("seen").get("runs")); };
    flow.function("split", split).sends(parts, "kept");
    flow.function("square", [](Context& ctx, int n) { ctx.reply_value(n * n); });
    flow.function("add", add).on(parts, sakia::dynamic_group()).writes("seen");
    flow.function("runs", runs).reads("seen");
    return flow;
  }

  /// Replies with each input's key and bytes.
  static sakia::Workflow shows() {
    sakia::Workflow flow{"shows"};
    flow.function("show", [](Context& ctx) {
      for (const sakia::Object& input : ctx.inputs()) {
        ctx.reply(std::string{input.key()}.append(input.group()).append("=").append(input.text()));
      }
    });
    return flow;
  }

  static int runs_of(const sakia::App& app, const std::string& step) {
    return app.call("", {.entry = step + "/runs"}).get().as<int>();
  }

  sakia::Runtime runtime_{{.data_folder = folder_}};
};

TEST_F(WorkflowSteps, AFlowUsesOneTwiceAndForEachElement) {
  const sakia::Flow flow{"test", [](sakia::Value<std::vector<int>> ends) {
                           auto sums = sakia::each(ends, [](auto end) {
                             return sakia::step<int>(squares(), sakia::step<int>(squares(), end),
                                                     1);
                           });
                           return sums;
                         }};
  const sakia::App app = runtime_.load(flow);
  const sakia::Result result = app.call(sakia::Input::value(std::vector{2, 1, 3})).get();
  EXPECT_THAT(result.as<std::vector<int>>(), ElementsAre(55 + 1, 1 + 1, 1015 + 1));
  EXPECT_EQ(runs_of(app, "squares"), 3);
  EXPECT_EQ(runs_of(app, "squares_2"), 3);
  EXPECT_THAT(app.call(sakia::Input::value(std::vector{-1})).wait().error(),
              AllOf(HasSubstr("squares/split"), HasSubstr("it is negative")));
}

TEST_F(WorkflowSteps, AFlowGivesTextInOrderWithNoLabels) {
  const sakia::Flow flow{"test", [](sakia::Value<std::string> text) {
                           const auto once = sakia::step<std::string>("once", shows(), text);
                           const auto done = sakia::step<void>(shows(), text);
                           return sakia::step<std::string>(shows(), once, done, "b", text);
                         }};
  const std::string large(100'000, 'a');
  EXPECT_TRUE(runtime_.load(flow).call(large).get().text() == "==" + large + "=b=" + large);
}

TEST_F(WorkflowSteps, AWorkflowUsesOneTwiceBesideBucketsOfTheSameNames) {
  sakia::Workflow both{"both"};
  const auto split = [](Context& ctx, int end) {
    ctx.send_value("kept", end, {.key = "a"});
    ctx.send_value("kept", end + 1, {.key = "b"});
  };
  const auto add = [](Context& ctx) {
    for (const sakia::Object& sum : ctx.inputs()) ctx.reply(std::to_string(sum.as<int>()) + ";");
  };
  both.function("split", split).sends("kept");
  sakia::add_step(both, "left", squares(), {.reply_to = "parts"}).on("kept", sakia::by_name("a"));
  sakia::add_step(both, "right", squares(), {.reply_to = "parts"}).on("kept", sakia::by_name("b"));
  both.function("add", add).on("parts", sakia::by_set({"b", "a"}));

  sakia::Workflow outer{"outer"};
  sakia::add_step(outer, "both", both, {.on_failure = "errors"});
  outer.function<echo>("report").on("errors");
  const sakia::App app = runtime_.load(outer);
  EXPECT_EQ(app.call(sakia::Input::value(2)).get().text(), "14;5;");
  EXPECT_EQ(runs_of(app, "both/left"), 1);
  EXPECT_THAT(app.call(sakia::Input::value(-2)).get().text(), HasSubstr("it is negative"));
}

TEST_F(WorkflowSteps, AWorkflowGivesAnyNumberOfInputsWithTheirLabels) {
  sakia::Workflow outer{"outer"};
  sakia::add_step(outer, "inner", shows());
  const sakia::App app = runtime_.load(outer);
  EXPECT_EQ(app.call(sakia::Input{"1", {.key = "a"}}).get().text(), "a=1");
  EXPECT_EQ(app.call({{"2", {.key = "b", .group = "g"}}, {"1", {.key = "a"}}}).get().text(),
            "a=1bg=2");
  EXPECT_EQ(app.call(std::vector<sakia::Input>{}).get().text(), "");
}

TEST_F(WorkflowSteps, ItsFunctionsDoNotTakeTheSourcesAroundIt) {
  sakia::Workflow inner{"inner"};
  inner.function("in_the_program");
  sakia::Workflow middle{"middle", {.sources = {"missing.cpp"}}};
  sakia::add_step(middle, "inner", inner);
  sakia::Workflow outer{"outer", {.sources = {"absent.cpp"}}};
  sakia::add_step(outer, "middle", middle);
  EXPECT_EQ(runtime_.load(outer).call("").get().text(), "linked");
}

TEST_F(WorkflowSteps, InputsKeepTheirEventTime) {
  sakia::Workflow inner{"inner"};
  inner.function("show", [](Context& ctx) {
    for (const sakia::Object& input : ctx.inputs()) {
      const auto time = input.event_time();
      ctx.reply(time ? std::to_string(time->time_since_epoch().count()) + ";" : "none;");
    }
  });
  sakia::Workflow outer{"outer"};
  sakia::add_step(outer, "inner", inner);
  const sakia::App app = runtime_.load(outer);
  const sakia::Input timed{"1", {.key = "a", .event_time = sakia::Time{1234ns}}};
  EXPECT_EQ(app.call(timed).get().text(), "1234;");
  EXPECT_EQ(app.call({timed, {"2", {.key = "b"}}}).get().text(), "1234;none;");
}

TEST_F(WorkflowSteps, TheSettingLateStaysAsWrittenAndNamesTheStepsOwnBucket) {
  struct Idle : sakia::Trigger {
    void on_object(const sakia::ObjectRef& /*object*/, sakia::TriggerContext& /*ctx*/) override {}
  };
  const auto make = [](const sakia::Settings& settings) {
    if (settings.text("late") != "tardy") throw sakia::UsageError{"its setting has changed"};
    return std::make_unique<Idle>();
  };
  sakia::RuntimeOptions options{.data_folder = folder_ / "other"};
  options.extensions.add_trigger("own", sakia::TriggerScope::per_request, make);
  options.extensions.add_trigger("shared", sakia::TriggerScope::across_requests, make);
  sakia::Runtime runtime{options};
  const sakia::Settings late{{"late", "tardy"}};
  for (const sakia::Rule& rule : {sakia::custom("shared", late),
                                  sakia::by_time(1s, {{"event_time", true}, {"late", "tardy"}})}) {
    sakia::Workflow inner{"inner"};
    inner.function<echo>("first").sends("events");
    inner.function<echo>("own").on("events", sakia::custom("own", late));
    inner.function<echo>("count").on("events", rule);
    inner.function<echo>("complain").on("tardy");  // Refused unless something leads there.
    sakia::Workflow outer{"outer"};
    sakia::add_step(outer, "inner", inner);
    EXPECT_NO_THROW(static_cast<void>(runtime.load(outer)));
  }
}

TEST_F(WorkflowSteps, MistakesAreRefused) {
  sakia::Workflow outer{"outer", {.env = {{"MODE", "a"}}}};
  sakia::Workflow inner{"inner", {.env = {{"MODE", "b"}}}};
  EXPECT_REFUSAL(sakia::add_step(outer, "one", inner), sakia::UsageError, "has no function");
  inner.function<echo>("echo");
  EXPECT_REFUSAL(sakia::add_step(outer, "one", inner), sakia::UsageError, "value of MODE");
  sakia::Workflow twice{"twice"};
  sakia::add_step(twice, "one", inner);
  sakia::add_step(twice, "one", inner);
  EXPECT_REFUSAL(runtime_.load(twice), sakia::UsageError, "\"one\"");
}

}  // namespace
