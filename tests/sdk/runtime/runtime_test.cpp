#include "support.hpp"

#include <sakia/testing/workflow.hpp>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <iterator>
#include <optional>
#include <set>
#include <vector>

namespace {

using sakia::Input;

sakia::Workflow toolbox() {
  sakia::Workflow flow{"toolbox"};
  flow.function<echo>("echo");
  flow.function("mirror", [](Context& ctx) {
    for (const sakia::Object& in : ctx.inputs()) {
      ctx.reply(in, {.key = in.key(), .group = in.group(), .event_time = in.event_time()});
    }
  });
  flow.function("twice", [](Context& ctx, int n) { ctx.reply_value(2 * n); });
  flow.function("param", [](Context& ctx) { ctx.reply(ctx.param("name").value_or("none")); });
  flow.function("id", [](Context& ctx) { ctx.reply(ctx.request_id()); });
  flow.function("fail", [](Context&) { throw sakia::Fatal{"no luck"}; });
  flow.function("hang", [](Context&) { std::this_thread::sleep_for(1h); });
  flow.function("fill", [](Context& ctx) { ctx.send("batch", ctx.input()); }).sends("batch");
  flow.function<echo>("flush").on("batch", sakia::by_batch_size(2));
  return flow;
}

TEST_F(InFolder, CollectionsOutliveTheirRuntimeAndCountEachCall) {
  sakia::Workflow flow{"counter"};
  flow.collection("counts", sakia::Consistency::strong);
  flow.function("count",
                [](Context& ctx) {
                  const auto before = ctx.collection("counts").get("all");
                  ctx.collection("counts").put_value("all", (before ? before->as<int>() : 0) + 1);
                  ctx.send("counted", "");
                })
      .writes("counts")
      .sends("counted")
      .attempts(1);
  flow.function("tell",
                [](Context& ctx) {
                  if (const auto found = ctx.collection("counts").get("all")) ctx.reply(*found);
                })
      .reads("counts")
      .on("counted");
  constexpr int calls = 300;
  for (const int before : {0, calls}) {
    sakia::Runtime runtime{{.data_folder = folder_}};
    sakia::App app = runtime.load(flow);
    std::vector<sakia::Future> futures;
    futures.reserve(calls);
    for (int i = 0; i < calls; ++i) futures.push_back(app.call({}));
    for (sakia::Future& future : futures) EXPECT_GT(future.get().as<int>(), before);
    EXPECT_EQ(app.call({}, {.entry = "tell"}).get().as<int>(), before + calls);
  }
}

TEST_F(InFolder, RowsExpireByAFakeClock) {
  const auto put = [](Context& ctx) {
    ctx.collection("rows").put("usual", "");
    ctx.collection("rows").put("brief", "", {.ttl = 1min});
  };
  const auto count = [](Context& ctx) { ctx.reply_value(ctx.collection("rows").scan().size()); };
  for (const auto consistency : {sakia::Consistency::strong, sakia::Consistency::eventual}) {
    sakia::Workflow flow{consistency == sakia::Consistency::strong ? "strong" : "eventual"};
    flow.collection("rows", consistency, {.ttl = 1h});
    flow.function("count", count).reads("rows");
    flow.function("put", put).writes("rows");
    sakia::testing::WorkflowRunner runner{flow, {.data_folder = folder_}};
    runner.app().call({}, {.entry = "put"}).get();
    for (const auto& [step, left] : {std::pair{59s, 2}, {1s, 1}, {3539s, 1}, {1s, 0}}) {
      runner.advance(step);
      EXPECT_EQ(runner.app().call({}).get().as<int>(), left);
    }
  }
}

class Runtime : public InFolder {
 protected:
  sakia::Future start_hanging(sakia::ResultHandler on_result = {}) {
    sakia::Future future = app_.call({}, {.entry = "hang", .on_result = std::move(on_result)});
    EXPECT_TRUE(eventually([&] { return runtime_->status().invocations_running > 0; }));
    return future;
  }

  std::optional<sakia::Runtime> runtime_{sakia::RuntimeOptions{.data_folder = folder_}};
  sakia::App app_ = runtime_->load(toolbox());
};

TEST_F(Runtime, TakesEveryKindOfInput) {
  const std::string large(3'000'000, 'x');
  std::ofstream{folder_ / "small.txt"} << "file,";
  std::ofstream{folder_ / "large.txt"} << large;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "pipe,", 5), 5);
  close(ends[1]);

  const auto future = app_.call({"text,", std::string{"a\0b,", 4}, Input::view("view,"), "",
                                 Input::file(folder_ / "small.txt"), Input::descriptor(ends[0]),
                                 Input::file(folder_ / "large.txt")});
  EXPECT_EQ(close(ends[0]), 0);
  EXPECT_TRUE(future.get().text() == std::string("text,a\0b,view,file,pipe,", 24) + large);
  EXPECT_EQ(app_.call().get().text(), "");
  EXPECT_EQ(app_.call(Input::value(21), {.entry = "twice"}).get().as<int>(), 42);
}

TEST_F(Runtime, RepliesKeepTheirLabelsAndComeByKey) {
  std::ofstream{folder_ / "name.txt"} << "3";
  const sakia::Time time{5s};
  const std::vector<Input> inputs{Input::file(folder_ / "name.txt"),
                                  {"2", {.key = "b", .group = "g", .event_time = time}},
                                  {"1", {.key = "a"}}};
  const sakia::Result result = app_.call(inputs, {.entry = "mirror"}).get();

  EXPECT_EQ(result.text(), "123");
  const auto replies = result.replies();
  ASSERT_EQ(replies.size(), 3);
  EXPECT_EQ(replies[0].event_time(), std::nullopt);
  EXPECT_EQ(replies[1].group(), "g");
  EXPECT_EQ(replies[1].event_time(), time);
  EXPECT_EQ(replies[2].key(), "name.txt");
  EXPECT_EQ(result.firing(), std::nullopt);
  EXPECT_REFUSAL(result.as<int>(), sakia::Error, "the request gave 3");
}

TEST_F(Runtime, WritesSmallAndLargeRepliesInOrder) {
  std::vector<Input> inputs;
  for (std::size_t i = 0; i < 300; ++i) {
    inputs.emplace_back(std::string(i % 100 == 90 ? 100'000 : 10 * i, static_cast<char>(i)));
  }
  const sakia::Result result = app_.call(inputs).get();
  const int fd = creat((folder_ / "out").c_str(), 0600);
  result.write_to(fd);
  close(fd);

  std::ifstream file{folder_ / "out"};
  EXPECT_TRUE(std::string(std::istreambuf_iterator<char>{file}, {}) == result.text());
  EXPECT_THROW(result.write_to(-1), sakia::Error);
}

TEST_F(Runtime, PassesParamsAndNamesRequests) {
  EXPECT_EQ(app_.call({}, {.entry = "param", .params = {{"name", "x"}}}).get().text(), "x");
  EXPECT_EQ(app_.call({}, {.entry = "param"}).get().text(), "none");
  const sakia::Future future = app_.call({}, {.entry = "id"});
  EXPECT_EQ(future.get().text(), future.request_id());
  EXPECT_EQ(future.get().request_id(), future.request_id());
}

TEST_F(Runtime, AFailureNeverReadsAsAnEmptyResult) {
  const sakia::Future future = app_.call({}, {.entry = "fail"});
  const sakia::Result result = future.wait();
  EXPECT_EQ(result.state(), State::failed);
  EXPECT_THAT(result.error(), testing::AllOf(HasSubstr("fail"), HasSubstr("no luck")));
  EXPECT_REFUSAL(future.get(), sakia::RequestError, "no luck");
  EXPECT_REFUSAL(result.text(), sakia::RequestError, "no luck");
  EXPECT_REFUSAL(result.replies(), sakia::RequestError, "no luck");
  EXPECT_REFUSAL(result.as<int>(), sakia::RequestError, "no luck");
  EXPECT_REFUSAL(result.write_to(STDOUT_FILENO), sakia::RequestError, "no luck");
}

TEST_F(Runtime, AWrongCallStartsNothingAndKeepsNothing) {
  const auto heard = std::make_shared<bool>(false);
  {
    sakia::CallOptions options{.on_result = [heard](const auto&) { *heard = true; }};
    EXPECT_REFUSAL(app_.call({"x", Input::file(folder_ / "absent")}, options), sakia::UsageError,
                   "absent");
    options.params = {{"huge", std::string(2'000'000, 'x')}};
    EXPECT_THROW(app_.call("x", options), sakia::UsageError);
  }
  EXPECT_REFUSAL(app_.call({}, {.entry = "ecko"}), sakia::UsageError, R"(did you mean "echo")");
  app_.drain();
  EXPECT_FALSE(*heard);
  EXPECT_EQ(heard.use_count(), 1);
  EXPECT_EQ(runtime_->status().objects, 0);
}

TEST_F(Runtime, CancelsARunningRequestAndGoesOn) {
  const sakia::Future future = start_hanging();
  EXPECT_FALSE(future.wait_for(0s));
  EXPECT_FALSE(future.wait_for(5ms));
  future.cancel();
  EXPECT_TRUE(future.wait_for(sakia::Duration::max()));
  EXPECT_EQ(future.wait().state(), State::cancelled);

  const sakia::Future next = app_.call("on");
  next.wait();
  next.cancel();
  EXPECT_EQ(next.get().text(), "on");
}

TEST_F(Runtime, CancelsAtOnceAfterTheCallAndWithoutTheApp) {
  const sakia::Future future = runtime_->load(toolbox()).call({}, {.entry = "hang"});
  future.cancel();
  EXPECT_EQ(future.wait().state(), State::cancelled);
}

TEST_F(Runtime, EndsARequestAtItsDeadline) {
  const auto started = std::chrono::steady_clock::now();
  const sakia::Result result = app_.call({}, {.entry = "hang", .timeout = 30ms}).wait();
  EXPECT_EQ(result.state(), State::timed_out);
  EXPECT_GE(std::chrono::steady_clock::now() - started, 30ms);
  EXPECT_EQ(app_.call("x", {.timeout = 1h}).get().text(), "x");
}

TEST_F(Runtime, AHandlerMayCallButNotWait) {
  std::optional<sakia::Future> next;
  const auto handler = [&](const sakia::Result& result) {
    next = app_.call(result.text() + "b");
    EXPECT_REFUSAL(next->wait(), sakia::UsageError, "on_result");
    EXPECT_THROW(app_.drain(), sakia::Error);
    throw std::runtime_error{"this is only logged"};
  };
  EXPECT_EQ(app_.call("a", {.on_result = handler}).get().text(), "a");
  EXPECT_EQ(next.value().get().text(), "ab");
}

TEST_F(Runtime, DrainFiresOpenBatchesAndNumbersThem) {
  std::set<std::pair<std::uint64_t, std::string>> firings;
  const sakia::App app = runtime_->load(toolbox(), {.on_firing = [&](const sakia::Result& result) {
                                          firings.emplace(result.firing().value(), result.text());
                                        }});
  for (const char* text : {"a", "b", "c"}) app.call(text, {.entry = "fill"}).get();
  app.drain();
  EXPECT_THAT(firings, ElementsAre(std::pair{0U, "ab"}, std::pair{1U, "c"}));
  EXPECT_EQ(app.call("again").get().text(), "again");
}

TEST_F(Runtime, DrainTimesOutWhatIsLeft) {
  const sakia::Future future = start_hanging();
  app_.drain(10ms);
  EXPECT_EQ(future.wait().state(), State::timed_out);
}

TEST_F(Runtime, ManyThreadsGetTheirOwnResultsAndTheStoreEmpties) {
  constexpr int threads = 8;
  constexpr int calls = 2000;
  std::atomic<int> handled = 0;
  std::atomic<int> right = 0;
  const auto client = [&](int first) {
    const sakia::CallOptions options{.entry = "twice", .on_result = [&](auto&) { ++handled; }};
    std::vector<sakia::Future> futures;
    for (int i = 0; i < calls; ++i) futures.push_back(app_.call(Input::value(first + i), options));
    for (int i = 0; i < calls; i += 10) futures[i].cancel();
    for (int i = 0; i < calls; ++i) {
      const sakia::Result result = futures[i].wait();
      right += result.ok() ? result.as<int>() == 2 * (first + i)
                           : i % 10 == 0 && result.state() == State::cancelled;
    }
  };
  std::vector<std::jthread> clients;
  for (int i = 0; i < threads; ++i) clients.emplace_back(client, i * calls);
  clients.clear();

  EXPECT_EQ(right, threads * calls);
  EXPECT_EQ(handled, threads * calls);
  EXPECT_TRUE(eventually([&] {
    const sakia::Status status = runtime_->status();
    return status.objects + status.used_bytes + status.active_requests == 0;
  }));
}

TEST_F(Runtime, AppsAndRuntimesStayApart) {
  sakia::Workflow other{"other"};
  other.function("echo", [](Context& ctx) { ctx.reply("other"); });
  const sakia::App beside = runtime_->load(other);
  sakia::Runtime second{{.executors = 1}};
  const sakia::App elsewhere = second.load(toolbox());

  EXPECT_EQ(beside.call("x").get().text(), "other");
  EXPECT_EQ(app_.call("x").get().text(), "x");
  EXPECT_EQ(second.status().invocations_done, 0);
  runtime_.reset();
  EXPECT_EQ(elsewhere.call("y").get().text(), "y");
}

TEST_F(Runtime, FuturesAndResultsOutliveIt) {
  const std::string large(1'000'000, 'x');
  const sakia::Result kept = app_.call(large).get();
  bool heard = false;
  const sakia::Future running = start_hanging([&](const sakia::Result&) {
    heard = true;
    EXPECT_REFUSAL(app_.call(), sakia::Error, "destroyed");
  });
  std::vector<sakia::Future> queued;
  for (int i = 0; i < 100; ++i) queued.push_back(app_.call({}, {.entry = "hang"}));
  std::jthread waiter{[&] { EXPECT_EQ(running.wait().state(), State::cancelled); }};

  runtime_.reset();

  EXPECT_TRUE(heard);
  for (const sakia::Future& future : queued) EXPECT_EQ(future.wait().state(), State::cancelled);
  running.cancel();
  EXPECT_TRUE(kept.replies()[0].text() == large);
  EXPECT_REFUSAL(app_.call(), sakia::Error, "destroyed");
  EXPECT_REFUSAL(app_.drain(), sakia::Error, "destroyed");
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child process is left";
}

TEST_F(Runtime, GoesWhileThreadsCall) {
  std::atomic<int> started = 0;
  std::atomic<int> ended = 0;
  const auto client = [&] {
    try {
      for (;;) {
        const auto future = app_.call("x", {.on_result = [&](auto&) { ++ended; }});
        if (++started % 16 == 0) future.wait();
      }
    } catch (const sakia::Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("destroyed"));
    }
  };
  std::vector<std::jthread> clients;
  for (int i = 0; i < 4; ++i) clients.emplace_back(client);
  EXPECT_TRUE(eventually([&] { return ended > 1000; }));
  runtime_.reset();
  clients.clear();
  EXPECT_EQ(ended, started);
}

TEST(Runtimes, LeaveNoDescriptorOrThreadBehind) {
  const auto count = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator{folder}, {});
  };
  const auto run_one = [] {
    sakia::Runtime runtime;
    EXPECT_EQ(runtime.load(toolbox()).call(std::string(5000, 'x')).get().text().size(), 5000);
  };
  run_one();
  const auto descriptors = count("/proc/self/fd");
  const auto threads = count("/proc/self/task");
  for (int i = 0; i < 5; ++i) run_one();
  EXPECT_EQ(count("/proc/self/fd"), descriptors);
  EXPECT_TRUE(eventually([&] { return count("/proc/self/task") <= threads; }));
}

TEST(Runtimes, AbortRatherThanHangIfAHandlerDestroysThem) {
  const auto destroy_in_handler = [] {
    std::optional<sakia::Runtime> runtime{std::in_place};
    runtime->load(toolbox()).call({}, {.on_result = [&](auto&) { runtime.reset(); }}).wait();
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(destroy_in_handler(), "destroyed its own runtime");
}

TEST(Runtimes, OutliveTheThreadThatMadeThem) {
  std::optional<sakia::Runtime> runtime;
  std::optional<sakia::App> app;
  std::thread{[&] { app = runtime.emplace().load(toolbox()); }}.join();
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(app->call("x").get().text(), "x");
  EXPECT_EQ(runtime->status().lost_executors, 0);
}

}  // namespace
