// What a bucket actor can do, by the fake clock.
#include "tests/sdk/runtime/support.hpp"

#include <sakia/testing/workflow.hpp>
#include "examples/tally/tally.hpp"
#include "examples/throttle/throttle.hpp"

#include <atomic>

namespace {

using sakia::HeldObject;
using sakia::NewObject;
using DrainedActor = sakia::BucketActor::extend<caf::reacts_to<sakia::Draining>>;

/// Does what each object's text says. Its state is the number of those that it has numbered.
class Scripted : public DrainedActor::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& /*settings*/) {}
  };

  Scripted(caf::actor_config& config, sakia::BucketPort port, Options /*options*/)
      : DrainedActor::base{config}, port_{std::move(port)} {
    ++starts;
  }

  behavior_type make_behavior() override {
    return {[this](const HeldObject& object) { obey(object); }, [](const sakia::RequestClosed&) {},
            [this](sakia::Draining) {
              if (fails_drains) throw std::runtime_error{"cannot flush"};
              if (held_.empty()) return;
              const NewObject count{std::to_string(held_.size())};
              port_.emit(count, std::exchange(held_, {}));
            }};
  }

  [[nodiscard]] std::string save() const { return std::to_string(count_) + padding_; }
  void restore(std::string_view saved) { count_ = std::stoi(std::string{saved}); }

  static inline std::atomic<int> starts;
  static inline std::atomic<bool> fails_drains;

 private:
  void obey(const HeldObject& object) {
    const std::string_view text = object.text();
    if (text == "hold") return held_.push_back(object);
    if (text == "split") return port_.emit_all({{"b", "2"}, {"a", "1"}}, object);
    if (text == "long key") return port_.emit(NewObject{.key = std::string(70'000, 'k')}, object);
    if (text == "swell") padding_.resize(17 << 20, ' ');
    const std::string number = std::to_string(++count_);
    port_.emit(NewObject{number, number}, object);
    if (text == "poison" || (text == "once" && starts == 1)) throw std::runtime_error{"choked"};
  }

  sakia::BucketPort port_;
  int count_ = 0;
  std::string padding_;
  std::vector<HeldObject> held_;
};

void put_all(Context& ctx) {
  for (const sakia::Object& input : ctx.inputs()) ctx.send("b", input, {.key = input.text()});
}

void show(Context& ctx) {
  ctx.reply(std::string{ctx.input().text()} + ";", {.key = ctx.input().key()});
}

class BucketActors : public testing::Test {
 protected:
  BucketActors() {
    Scripted::starts = 0;
    Scripted::fails_drains = false;
    sakia::add_bucket_actor<Scripted>(options.extensions, "scripted");
    sakia::add_bucket_actor<Tally>(options.extensions, "tally");
    sakia::add_bucket_actor<Throttle>(options.extensions, "throttle");
    flow.function<put_all>("put").sends("b");
  }

  const sakia::App& start(sakia::Rule rule) {
    flow.function<show>("show").on("b", std::move(rule));
    return runner.emplace(flow, options).app();
  }

  std::string fired() {
    std::string all;
    for (const auto& one : runner->take_firings()) all += one.ok() ? one.text() : one.error();
    return all;
  }

  sakia::Workflow flow{"actors"};
  sakia::RuntimeOptions options;
  std::optional<sakia::testing::WorkflowRunner> runner;
};

TEST_F(BucketActors, TheTallyEmitsItsSumAfterAnHour) {
  flow.function<show>("show").on("b", sakia::custom("tally", {{"period", 1h}}));
  sakia::testing::WorkflowRunner hourly{flow, options};
  hourly.app().call({"3", "4"}).get();
  hourly.advance(59min);
  EXPECT_TRUE(hourly.take_firings().empty());
  hourly.advance(1min);
  EXPECT_EQ(hourly.take_firings().at(0).text(), "7;");
}

TEST_F(BucketActors, EachOfCafsTimersRingsAtItsFakeTime) {
  const sakia::Future future =
      start(sakia::custom("throttle", {{"interval", 2min}})).call({"a", "b", "c"});
  runner->advance(4min - 1ns);
  EXPECT_FALSE(future.wait_for(0s));
  runner->advance(1ns);
  EXPECT_EQ(future.get().text(), "a;b;c;");
}

TEST_F(BucketActors, ARejectedRequestFailsAloneWithTheCause) {
  const sakia::App& app = start(sakia::custom("tally", {{"period", 1h}}));
  app.call("5").get();
  EXPECT_THAT(
      app.call("five").wait().error(),
      HasSubstr("tally trigger on bucket \"b\" rejected the request: it is no whole number"));
  app.call("6").get();
  app.drain();
  EXPECT_EQ(fired(), "11;");
  app.drain();
  EXPECT_EQ(fired(), "");
}

TEST_F(BucketActors, EmittedObjectsRunInTheRequestOfThoseTheyReplace) {
  const sakia::App& app = start(sakia::custom("scripted"));
  EXPECT_EQ(app.call("split").get().text(), "a;b;");
  EXPECT_THAT(app.call("long key").wait().error(), HasSubstr("key has 70000 bytes"));
  EXPECT_EQ(fired(), "");
}

TEST_F(BucketActors, ADrainFlushesWhatIsHeldOnceNothingMoreCanCome) {
  const auto slow = [](Context& ctx) {
    std::this_thread::sleep_for(50ms);
    ctx.send("b", "hold");
  };
  flow.function("slow", slow).sends("b");
  const sakia::App& app = start(sakia::custom("scripted"));
  const sakia::Future alone = app.call({"hold", "hold"});
  app.drain();
  EXPECT_EQ(alone.get().text(), "2;");
  app.call("hold");
  app.call({}, {.entry = "slow"});
  app.drain();
  EXPECT_EQ(fired(), "2;");
}

TEST_F(BucketActors, ADrainFlushesActorsUpstreamFirst) {
  const auto pass = [](Context& ctx) { ctx.send("b", ctx.input()); };
  const auto both = [](Context& ctx) {
    ctx.send("b", "1");
    ctx.send("early", "20");
  };
  const sakia::Rule tally = sakia::custom("tally", {{"period", 1h}});
  flow.function("both", both).sends("b", "early");
  flow.function("pass", pass).on("early", tally).sends("b");
  start(tally).call({}, {.entry = "both"}).get();
  runner->app().drain();
  EXPECT_EQ(fired(), "21;");
}

TEST_F(BucketActors, StateSurvivesARestartAndEachObjectCountsOnce) {
  const sakia::App& app = start(sakia::custom("scripted"));
  EXPECT_EQ(app.call({"x", "x"}).get().text(), "1;2;");
  EXPECT_EQ(app.call({"x", "once", "x"}).get().text(), "3;4;5;");
  EXPECT_EQ(Scripted::starts, 2);
  EXPECT_THAT(app.call("poison").wait().error(), HasSubstr("choked"));
  EXPECT_THAT(app.call("swell").wait().error(), HasSubstr("limit of 16 MiB"));
  EXPECT_EQ(app.call("x").get().text(), "6;");
}

TEST_F(BucketActors, OneThatCannotFlushIsReportedAndTheDrainEnds) {
  const sakia::App& app = start(sakia::custom("scripted"));
  app.call("x").get();
  Scripted::fails_drains = true;
  app.drain();
  EXPECT_THAT(fired(), HasSubstr("cannot flush, in a drain"));
  EXPECT_EQ(app.call("x").get().text(), "2;");
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
