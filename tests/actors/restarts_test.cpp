// A server's node, whose own actors fail while requests run.
#include "actors/node.hpp"
#include "buckets/durable_store.hpp"
#include "buckets/store/store.hpp"
#include "core/log.hpp"
#include "tests/actors/support.hpp"
#include "triggers/registry.hpp"

#include <atomic>
#include <map>
#include <mutex>

SAKIA_FUNCTION(draw_token, ctx) {
  if (ctx.input().text() == "scheduler" && std::filesystem::create_directory("once")) {
    throw std::runtime_error{"upset the scheduler"};
  }
  if (ctx.input().text() == "archive" && std::filesystem::create_directory("once")) {
    std::ignore = ctx.load("tokens", "any");
  }
  ctx.send("tokens", std::to_string(sakia::impl::random_origin()), {.key = ctx.input().text()});
}

SAKIA_FUNCTION(pay, ctx) {
  const std::string receipt =
      std::string{ctx.invocation_id()}.append("=").append(ctx.input().text());
  std::ofstream{"notes", std::ios::app} << receipt + "\n";
  if (eventually([] { return std::filesystem::exists("go"); })) ctx.reply(receipt);
}

namespace sakia::impl {
namespace {

class Choke final : public Trigger {
  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    static std::atomic<bool> has_thrown{false};
    if (object.key == "poison" || (object.key == "buckets" && !has_thrown.exchange(true))) throw 1;
    ctx.drop(object.id);
  }
};

/// The parameter names the actor that fails, once. Each fails of an exception from what it calls.
class Restarts : public NodeTest,
                 public ::testing::WithParamInterface<std::string>,
                 private Recorder,
                 private LogTaker {
 protected:
  void SetUp() override {
    NodeTest::SetUp();
    divert_log(this, LogLevel::info);
  }

  void start_node(NodeOptions options = {}) {
    AppSpec spec{.name = "test", .folder = folder, .entry = "draw_token"};
    spec.functions = {{.name = "draw_token", .sends = {"tokens"}},
                      {.name = "pay", .side_effects = true}};
    spec.triggers = {{"tokens", "immediate", "pay"}, {"tokens", "dynamic_group", "pay"}};
    Plan plan = make_plan(std::move(spec), TriggerRegistry{});
    plan.triggers[1].type.make = [] { return std::make_unique<Choke>(); };
    options.data_folder = folder / "data";
    options.recorder = this;
    node.emplace(std::move(options));
    app = node->load(std::make_shared<const Plan>(std::move(plan)), {});
    node->install({{app.id, 1}}, {});
  }
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return !node || node->status().objects == 0; }));
    node.reset();
    divert_log(nullptr);
    NodeTest::TearDown();
  }

  void submit(std::uint64_t serial, std::string_view text) {
    const ObjectPtr input = app.store->make_object({}, app.store->copy(text));
    node->start_request(app, {std::make_shared<const Checkpoint>(Checkpoint{
                                 .request = {1, serial}, .calls = {{"draw_token", {input}}}})});
  }

  std::string result(std::uint64_t serial) {
    EXPECT_TRUE(eventually([&] {
      const std::lock_guard lock{mutex_};
      return results_.contains(serial);
    }));
    const std::lock_guard lock{mutex_};
    return results_[serial];
  }

  std::string errors() {
    const std::lock_guard lock{mutex_};
    return errors_;
  }

  std::optional<Node> node;
  std::atomic<bool> recorder_throws{false};
  AppHandle app;

 private:
  /// The scheduler logs each retry.
  void take(LogLevel level, std::string_view message, const LogContext& /*context*/) override {
    if (message.find("upset the scheduler") != message.npos && level == LogLevel::info) {
      throw std::runtime_error{"no log"};
    }
    const std::lock_guard lock{mutex_};
    if (level == LogLevel::error) errors_ += message;
  }
  void on_ended(std::vector<Ended> ended) override {
    if (recorder_throws) throw std::runtime_error{"no record"};
    const std::lock_guard lock{mutex_};
    for (const Ended& one : ended) {
      const Outcome& outcome = one.outcome;
      const auto text = outcome.replies.empty() ? std::string_view{outcome.error}
                                                : outcome.replies[0]->payload().bytes();
      EXPECT_TRUE(results_.emplace(outcome.request.serial, text).second);
    }
  }

  void record(Changes changes, std::function<void()> stored) override {
    on_ended(std::move(changes.ended));
    stored();
  }

  std::mutex mutex_;
  std::map<std::uint64_t, std::string> results_;
  std::string errors_;
};

TEST_P(Restarts, RequestsGoOnFromTheirCheckpoints) {
  NodeOptions options;
  if (GetParam() == "archive") {
    options.cluster = {
        .self = NodeId{1},
        .open_store = [](const std::string&) -> std::unique_ptr<DurableStore> { throw 1; }};
  }
  start_node(std::move(options));
  submit(1, "a");
  submit(2, "b");
  ASSERT_TRUE(eventually([&] { return notes().size() == 2; }));
  submit(3, GetParam());
  ASSERT_TRUE(eventually([&] { return notes().size() == 5; }));
  EXPECT_THAT(errors(), HasSubstr(GetParam() + " threw"));
  std::ofstream{folder / "go"}.close();
  const std::string one = result(1);
  const std::string two = result(2);
  const std::string three = result(3);
  EXPECT_THAT(notes(), ::testing::UnorderedElementsAre(one, one, two, two, three));
}
INSTANTIATE_TEST_SUITE_P(Of, Restarts, ::testing::Values("buckets", "scheduler", "archive"));

TEST_F(Restarts, TheProcessExitsIfTheRootFails) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fail_root = [this] {
    divert_log(nullptr);
    start_node();
    recorder_throws = true;
    std::filesystem::remove_all(folder);
    node->start_request({}, {std::make_shared<const Checkpoint>()});
    eventually([] { return false; });
  };
  EXPECT_EXIT(fail_root(), ::testing::ExitedWithCode(1), "the coordinator threw: no record");
}

TEST_F(Restarts, OnlyTheRequestThatCausesThemFails) {
  start_node();
  submit(1, "a");
  ASSERT_TRUE(eventually([&] { return notes().size() == 1; }));
  submit(2, "poison");
  EXPECT_THAT(result(2), HasSubstr("the app's buckets threw"));
  std::ofstream{folder / "go"}.close();
  EXPECT_EQ(result(1), notes().front());
}

}  // namespace
}  // namespace sakia::impl
