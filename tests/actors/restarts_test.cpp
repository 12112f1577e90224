// A server's node, whose own actors fail while requests run.
#include "actors/node.hpp"
#include "buckets/store/store.hpp"
#include "tests/actors/support.hpp"
#include "triggers/registry.hpp"

#include <map>
#include <mutex>

SAKIA_FUNCTION(draw_token, ctx) {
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
    if (object.key == "poison") throw 1;
    ctx.drop(object.id);
  }
};

class Restarts : public NodeTest, public ::testing::WithParamInterface<bool>, private Recorder {
 protected:
  void SetUp() override {
    NodeTest::SetUp();
    AppSpec spec{.name = "test", .folder = folder, .entry = "draw_token"};
    spec.functions = {{.name = "draw_token", .sends = {"tokens"}},
                      {.name = "pay", .side_effects = true}};
    spec.triggers = {{"tokens", "immediate", "pay"}, {"tokens", "dynamic_group", "pay"}};
    Plan plan = make_plan(std::move(spec), TriggerRegistry{});
    plan.triggers[1].type.make = [] { return std::make_unique<Choke>(); };
    node.emplace(NodeOptions{.data_folder = folder / "data", .recorder = this});
    app = node->load(std::make_shared<const Plan>(std::move(plan)), {});
    node->install({{app.id, 1}}, {});
  }

  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return node->status().objects == 0; }));
    node.reset();
    NodeTest::TearDown();
  }

  void submit(std::uint64_t serial, std::string_view text) {
    const ObjectPtr input = app.store->make_object({}, app.store->copy(text));
    node->resume(app, std::make_shared<const Checkpoint>(
                          Checkpoint{.request = {1, serial}, .calls = {{"draw_token", {input}}}}));
  }

  std::string result(std::uint64_t serial) {
    EXPECT_TRUE(eventually([&] {
      const std::lock_guard lock{mutex_};
      return results_.contains(serial);
    }));
    const std::lock_guard lock{mutex_};
    return results_[serial];
  }

  std::optional<Node> node;
  AppHandle app;

 private:
  void on_ended(std::vector<Ended> ended) override {
    const std::lock_guard lock{mutex_};
    for (const auto& [outcome, last, put_keys] : ended) {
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
};

TEST_P(Restarts, RequestsGoOnFromTheirCheckpoints) {
  submit(1, "a");
  submit(2, "b");
  ASSERT_TRUE(eventually([&] { return notes().size() == 2; }));
  node->crash(GetParam());
  ASSERT_TRUE(eventually([&] { return notes().size() == 4; }));
  std::ofstream{folder / "go"}.close();
  const std::string one = result(1);
  const std::string two = result(2);
  EXPECT_THAT(notes(), ::testing::UnorderedElementsAre(one, one, two, two));
}

INSTANTIATE_TEST_SUITE_P(OfBucketsAndScheduler, Restarts, ::testing::Bool());

TEST_F(Restarts, OnlyTheRequestThatCausesThemFails) {
  submit(1, "a");
  ASSERT_TRUE(eventually([&] { return notes().size() == 1; }));
  submit(2, "poison");
  EXPECT_THAT(result(2), HasSubstr("the app's buckets threw"));
  std::ofstream{folder / "go"}.close();
  EXPECT_EQ(result(1), notes().front());
}

}  // namespace
}  // namespace sakia::impl
