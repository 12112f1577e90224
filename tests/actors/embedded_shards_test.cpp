// An embedded runtime with four shards.
#include "tests/actors/support.hpp"

#include <sched.h>

#include <set>

namespace {

using sakia::Context;
using State = sakia::Result::State;

/// Notes its process, and waits for the file "go".
void hold_until_go(Context& ctx) {
  std::ofstream{"notes", std::ios::app} << std::to_string(::getpid()) + "\n";
  eventually([&] { return std::filesystem::exists("go") || ctx.cancelled(); });
  ctx.publish("held");
  ctx.reply(ctx.input());
}

std::string thread_name() {
  std::array<char, 16> name{};
  ::pthread_getname_np(::pthread_self(), name.data(), name.size());
  return name.data();
}

class RuntimeShards : public NodeTest {
 protected:
  void SetUp() override {
    NodeTest::SetUp();
    options.executors = 4;
    options.shards = 4;
  }

  static std::size_t further_shards() {
    std::size_t count = 0;
    for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
      std::string name;
      std::ifstream{thread.path() / "comm"} >> name;
      count += name.starts_with("shard-") ? 1 : 0;
    }
    return count;
  }

  /// Their handlers note their threads.
  std::vector<sakia::Future> call_many(const sakia::App& app, int count) {
    std::vector<sakia::Future> futures;
    const auto note_thread = [this](const sakia::Result&) { threads.insert(thread_name()); };
    for (int i = 0; i < count; ++i) {
      futures.push_back(app.call(std::to_string(i), {.on_result = note_thread}));
    }
    return futures;
  }

  void let_go() { std::ofstream{folder / "go"}.close(); }

  std::set<std::string> threads;
};

TEST_F(RuntimeShards, ADrainWaitsForTheCallsThatHandlersMake) {
  flow.function<hold_until_go>("hold");
  const sakia::App app = start();
  std::atomic<int> calls{0};
  std::atomic<int> results{0};
  std::function<void()> call_again = [&] {
    if (++calls > 400) return;
    app.call("a", {.on_result = [&](const sakia::Result&) {
               ++results;
               call_again();
             }});
  };
  for (int i = 0; i < 8; ++i) call_again();
  let_go();
  app.drain();
  EXPECT_EQ(results, 400);
  EXPECT_GT(further_shards(), 0);
}

TEST_F(RuntimeShards, StartOnlyForConcurrentCalls) {
  flow.function<hold_until_go>("hold");
  const sakia::App app = start();
  let_go();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(app.call("a").get().text(), "a");
  EXPECT_EQ(further_shards(), 0);

  std::filesystem::remove(folder / "go");
  const auto futures = call_many(app, 40);
  EXPECT_TRUE(eventually([&] {
    const sakia::Status status = runtime->status();
    return status.invocations_running == 4 && status.invocations_queued == 36;
  }));
  EXPECT_EQ(runtime->status().active_requests, 40);
  let_go();
  app.drain();
  EXPECT_THAT(threads, testing::ElementsAre("sakia-node", "shard-1", "shard-2", "shard-3"));
  for (int i = 0; i < 40; ++i) EXPECT_EQ(futures[i].get().text(), std::to_string(i));
  EXPECT_EQ(runtime->status().invocations_done, 50);
}

TEST_F(RuntimeShards, DoNotTakeOnTheCoresOfTheCallerThatStartsThem) {
  const auto count_cores = [] {
    cpu_set_t cores{};
    ::sched_getaffinity(0, sizeof cores, &cores);
    return CPU_COUNT(&cores);
  };
  flow.function<hold_until_go>("hold");
  const sakia::App app = start();
  std::set<int> counts;
  std::thread{[&] {
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    for (int i = 0; i < 40; ++i) {
      app.call("a", {.on_result = [&](const sakia::Result&) { counts.insert(count_cores()); }});
    }
    EXPECT_EQ(count_cores(), 1);
  }}.join();
  let_go();
  app.drain();
  EXPECT_GT(further_shards(), 0);
  EXPECT_THAT(counts, testing::ElementsAre(count_cores()));
}

TEST_F(RuntimeShards, OneWideRequestUsesAllExecutors) {
  options.executors = 6;
  flow.function("spread",
                [](Context& ctx) {
                  if (ctx.input().text() != "wide") return ctx.send("later", "", {.delay = 1h});
                  for (int i = 0; i < 20; ++i) ctx.send("parts", "x");
                })
      .sends("parts", "later");
  flow.function<hold_until_go>("hold")
      .on("parts", sakia::immediate())
      .on("later", sakia::immediate());
  const sakia::App app = start();
  call_many(app, 20);
  ASSERT_TRUE(eventually([&] { return runtime->status().invocations_done == 20; }));
  EXPECT_EQ(further_shards(), 3);

  const sakia::Future wide = app.call("wide");
  ASSERT_TRUE(eventually([&] { return notes().size() == 6; }));
  let_go();
  EXPECT_EQ(wide.get().text(), std::string(20, 'x'));
  app.drain(0s);
}

TEST_F(RuntimeShards, HandlersRunOneAtATimeAndMayNotWait) {
  flow.function<hold_until_go>("hold");
  std::atomic<int> inside{0};
  int calls = 0;
  const auto enter = [&] {
    EXPECT_EQ(++inside, 1);
    std::this_thread::sleep_for(200us);
    ++calls;
    --inside;
  };
  options.on_publish = [&](const sakia::PartialResult&) { enter(); };
  options.trace_file = folder / "trace.json";
  const sakia::App app = start();
  const auto handler = [&](const sakia::Result&) {
    enter();
    EXPECT_THROW(app.drain(), sakia::UsageError);
  };
  for (int i = 0; i < 100; ++i) app.call("a", {.on_result = handler});
  let_go();
  app.drain();
  EXPECT_EQ(calls, 200);
  EXPECT_EQ(further_shards(), 3);

  runtime.reset();
  std::ifstream trace{options.trace_file};
  int attempts = 0;
  for (std::string line; std::getline(trace, line);) attempts += line.starts_with(R"({"ph":"X")");
  EXPECT_EQ(attempts, 100);
}

TEST_F(RuntimeShards, CancellingDrainingAndStoppingReachThemAll) {
  flow.function<hold_until_go>("hold");
  const sakia::App app = start();
  for (const sakia::Future& future : call_many(app, 20)) {
    future.cancel();
    EXPECT_EQ(future.wait().state(), State::cancelled);
  }
  EXPECT_EQ(threads.size(), 4);

  auto futures = call_many(app, 20);
  app.drain(10ms);
  for (const sakia::Future& future : futures) {
    ASSERT_TRUE(future.wait_for(0s));
    EXPECT_EQ(future.wait().state(), State::timed_out);
  }

  futures = call_many(app, 20);
  runtime.reset();
  for (const sakia::Future& future : futures) EXPECT_EQ(future.wait().state(), State::cancelled);
}

TEST_F(RuntimeShards, AnAppWhoseRequestsDependOnEachOtherKeepsToOne) {
  flow.function<hold_until_go>("hold").max_concurrency(2);
  const sakia::App app = start();
  call_many(app, 20);
  let_go();
  app.drain();
  EXPECT_THAT(threads, testing::ElementsAre("sakia-node"));
}

TEST_F(RuntimeShards, ChildrenAndPersistedObjectsWorkOnAny) {
  flow.function("parent",
                [](Context& ctx) {
                  eventually([] { return std::filesystem::exists("go"); });
                  const std::string key{ctx.input().text()};
                  ctx.send("kept", key + "!", {.key = key, .persist = true});
                  ctx.call("child", key, {.reply_to = "answers"});
                })
      .sends("kept", "answers");
  flow.function("child", [](Context& ctx) { ctx.reply(ctx.input()); });
  flow.function("look", [](Context& ctx) { ctx.reply(*ctx.load("kept", ctx.input().text())); })
      .on("answers", sakia::immediate());
  const sakia::App app = start();
  const auto futures = call_many(app, 20);
  let_go();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(futures[i].get().text(), std::to_string(i) + "!");
  EXPECT_EQ(threads.size(), 4);
}

TEST_F(RuntimeShards, TheirNumberHasALimit) {
  options.shards = 65;
  EXPECT_THAT([&] { runtime.emplace(options); },
              testing::ThrowsMessage<sakia::UsageError>(HasSubstr("at most 64 shards")));
}

}  // namespace
