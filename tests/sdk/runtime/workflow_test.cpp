#include <sakia/testing/workflow.hpp>
#include "examples/kmeans/kmeans.hpp"
#include "module/module.hpp"
#include "support.hpp"

#include <unistd.h>

#include <fstream>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

namespace {

using sakia::Input;
using sakia::testing::WorkflowRunner;
using Workflow = InFolder;

constexpr sakia::Bucket<int> numbers{"numbers"};
constexpr sakia::Bucket<int> squares{"squares"};

/// Makes `main` misbehave: "none" skips `sakia::init`, and "wrong" hides the arguments from it.
constexpr const char* init_variable = "SAKIA_TEST_INIT";

int set_by_main = 0;
int set_by_initialiser = 0;

SAKIA_INIT() { set_by_initialiser = 1; }
SAKIA_FUNCTION(own_name, ctx) { ctx.reply(ctx.function_name()); }

void pass_on(Context& ctx) {
  for (const auto& in : ctx.inputs()) {
    ctx.send("in", in, {.key = in.key(), .event_time = in.event_time()});
  }
}

/// Passes its inputs through `rule`, and replies with those of each firing.
sakia::Workflow through(sakia::Rule rule) {
  sakia::Workflow flow{"through"};
  flow.function<pass_on>("pass_on").sends("in");
  flow.function<echo>("echo").on("in", std::move(rule));
  return flow;
}

std::string run(const sakia::Workflow& flow, std::initializer_list<Input> inputs = {},
                const sakia::CallOptions& options = {}) {
  return WorkflowRunner{flow}.app().call(inputs, options).get().text();
}

std::vector<std::string> firings_of(WorkflowRunner& runner) {
  std::vector<std::string> texts;
  for (const sakia::Result& result : runner.take_firings()) texts.push_back(result.text());
  return texts;
}

TEST_F(Workflow, JoinsTypedValues) {
  const auto fan = [](Context& ctx, int count) {
    for (int i = 1; i <= count; ++i) ctx.send(numbers, i);
    ctx.expect(squares, count);
  };
  const auto square = [](Context& ctx, const int& n) { ctx.send(squares, n * n); };
  const auto sum = [](Context& ctx, std::span<const int> all) {
    ctx.reply_value(std::accumulate(all.begin(), all.end(), 0));
  };
  sakia::Workflow flow{"squares"};
  flow.function("fan", fan).sends(numbers, squares);
  flow.function("square", square).on(numbers).sends(squares);
  flow.function("sum", sum).on(squares, sakia::dynamic_join());

  const WorkflowRunner runner{flow};
  EXPECT_EQ(runner.app().call(Input::value(100)).get().as<int>(), 338'350);
  EXPECT_EQ(runner.app().call(Input::value(0)).get().as<int>(), 0);
}

TEST_F(Workflow, TakesEveryKindOfBody) {
  struct Functor {
    void operator()(Context& ctx, std::span<const bool> flags) const {
      for (const bool flag : flags) ctx.reply(flag ? "1" : "0");
    }
  };
  sakia::Workflow flow{"bodies"};
  flow.function("generic", [](auto& ctx) { ctx.reply("generic"); });
  flow.function("vector", [](Context& ctx, std::vector<int> one) noexcept {
    ctx.reply(std::to_string(one.size()));
  });
  flow.function("functor", Functor{});
  flow.function("own_name");
  flow.function("alias", "own_name");
  add_module_function(flow);

  const WorkflowRunner runner{flow};
  const auto text = [&](const char* entry, std::initializer_list<Input> inputs = {}) {
    return runner.app().call(inputs, {.entry = entry}).get().text();
  };
  EXPECT_EQ(text("generic"), "generic");
  EXPECT_EQ(text("vector", {Input::value(std::vector{7, 8, 9})}), "3");
  EXPECT_EQ(text("functor", {Input::value(true), Input::value(false)}), "10");
  EXPECT_EQ(text("own_name"), "own_name");
  EXPECT_EQ(text("alias"), "alias");
  EXPECT_EQ(text("from_module"), "in a shared library");
}

TEST_F(Workflow, InputsThatDoNotFitFailWithNoRetry) {
  sakia::Workflow flow{"typed"};
  flow.function("one", [](Context&, int) {});
  const WorkflowRunner runner{flow};
  const sakia::App& app = runner.app();
  EXPECT_THAT(app.call(Input::value("text", {.key = "k"})).wait().error(),
              HasSubstr(R"(the key "k" does not fit)"));
  EXPECT_THAT(app.call({Input::value(1), Input::value(2)}).wait().error(), HasSubstr("2 inputs"));
  EXPECT_THAT(app.call().wait().error(), HasSubstr("0 inputs"));
  EXPECT_TRUE(eventually([&] { return runner.status().failed_attempts == 3; }));
}

TEST_F(Workflow, FunctionsSeeTheirSettingsAndInitialiserButNotMain) {
  ASSERT_EQ(set_by_main, 1);
  sakia::Workflow flow{"state", {.entry = "show", .env = {{"COLOUR", "red"}}, .folder = folder_}};
  flow.function<echo>("first");
  flow.function("show", [](Context& ctx) {
    ctx.reply(std::to_string(set_by_main) + std::to_string(set_by_initialiser) +
              std::getenv("COLOUR") + std::filesystem::current_path().string());
  });
  EXPECT_EQ(run(flow), "01red" + std::filesystem::canonical(folder_).string());
}

TEST_F(Workflow, MixesBodiesWithSources) {
  // Plain C declarations compile in a moment.
  std::ofstream{folder_ / "code.cpp"} << R"(#include <sakia/abi.h>
    static sakia_status run(const sakia_attempt* a) {
      const sakia_object reply{{}, {}, {WORD, sizeof WORD - 1}, SAKIA_NO_EVENT_TIME, 0};
      return a->calls->reply(a->host, &reply);
    }
    static const sakia_entry entry{"word", run, nullptr};
    static const sakia_module all{SAKIA_ABI_VERSION, sizeof(sakia_calls), &entry};
    extern "C" __attribute__((visibility("default")))
    const sakia_module* sakia_get_module() { return &all; })";
  setenv("XDG_CACHE_HOME", folder_.c_str(), 1);
  sakia::Workflow flow{"mixed",
                       {.folder = folder_, .sources = {"code.cpp"}, .flags = {"-DWORD=\"w\""}}};
  flow.function<pass_on>("pass_on").sends("in");
  flow.function("word").on("in");
  flow.function("again", "word").source("code.cpp").on("in");
  EXPECT_EQ(run(flow, {"x"}), "ww");

  std::ofstream{folder_ / "sakia.toml"} << R"(name = "manifest"
    source = "code.cpp"
    flags = ['-DWORD="m"']
    entry = "word"
    [functions.word])";
  EXPECT_EQ(WorkflowRunner{folder_}.app().call().get().text(), "m");
  unsetenv("XDG_CACHE_HOME");
}

TEST_F(Workflow, MixesItsOwnFunctionsWithPython) {
  std::ofstream{folder_ / "code.py"} << R"(import sakia
@sakia.function
def square(ctx):
    ctx.send_value("squares", 100 // ctx.input().value() ** 2)
)";
  constexpr sakia::Bucket<int> squares{"squares"};
  sakia::Workflow flow{"mixed", {.folder = folder_, .python = "/usr/bin/python3"}};
  flow.function(
          "parse",
          [](Context& ctx) { ctx.send_value("roots", std::stoi(std::string{ctx.input().text()})); })
      .sends("roots");
  flow.function("square").source("code.py").on("roots").sends(squares);
  flow.function("show",
                [](Context& ctx, int n) {
                  ctx.reply(std::to_string(n) + " " + std::to_string(set_by_initialiser));
                })
      .on(squares);
  WorkflowRunner runner{flow};
  EXPECT_EQ(runner.app().call("5").get().text(), "4 1");
  EXPECT_THAT(runner.app().call("0").wait().error(), HasSubstr("code.py\", line 4, in square"));
}

TEST_F(Workflow, RulesFireAsTheirKinds) {
  const std::initializer_list<Input> abc{
      {"A", {.key = "a"}}, {"C", {.key = "c"}}, {"B", {.key = "b"}}};
  EXPECT_EQ(run(through(sakia::by_name("c")), abc), "C");
  EXPECT_EQ(run(through(sakia::by_set({"b", "a"})), abc), "BA");
  EXPECT_EQ(run(through(sakia::redundant(2, 3)), abc), "AC");
  EXPECT_EQ(run(through(sakia::dynamic_group()), abc), "ABC");
}

TEST_F(Workflow, RunsACustomTrigger) {
  struct LongerThan final : sakia::Trigger {
    explicit LongerThan(const sakia::Settings& settings) : size{settings.size("size")} {}
    void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
      object.size > size ? ctx.fire(object.id) : ctx.drop(object.id);
    }
    std::uint64_t size;
  };
  sakia::RuntimeOptions options;
  options.extensions.add_trigger<LongerThan>("longer_than");
  const WorkflowRunner runner{through(sakia::custom("longer_than", {{"size", 2}})), options};
  EXPECT_EQ(runner.app().call({"ab", "abc", "a"}).get().text(), "abc");
}

TEST_F(Workflow, FailureSettingsTakeEffect) {
  const auto until_third = [](Context& ctx) {
    if (ctx.attempt() < 3) std::this_thread::sleep_for(1h);
    ctx.reply("third");
  };
  const auto refund = [](Context& ctx) { ctx.reply(ctx.inputs().back().key()); };
  sakia::Workflow flow{"faults", {.max_invocations = 10}};
  flow.function("patient", until_third).timeout(200ms).backoff(1ms);
  flow.function("hasty", until_third).timeout(20ms).attempts(2).on_failure("failed");
  flow.function("refund", refund).on("failed");
  flow.function<pass_on>("cycle").on("in").sends("in");

  EXPECT_EQ(run(flow), "third");
  EXPECT_EQ(run(flow, {}, {.entry = "hasty"}), "error");
  EXPECT_REFUSAL(run(flow, {"x"}, {.entry = "cycle"}), sakia::RequestError, "max_invocations");
}

TEST_F(Workflow, MaxConcurrencyKeepsAFunctionAlone) {
  const auto alone = [](Context& ctx) {
    if (!std::filesystem::create_directory("lock")) throw sakia::Fatal{"it has company"};
    std::this_thread::sleep_for(5ms);
    std::filesystem::remove("lock");
    ctx.reply("x");
  };
  sakia::Workflow flow{"alone", {.folder = folder_}};
  flow.function<pass_on>("pass_on").sends("in");
  flow.function("alone", alone).on("in").max_concurrency(1);
  EXPECT_EQ(run(flow, {"", "", "", "", "", ""}), "xxxxxx");
}

TEST_F(Workflow, RerunOvertakesASlowAttemptUnlessItHasSideEffects) {
  const auto lookup = [](Context& ctx) {
    if (ctx.attempt() == 1) std::this_thread::sleep_for(ctx.param("hang") ? 1h : 100ms);
    ctx.send("in", std::to_string(ctx.attempt()));
  };
  sakia::Workflow flow{"rerun"};
  auto source = flow.function("lookup", lookup).sends("in");
  flow.function<echo>("echo").on("in", sakia::immediate().rerun("lookup", 10ms));

  sakia::Runtime runtime;
  EXPECT_NE(runtime.load(flow).call({}, {.params = {{"hang", ""}}}).get().text(), "1");
  source.side_effects();
  EXPECT_EQ(runtime.load(flow).call().get().text(), "1");
}

TEST_F(Workflow, MistakesAreNamedOnLoading) {
  sakia::Runtime runtime;
  const auto load_with = [&](auto mistake) {
    sakia::Workflow flow = through(sakia::immediate());
    mistake(flow);
    return runtime.load(flow);
  };
  const auto expect_refusal = [&](void (*mistake)(sakia::Workflow&), const char* part) {
    EXPECT_REFUSAL(load_with(mistake), sakia::UsageError, part);
  };
  using Flow = sakia::Workflow;
  expect_refusal([](Flow& f) { f = Flow{"empty"}; }, "has no function");
  expect_refusal([](Flow& f) { f.function<echo>("echo"); }, "two functions");
  expect_refusal([](Flow& f) { f.function<echo>("e").on("inn"); }, R"(did you mean "in")");
  expect_refusal([](Flow& f) { f.function("own_nome"); }, "own_nome");
  expect_refusal([](Flow& f) { f.function<echo>("e").source("e.cpp"); }, "a body and a source");
  expect_refusal([](Flow& f) { f.function<echo>("e").attempts(0); }, "at least 1");
  expect_refusal([](Flow& f) { f = through(sakia::by_batch_size(0)); }, "size");
  expect_refusal([](Flow& f) { f = through(sakia::custom("absent")); }, "absent");
  expect_refusal(
      [](Flow& f) { f.function<echo>("e").sends(numbers, sakia::Bucket<double>{"numbers"}); },
      "two types, int and double");
  expect_refusal(
      [](Flow& f) {
        (f = Flow{"lost", {.folder = "absent"}}).function<echo>("e");
      },
      "does not exist");
  EXPECT_EQ(runtime.load(through(sakia::immediate())).call("fine").get().text(), "fine");
}

TEST_F(Workflow, AProgramWithoutAProperInitIsToldSo) {
  const auto start_again = [this](const char* init) {
    std::filesystem::remove_all(folder_);  // This process has its own, and will not return.
    setenv(init_variable, init, 1);
    execl("/proc/self/exe", "library_test", nullptr);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(start_again("none"), testing::ExitedWithCode(2), "did not call sakia::init");
  EXPECT_EXIT(start_again("wrong"), testing::ExitedWithCode(2), "with main's own arguments");
}

TEST(FakeClock, CountsClicksByTheHour) {
  const auto click = [](sakia::Context& ctx) { ctx.send("clicks", ctx.input()); };
  const auto count = [](sakia::Context& ctx) { ctx.reply_value(ctx.inputs().size()); };
  sakia::Workflow flow{"clicks"};
  flow.function("click", click).sends("clicks");
  flow.function("count", count).on("clicks", sakia::by_time(1h));

  sakia::testing::WorkflowRunner runner{flow};
  runner.app().call("first");
  runner.app().call("second");
  runner.advance(59min);
  EXPECT_TRUE(runner.take_firings().empty());
  runner.advance(1min);
  EXPECT_EQ(runner.take_firings().at(0).as<int>(), 2);
}

TEST(FakeClock, EndsAWindowOnTheDot) {
  WorkflowRunner runner{through(sakia::by_time(1h))};
  runner.app().call("a");
  runner.advance(1h - 1ns);
  runner.app().call("b");
  EXPECT_THAT(firings_of(runner), ElementsAre());
  EXPECT_EQ(runner.advance(1ns), sakia::Time{1h});
  EXPECT_THAT(firings_of(runner), ElementsAre("ab"));
  runner.app().call("c");
  runner.advance(24h);
  EXPECT_THAT(firings_of(runner), ElementsAre("c"));
  EXPECT_THROW(runner.advance(-1s), sakia::UsageError);
}

TEST(FakeClock, LetsABatchLinger) {
  WorkflowRunner runner{through(sakia::by_batch_size(2, 1min)), {}, sakia::Time{1000h}};
  runner.app().call({"a", "b", "c"});
  EXPECT_EQ(runner.advance(59s), sakia::Time{1000h + 59s});
  EXPECT_THAT(firings_of(runner), ElementsAre("ab"));
  runner.advance(1s);
  EXPECT_THAT(firings_of(runner), ElementsAre("c"));
}

TEST(FakeClock, WindowsByEventTime) {
  sakia::Workflow flow =
      through(sakia::by_time(10s, {{"event_time", true}, {"lateness", 2s}, {"late", "late"}}));
  flow.function("complain", [](Context& ctx) { ctx.reply("late"); }).on("late");
  WorkflowRunner runner{flow};
  const auto firings_after = [&](const char* text, sakia::Duration time) {
    runner.app().call(Input{text, {.event_time = sakia::Time{time}}}).get();
    return firings_of(runner);
  };
  EXPECT_THAT(firings_after("a", 1s), ElementsAre());
  EXPECT_THAT(firings_after("b", 11s), ElementsAre());
  EXPECT_THAT(firings_after("c", 9s), ElementsAre());
  EXPECT_THAT(firings_after("d", 13s), ElementsAre("ac"));
  EXPECT_THAT(firings_after("e", 2s), ElementsAre("late"));
  runner.app().drain();
  EXPECT_THAT(firings_of(runner), ElementsAre("bd"));
}

TEST(FakeClock, MovesDeadlines) {
  struct Snooze final : sakia::Trigger {
    void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
      held = object.id;
      ctx.set_timer(ctx.now() + 2h);
    }
    void on_timer(sakia::TriggerContext& ctx) override { ctx.fire(held); }
    sakia::ObjectId held{};
  };
  sakia::RuntimeOptions options;
  options.extensions.add_trigger<Snooze>("snooze");
  WorkflowRunner runner{through(sakia::custom("snooze")), options};
  const sakia::Future hasty = runner.app().call("a", {.timeout = 1h});
  const sakia::Future patient = runner.app().call("b", {.timeout = 3h});

  runner.advance(59min);
  EXPECT_FALSE(hasty.wait_for(0s));
  runner.advance(1min);
  ASSERT_TRUE(hasty.wait_for(0s));
  EXPECT_EQ(hasty.wait().state(), State::timed_out);
  EXPECT_FALSE(patient.wait_for(0s));
  runner.advance(10h);
  EXPECT_EQ(patient.get().text(), "b");
}

TEST(FakeClock, EachRunnerPersistsOnItsOwn) {
  const auto count = [](Context& ctx) {
    const int next = ctx.load(numbers, "count").value_or(0) + 1;
    ctx.send(numbers, next, {.key = "count", .persist = true});
    ctx.reply_value(next);
  };
  sakia::Workflow flow{"counter"};
  flow.function("count", count).sends(numbers);
  for (int runs = 0; runs < 2; ++runs) {
    const WorkflowRunner runner{flow};
    EXPECT_EQ(runner.app().call().get().as<int>(), 1);
    EXPECT_EQ(runner.app().call().get().as<int>(), 2);
  }
}

/// Lloyd's algorithm in one loop.
kmeans::Model sequential_kmeans(const kmeans::Problem& problem) {
  kmeans::Model model;
  model.centres.assign(problem.points.data(), problem.points.data() + problem.k);
  std::vector<std::size_t> labels;
  for (bool moved = true; moved && model.rounds < problem.max_rounds; ++model.rounds) {
    std::vector<std::size_t> new_labels;
    std::vector<double> x(problem.k), y(problem.k), count(problem.k);
    for (const kmeans::Point& point : problem.points) {
      const auto distance = [&](std::size_t i) {
        return std::hypot(model.centres[i].x - point.x, model.centres[i].y - point.y);
      };
      std::size_t best = 0;
      for (std::size_t i = 1; i < problem.k; ++i) best = distance(i) < distance(best) ? i : best;
      new_labels.push_back(best);
      x[best] += point.x;
      y[best] += point.y;
      ++count[best];
    }
    for (std::size_t i = 0; i < problem.k; ++i) {
      if (count[i] > 0) model.centres[i] = {x[i] / count[i], y[i] / count[i]};
    }
    moved = std::exchange(labels, new_labels) != new_labels;
  }
  return model;
}

TEST(KMeans, AgreesWithASequentialOne) {
  std::mt19937 random{7};
  std::normal_distribution noise;
  kmeans::Problem problem{.k = 3};
  for (std::size_t i = 0; i < 2 * kmeans::shard_size + 500; ++i) {
    problem.points.push_back(
        {4.0 * static_cast<double>(random() % 3) + noise(random), noise(random)});
  }
  const WorkflowRunner runner{kmeans::workflow()};
  for (const std::size_t max_rounds : {2, 100}) {
    problem.max_rounds = max_rounds;
    const auto model = runner.app().call(Input::value(problem)).get().as<kmeans::Model>();
    const kmeans::Model expected = sequential_kmeans(problem);
    EXPECT_EQ(model.rounds, expected.rounds);
    EXPECT_GE(model.rounds, std::min<std::size_t>(max_rounds, 4));
    ASSERT_EQ(model.centres.size(), problem.k);
    for (std::size_t i = 0; i < problem.k; ++i) {
      EXPECT_NEAR(model.centres[i].x, expected.centres[i].x, 1e-9);
      EXPECT_NEAR(model.centres[i].y, expected.centres[i].y, 1e-9);
    }
  }
  EXPECT_THAT(runner.app().call(Input::value(kmeans::Problem{.k = 1})).wait().error(),
              HasSubstr("k must be"));
}

int run_with_bad_init(std::string_view init, char** argv) {
  if (init == "wrong") sakia::init(1, argv);
  try {
    run(through(sakia::immediate()));
    return 0;
  } catch (const sakia::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (const char* init = std::getenv(init_variable)) return run_with_bad_init(init, argv);
  sakia::init(argc, argv);
  set_by_main = 1;
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
