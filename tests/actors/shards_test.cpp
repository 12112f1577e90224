// A server's node with several shards, and real executors.
#include "actors/node.hpp"
#include "buckets/store/store.hpp"
#include "core/log.hpp"
#include "tests/actors/support.hpp"
#include "triggers/registry.hpp"

#include <csignal>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <set>

/// Notes "input@pid". Unless its input is "now", it then waits for the file "go".
SAKIA_FUNCTION(wait_on_shard, ctx) {
  const std::string text{ctx.input().text()};
  if (text == "upset" && std::filesystem::create_directory("once")) {
    throw std::runtime_error{"upset this scheduler"};
  }
  std::ofstream{"notes", std::ios::app} << text + "@" + std::to_string(::getpid()) + "\n";
  if (text != "now") eventually([] { return std::filesystem::exists("go"); });
  const char* secret = std::getenv("SHARD_SECRET");
  ctx.reply(std::to_string(::getppid()) + " " + (secret != nullptr ? secret : ""));
}

/// While there is a file "slow start", it notes that and waits.
SAKIA_INIT() {
  if (!std::filesystem::exists("slow start")) return;
  std::ofstream{"notes", std::ios::app} << "starting\n";
  eventually([] { return !std::filesystem::exists("slow start"); });
  std::ofstream{"notes", std::ios::app} << "started\n";
}

namespace sakia::impl {
namespace {

using ::testing::EndsWith;

class Shards : public NodeTest, private Recorder, private LogTaker {
 protected:
  void start(NodeOptions options = {}, ServiceSpec service = {}) {
    divert_log(this, LogLevel::info);
    AppSpec spec{.name = "test", .folder = folder, .entry = "wait_on_shard"};
    spec.functions = {{.name = "wait_on_shard", .attempts = 2}};
    spec.secrets = {"SHARD_SECRET"};
    spec.service = service;
    options.executors = 4;
    options.data_folder = folder / "data";
    options.recorder = this;
    options.secrets = [this](const AppSpec&) {
      return make_secrets({{"SHARD_SECRET", has_new_secret ? "second" : "first"}});
    };
    nodes.emplace_back(options);
    const auto plan = std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
    apps.push_back(nodes[0].load(plan, {}));
    for (int i = 1; i < 4; ++i) apps.push_back(nodes.emplace_back(nodes[0], options).join(apps[0]));
    for (int i = 0; i < 4; ++i) nodes[i].install({{apps[i].id, 1}}, {});
  }

  void TearDown() override {
    while (!nodes.empty()) nodes.pop_back();
    divert_log(nullptr);
    NodeTest::TearDown();
  }

  std::uint64_t submit(std::size_t shard, std::string_view text) {
    const AppHandle& app = apps[shard];
    const ObjectPtr input = app.store->make_object({}, app.store->copy(text));
    nodes[shard].start_request(
        app, {std::make_shared<const Checkpoint>(
                 Checkpoint{.request = {1, ++serial_}, .calls = {{"wait_on_shard", {input}}}})});
    return serial_;
  }

  /// The name of the thread that has heard it, the zygote's ID and the secret; or the error.
  std::string result(std::uint64_t serial) {
    EXPECT_TRUE(eventually([&] {
      const std::lock_guard lock{mutex_};
      return results_.contains(serial);
    }));
    const std::lock_guard lock{mutex_};
    return results_[serial];
  }

  std::string call(std::size_t shard) { return result(submit(shard, "now")); }
  bool have_begun(std::size_t count) {
    return eventually([&] { return notes().size() == count; });
  }
  pid_t pid_in_note(std::size_t index) {
    const std::string note = notes().at(index);
    return std::stoi(note.substr(note.find('@') + 1));
  }
  void let_go() { std::ofstream{folder / "go"}.close(); }

  /// Gives `step` a handler, and waits for that.
  static void await(const std::function<void(std::function<void()>)>& step) {
    const auto done = std::make_shared<std::promise<void>>();
    step([done] { done->set_value(); });
    done->get_future().wait();
  }

  std::deque<Node> nodes;
  std::vector<AppHandle> apps;
  std::atomic<bool> has_new_secret{false};
  std::atomic<bool> has_upset{false};

 private:
  /// A scheduler logs each retry, and fails if that throws.
  void take(LogLevel level, std::string_view message, const LogContext& /*context*/) override {
    if (level != LogLevel::info || message.find("upset this") == message.npos) return;
    has_upset = true;
    throw std::runtime_error{"no log"};
  }

  void on_ended(std::vector<Ended> ended) override {
    std::array<char, 16> thread{};
    ::pthread_getname_np(::pthread_self(), thread.data(), thread.size());
    const std::lock_guard lock{mutex_};
    for (const Ended& one : ended) {
      const Outcome& outcome = one.outcome;
      std::string text = outcome.error;
      if (!outcome.replies.empty()) {
        text.append(thread.data()).append(" ").append(outcome.replies[0]->payload().bytes());
      }
      EXPECT_TRUE(results_.emplace(outcome.request.serial, text).second);
    }
  }

  void record(Changes changes, std::function<void()> stored) override {
    on_ended(std::move(changes.ended));
    stored();
  }

  std::uint64_t serial_ = 0;
  std::mutex mutex_;
  std::map<std::uint64_t, std::string> results_;
};

TEST_F(Shards, EachRunsItsOwnRequestsOnForksOfOneZygote) {
  start();
  const std::string rest = " " + std::to_string(zygote()) + " first";
  EXPECT_EQ(call(0), "sakia-node" + rest);
  for (int shard = 1; shard < 4; ++shard)
    EXPECT_EQ(call(shard), "shard-" + std::to_string(shard) + rest);
  EXPECT_EQ(children_of(::getpid()).size(), 1);
  EXPECT_EQ(nodes[0].status().invocations_done, 4);
  EXPECT_EQ(nodes[1].status().invocations_done, 1);
  nodes.pop_back();
  EXPECT_EQ(nodes[0].status().invocations_done, 4);
}

TEST_F(Shards, OneUsesAllExecutorsAndTogetherTheyUseNoMore) {
  start();
  for (int shard = 0; shard < 4; ++shard) call(shard);
  for (int i = 0; i < 6; ++i) submit(2, "wide");
  ASSERT_TRUE(have_begun(8));
  const std::array waiting{submit(0, "now"), submit(3, "now")};
  EXPECT_TRUE(eventually([&] { return nodes[0].status().invocations_queued == 4; }));
  EXPECT_EQ(nodes[0].status().invocations_running, 4);
  let_go();
  for (const auto serial : waiting) EXPECT_THAT(result(serial), EndsWith("first"));
}

TEST_F(Shards, WarmExecutorsCountForTheNode) {
  start({}, {.warm = 2, .idle = 10ms});
  for (int shard = 0; shard < 4; ++shard) call(shard);
  EXPECT_TRUE(eventually([&] { return children_of(zygote()).size() == 2; }));
}

TEST_F(Shards, AnyWakesAVersionThatSleepsOnlyWhenAllAreIdle) {
  start({.sleep_after = 10ms}, {.idle = 10ms});
  ASSERT_TRUE(eventually([] { return children_of(::getpid()).empty(); }));
  const auto held = submit(1, "held");
  ASSERT_TRUE(have_begun(1));
  call(0);
  EXPECT_TRUE(eventually([&] { return children_of(zygote()).size() == 1; }));
  let_go();
  EXPECT_THAT(result(held), EndsWith("first"));
  EXPECT_EQ(notes().size(), 2);
  EXPECT_TRUE(eventually([] { return children_of(::getpid()).empty(); }));
}

TEST_F(Shards, OneStopsWithoutWaitingForAZygoteThatStarts) {
  start({.sleep_after = 10ms}, {.idle = 10ms});
  ASSERT_TRUE(eventually([] { return children_of(::getpid()).empty(); }));
  std::ofstream{folder / "slow start"}.close();
  submit(3, "now");
  ASSERT_TRUE(have_begun(1));
  nodes.pop_back();
  EXPECT_THAT(notes(), ::testing::ElementsAre("starting"));
  std::filesystem::remove(folder / "slow start");
  EXPECT_THAT(call(1), EndsWith("first"));
}

TEST_F(Shards, NewSecretsReachAllAndRunningAttemptsEnd) {
  start();
  call(1);
  const auto held = submit(2, "held");
  ASSERT_TRUE(have_begun(2));
  has_new_secret = true;
  await([&](auto done) { nodes[0].renew_secrets("test", done); });
  for (int shard = 0; shard < 4; ++shard) EXPECT_THAT(call(shard), EndsWith("second"));
  let_go();
  EXPECT_THAT(result(held), EndsWith("first"));
  EXPECT_TRUE(eventually([] { return children_of(::getpid()).size() == 1; }));
}

TEST_F(Shards, AttemptsRunAgainWhenTheZygoteDies) {
  start();
  const std::array held{submit(1, "a"), submit(3, "b")};
  ASSERT_TRUE(have_begun(2));
  ::kill(zygote(), SIGKILL);
  ASSERT_TRUE(have_begun(4));
  let_go();
  for (const auto serial : held) EXPECT_THAT(result(serial), EndsWith("first"));
}

TEST_F(Shards, AFailureOfAJoinedShardLeavesTheOthersAlone) {
  start();
  const std::array held{submit(0, "a"), submit(1, "b")};
  ASSERT_TRUE(have_begun(2));
  const auto upset = submit(1, "upset");
  ASSERT_TRUE(have_begun(4));
  EXPECT_TRUE(has_upset);
  EXPECT_NE(::kill(pid_in_note(notes()[0].starts_with("b") ? 0 : 1), 0), 0) << "runs beside itself";
  let_go();
  for (const auto serial : {held[0], held[1], upset})
    EXPECT_THAT(result(serial), EndsWith("first"));
  EXPECT_EQ(notes().size(), 4);
}

TEST_F(Shards, AFailureOfTheLoaderRestartsAllAndChargesNoAttempt) {
  start();
  const auto held = submit(2, "a");
  ASSERT_TRUE(have_begun(1));
  const auto upset = submit(0, "upset");
  ASSERT_TRUE(have_begun(3));
  EXPECT_TRUE(has_upset);
  let_go();
  for (const auto serial : {held, upset}) EXPECT_THAT(result(serial), EndsWith("first"));
  EXPECT_EQ(nodes[2].status().failed_attempts, 0);
  EXPECT_THAT(call(3), EndsWith("first"));
}

TEST_F(Shards, OneThatLeavesEndsItsProcessesAndFreesItsPlaces) {
  start();
  for (int i = 0; i < 4; ++i) submit(1, "held");
  ASSERT_TRUE(have_begun(4));
  const auto waiting = submit(2, "now");
  await([&](auto done) { nodes[1].remove("test", done); });
  EXPECT_EQ(result(1), "the app was deleted");
  for (int i = 0; i < 4; ++i) EXPECT_NE(::kill(pid_in_note(i), 0), 0);
  EXPECT_THAT(result(waiting), EndsWith("first"));

  await([&](auto done) { nodes[2].retire(apps[2], done); });
  apps[1] = nodes[1].join(apps[3]);
  nodes[1].install({{apps[1].id, 1}}, {});
  EXPECT_THAT(call(1), EndsWith("first"));

  for (int i = 0; i < 4; ++i) submit(3, "held");
  ASSERT_TRUE(have_begun(10));
  nodes.pop_back();
  EXPECT_THAT(call(0), EndsWith("first"));
}

TEST_F(Shards, AVersionThatItsLoaderUnloadsIsGoneForAll) {
  start();
  const auto held = submit(1, "held");
  ASSERT_TRUE(have_begun(1));
  await([&](auto done) { nodes[0].retire(apps[0], done); });
  EXPECT_THAT(children_of(::getpid()), ::testing::IsEmpty());
  EXPECT_THAT(result(held), HasSubstr("is gone"));
  EXPECT_THAT(call(2), HasSubstr("is gone"));
  await([&](auto done) { nodes[1].retire(apps[1], done); });
  apps[1] = nodes[1].join(apps[0]);
  EXPECT_THAT(call(1), HasSubstr("is gone"));
}

TEST_F(Shards, AFurtherShardMayLoadAVersionAndGoFirst) {
  start();
  const AppHandle loaded = apps[3] = nodes[3].load(apps[0].plan, {});
  apps[1] = nodes[1].join(loaded);
  nodes[1].install({{apps[1].id, 2}}, {});
  EXPECT_THAT(call(1), EndsWith("first"));
  nodes.pop_back();
  EXPECT_THAT(call(1), HasSubstr("is gone"));
  apps[2] = nodes[2].join(loaded);
  EXPECT_THAT(call(2), HasSubstr("is gone"));
}

}  // namespace
}  // namespace sakia::impl
