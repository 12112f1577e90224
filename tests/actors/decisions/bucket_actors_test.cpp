// Versions of an app take turns with a bucket actor's state.
#include "actors/coordinator/trigger_ownership.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <deque>
#include <map>

namespace sakia::impl {
namespace {

std::shared_ptr<const Plan> plan_with_counter(bool hears_drain = false) {
  Extensions extensions;
  detail::add_actor_type(extensions, "counter", [=](const Settings&) -> std::any {
    return detail::ActorType{.saves_state = true, .hears_drain = hears_drain};
  });
  TriggerRegistry registry;
  registry.add(extensions);
  AppSpec spec{.name = "test", .entry = "f", .functions = {{.name = "f", .sends = {"b"}}}};
  spec.triggers = {
      {.bucket = "b", .kind = "custom", .run = "f", .settings = {{"type", "counter"}}}};
  return std::make_shared<const Plan>(make_plan(std::move(spec), registry));
}

/// An app whose actor counts objects. Each message waits until a step delivers it.
class CountingApp {
 public:
  static constexpr std::size_t most_versions = 3;
  static constexpr int kinds_of_step = 4;

  CountingApp() { deploy(); }

  void deploy() {
    if (versions_.size() == most_versions) return;
    start_engine(versions_.emplace_back());
    ownership_.add(id_of(versions_.size() - 1), versions_.size(), *plan_);
    ownership_.assign();
    pass_on();
  }

  void call(std::size_t index) {
    Checkpoint first{.request = {1, ++calls_}, .deadline = Time{std::chrono::hours{1}}};
    first.sends.push_back({"b", store_->make_object({}, Payload{"x"}), {}});
    Version& version = versions_[index % versions_.size()];
    const auto stored = version.stored[first.request] = std::make_shared<const Checkpoint>(first);
    version.from_coordinator.emplace_back(event::StartRequest{stored});
  }

  /// It goes on from what is stored.
  void crash(std::size_t index) {
    index %= versions_.size();
    Version& version = versions_[index];
    version = {.stored = std::move(version.stored)};
    start_engine(version);
    ownership_.disown(id_of(index));
    ownership_.assign();
    pass_on();
    for (const auto& [id, checkpoint] : version.stored) {
      version.from_coordinator.emplace_back(event::StartRequest{checkpoint});
    }
  }

  /// Returns false if there was nothing to do.
  bool step(std::size_t index, int kind) {
    index %= versions_.size();
    Version& version = versions_[index];
    if (kind == 0) return deliver(version, version.from_coordinator);
    if (kind == 1) return deliver(version, version.from_actor);
    if (kind == 2) return count_one(version);
    if (version.news.empty()) return false;
    hear(index, take(version.news));
    return true;
  }

  [[nodiscard]] bool is_exact() const {
    return saved_ == calls_ &&
           std::ranges::all_of(versions_, [](const Version& one) { return one.stored.empty(); });
  }

 private:
  struct Version {
    std::unique_ptr<WorkflowEngine> engine{};
    std::map<RequestId, CheckpointPtr> stored{};
    std::deque<Event> from_coordinator{};
    std::deque<Event> from_actor{};
    std::deque<News> news{};
    std::deque<HeldId> mailbox{};
    std::optional<std::uint64_t> epoch{};  ///< Of its running actor.
    std::uint64_t count = 0;
  };

  static AppId id_of(std::size_t index) { return AppId{static_cast<std::uint32_t>(index)}; }

  template <class T>
  static T take(std::deque<T>& queue) {
    T first = std::move(queue.front());
    queue.pop_front();
    return first;
  }

  void start_engine(Version& version) {
    version.engine = std::make_unique<WorkflowEngine>(plan_, store_, 2, Host::server);
  }

  void pass_on() {
    for (auto& [app, event] : std::exchange(ownership_.out, {})) {
      versions_[static_cast<std::size_t>(app)].from_coordinator.push_back(std::move(event));
    }
  }

  static bool deliver(Version& version, std::deque<Event>& events) {
    if (events.empty()) return false;
    WorkflowEngine& engine = *version.engine;
    engine.apply(take(events));
    engine.end_turn();
    const std::uint64_t epoch = engine.bucket_actors().epoch_of(0);
    if (version.epoch != epoch) version.mailbox.clear();
    for (const Handoff& handoff : std::exchange(engine.out().handoffs, {})) {
      if (std::exchange(version.epoch, epoch) != epoch) {
        version.count = std::stoull("0" + engine.bucket_actors().state_of(0));
      }
      if (handoff.object) version.mailbox.push_back({handoff.request, handoff.object->ref().id});
    }
    std::ranges::move(std::exchange(engine.out().news, {}), std::back_inserter(version.news));
    return true;
  }

  static bool count_one(Version& version) {
    if (version.mailbox.empty()) return false;
    version.from_actor.emplace_back(
        event::Decided{.epoch = *version.epoch,
                       .decisions = {{ActorDecision::Kind::drop, {take(version.mailbox)}}},
                       .state = std::make_shared<std::string>(std::to_string(++version.count))});
    return true;
  }

  void hear(std::size_t index, const News& news) {
    Version& version = versions_[index];
    const news::CommitBatch& batch = *std::get<std::shared_ptr<news::CommitBatch>>(news);
    for (const CheckpointPtr& one : batch.changes.checkpoints) version.stored[one->request] = one;
    for (const Ended& ended : batch.changes.ended) version.stored.erase(ended.outcome.request);
    for (const auto& change : batch.changes.streams) saved_ = std::stoull(change.image->state);
    ownership_.apply(id_of(index), batch);
    pass_on();
    version.from_coordinator.emplace_back(event::Stored{});
  }

  std::shared_ptr<const Plan> plan_ = plan_with_counter();
  std::shared_ptr<AppStore> store_ = small_store();
  TriggerOwnership ownership_{{}};
  std::deque<Version> versions_;
  std::uint64_t calls_ = 0;
  std::uint64_t saved_ = 0;
};

TEST(BucketActorState, CountsEachObjectOnceThroughDeploysAndCrashes) {
  EXPECT_TRUE(rc::check([] {
    const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    CountingApp app;
    for (int steps = 0; steps < 300; ++steps) {
      const int choice = below(100);
      const auto version = static_cast<std::size_t>(below(CountingApp::most_versions));
      if (choice < 2) {
        app.deploy();
      } else if (choice < 4) {
        app.crash(version);
      } else if (choice < 14) {
        app.call(version);
      } else {
        app.step(version, choice % CountingApp::kinds_of_step);
      }
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (std::size_t version = 0; version < CountingApp::most_versions; ++version) {
        for (int kind = 0; kind < CountingApp::kinds_of_step; ++kind) {
          has_moved |= app.step(version, kind);
        }
      }
    }
    RC_ASSERT(app.is_exact());
  }));
}

TEST(BucketActorDecisions, WaitWhileTheAppIsFullOfFirings) {
  WorkflowEngine engine{plan_with_counter(), small_store(), 2, Host::embedded, /*most_firings=*/1};
  const auto emit = [&](const std::string& state) {
    engine.apply(event::Decided{.decisions = {{ActorDecision::Kind::emit, {}, {NewObject{}}}},
                                .state = std::make_shared<std::string>(state)});
  };
  for (const char* state : {"1", "2", "3", "4"}) emit(state);
  EXPECT_EQ(engine.request_count(), 1U);
  EXPECT_EQ(engine.bucket_actors().state_of(0), "1");
  engine.apply(event::Cancel{{2, 1}});
  EXPECT_EQ(engine.request_count(), 1U);
  EXPECT_EQ(engine.bucket_actors().state_of(0), "2");
  engine.apply(event::ActorRestarted{0, "quit", {}});
  EXPECT_EQ(engine.request_count(), 3U);
  EXPECT_EQ(engine.bucket_actors().state_of(0), "4");
}

/// One engine on a server, which has the actor's state.
class SavingActor : public testing::Test {
 protected:
  using Kind = ActorDecision::Kind;

  SavingActor() { apply(event::Adopt{}); }

  void apply(Event event) {
    engine.apply(std::move(event));
    engine.end_turn();
    for (const Handoff& handoff : std::exchange(engine.out().handoffs, {})) {
      if (handoff.object) held.push_back({handoff.request, handoff.object->ref().id});
      if (handoff.signal == Handoff::Signal::drain) ++drains;
    }
  }

  /// The request sends an object after each of those delays.
  void start(std::uint64_t serial, const std::vector<Duration>& delays) {
    Checkpoint first{.request = {1, serial}, .deadline = Time{std::chrono::hours{1}}};
    for (const Duration delay : delays) {
      first.sends.push_back({"b", store->make_object({}, Payload{"x"}), Time{delay}});
    }
    apply(event::StartRequest{std::make_shared<const Checkpoint>(first)});
  }

  void decide(std::vector<ActorDecision> decisions, const char* state, bool has_drained = false) {
    apply(event::Decided{0, engine.bucket_actors().epoch_of(0), std::move(decisions),
                         std::make_shared<std::string>(state), has_drained});
  }

  std::shared_ptr<AppStore> store = small_store();
  WorkflowEngine engine{plan_with_counter(/*hears_drain=*/true), store, 2, Host::server};
  std::vector<HeldId> held;
  int drains = 0;
};

TEST_F(SavingActor, IsRolledBackIfItConsumesAnObjectOfAnEndedRequest) {
  for (const std::uint64_t serial : {1, 2, 3}) start(serial, {Duration{}});
  decide({{Kind::drop, {held[0]}}}, "sum of 1");
  apply(event::Cancel{held[1].request});
  decide({{Kind::drop, {held[2]}}, {Kind::emit, {held[1]}, {NewObject{}}}}, "emitted");
  EXPECT_EQ(engine.bucket_actors().state_of(0), "sum of 1");
  EXPECT_EQ(engine.bucket_actors().epoch_of(0), 1U);
  ASSERT_EQ(held.size(), 4U);
  EXPECT_EQ(held[3].object, held[2].object);
}

TEST_F(SavingActor, LeavesARejectedRequestNothingThatItHasCounted) {
  start(1, {Duration{}, Duration{}});
  decide({{Kind::reject, {held[0]}}, {Kind::drop, {held[1]}}}, "counted");
  const auto& batch = std::get<std::shared_ptr<news::CommitBatch>>(engine.out().news.back());
  EXPECT_EQ(batch->changes.streams.at(0).image->state, "counted");
  const std::vector<ObjectPtr>& kept = batch->changes.ended.at(0).last->triggers.at(0).held;
  ASSERT_EQ(kept.size(), 1U);
  EXPECT_EQ(kept[0]->ref().id, held[0].object);
}

TEST_F(SavingActor, HearsADrainForEachLateObjectWhileItIsToYield) {
  start(1, {Duration{}, Duration{1}});
  apply(event::Yield{});
  EXPECT_EQ(drains, 1);
  engine.advance(Time{Duration{1}});
  apply(event::Stored{});
  ASSERT_EQ(held.size(), 2U);
  decide({{Kind::drop, {held[0]}}}, "1", /*has_drained=*/true);
  EXPECT_EQ(drains, 2);
  decide({{Kind::drop, {held[1]}}}, "2", /*has_drained=*/true);
  EXPECT_EQ(engine.bucket_actors().epoch_of(0), 1U);
}

}  // namespace
}  // namespace sakia::impl
