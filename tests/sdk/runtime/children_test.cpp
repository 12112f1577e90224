#include <sakia/runtime.hpp>
#include <sakia/testing/workflow.hpp>
#include <sakia/workflow.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;

void fibonacci(sakia::Context& ctx) {
  const int n = ctx.input().as<int>();
  if (n < 2) return ctx.reply_value(n);
  ctx.call_value("fib", n - 1, {.reply_to = "parts"});
  ctx.call_value("fib", n - 2, {.reply_to = "parts"});
}

void add_parts(sakia::Context& ctx) {
  int sum = 0;
  for (const sakia::Object& part : ctx.inputs()) sum += part.as<int>();
  ctx.reply_value(sum);
}

void reply_with_input(sakia::Context& ctx) { ctx.reply(ctx.input()); }

TEST(Children, AreExactWhileExecutorsAreKilled) {
  const auto crashing = [](sakia::Context& ctx) {
    fibonacci(ctx);
    if (ctx.input().as<int>() == 8 && ctx.attempt() == 1) std::raise(SIGKILL);
  };
  sakia::Workflow flow{"fib"};
  flow.function("fib", crashing).sends("parts");
  flow.function<add_parts>("add").on("parts", sakia::dynamic_group());
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);
  EXPECT_EQ(app.call(sakia::Input::value(12)).get().as<int>(), 144);
  app.drain();
  EXPECT_GE(runtime.status().lost_executors, 5U);
}

TEST(Children, CrossTheAppsOfARuntime) {
  const auto order = [](sakia::Context& ctx) {
    ctx.call("echo", ctx.input(), {.app = "billing", .reply_to = "paid"});
  };
  sakia::Workflow shop{"shop", {.calls = {"billing"}}};
  shop.function("order", order).sends("paid");
  shop.function<reply_with_input>("confirm").on("paid");
  sakia::Workflow billing{"billing"};
  billing.function<reply_with_input>("echo");

  sakia::Runtime runtime;
  const sakia::App app = runtime.load(shop);
  static_cast<void>(runtime.load(billing));
  const std::string large(1 << 20, 'x');
  EXPECT_EQ(app.call(large).get().text(), large);
}

TEST(Children, EndWithTheirParentAndPublishUnderTheFakeClock) {
  const auto start = [](sakia::Context& ctx) { ctx.call("wait", "", {.reply_to = "done"}); };
  const auto wait = [](sakia::Context& ctx) {
    ctx.publish("waiting");
    ctx.send("later", "", {.delay = 1h});
  };
  const auto wake = [](sakia::Context& ctx) { ctx.publish("awake"); };
  sakia::Workflow flow{"naps"};
  flow.function("start", start).sends("done");
  flow.function("wait", wait).sends("later");
  flow.function("wake", wake).on("later");
  flow.function<reply_with_input>("finish").on("done");

  std::vector<std::string> published;
  sakia::testing::WorkflowRunner runner{
      flow, {.on_publish = [&](const auto& partial) { published.emplace_back(partial.bytes); }}};
  const sakia::Future cancelled = runner.app().call("");
  runner.advance(1min);
  cancelled.cancel();
  const sakia::Future kept = runner.app().call("");
  runner.advance(2h);
  EXPECT_TRUE(kept.get().ok());
  EXPECT_THAT(published, testing::ElementsAre("waiting", "waiting", "awake"));
}

}  // namespace
