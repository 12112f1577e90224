// Versions of an app take turns with a bucket actor's state.
#include "actors/coordinator/trigger_ownership.hpp"
#include "buckets/workflow/moving_request.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <deque>
#include <map>

namespace sakia::impl {
namespace {

/// Each type is that of an actor on the bucket "b". All but "forgetful" save their state.
std::shared_ptr<const Plan> plan_with(const std::vector<std::string>& types,
                                      bool hears_drain = false, bool has_groups = false) {
  Extensions extensions;
  AppSpec spec{.name = "test", .entry = "f", .functions = {{.name = "f", .sends = {"b"}}}};
  for (const std::string& type : types) {
    detail::add_actor_type(extensions, type, [=](const Settings&) -> std::any {
      return detail::ActorType{.saves_state = type != "forgetful", .hears_drain = hears_drain};
    });
    spec.functions.push_back({.name = type});
    spec.triggers.push_back(
        {.bucket = "b", .kind = "custom", .run = type, .settings = {{"type", type}}});
  }
  if (has_groups) {
    spec.functions.front().sends.emplace_back("a");
    spec.functions.push_back({.name = "window", .sends = {"b"}});
    const Settings settings{{"window", Duration{std::chrono::seconds{10}}}, {"per_group", true}};
    spec.triggers.push_back(
        {.bucket = "a", .kind = "by_time", .run = "window", .settings = settings});
  }
  TriggerRegistry registry;
  registry.add(extensions);
  return std::make_shared<const Plan>(make_plan(std::move(spec), registry));
}

std::shared_ptr<const Plan> plan_with_counter(bool hears_drain = false) {
  return plan_with({"counter"}, hears_drain);
}

std::vector<CheckpointPtr> take_moving(WorkflowEngine& engine) {
  std::vector<CheckpointPtr> moving;
  for (const News& news : std::exchange(engine.out().news, {})) {
    const auto* ended = std::get_if<Ended>(&news);
    if (ended != nullptr && is_moving(*ended)) moving.push_back(ended->last);
  }
  return moving;
}

/// An app whose actor counts objects, so many at a time. Each message waits until a step delivers
/// it.
class CountingApp {
 public:
  static constexpr std::size_t most_versions = 3;
  static constexpr int kinds_of_step = 4;

  explicit CountingApp(std::size_t at_a_time) : at_a_time_{at_a_time} { deploy(); }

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

  void call_for_missing_partners() {
    while (calls_ % at_a_time_ != 0) call(0);
  }

  /// Time passes for one engine, until its actor's turn is cut off.
  void wait(std::size_t index) {
    Version& version = versions_[index % versions_.size()];
    const Time due = version.engine->bucket_actors().next_timer();
    if (due == never) return;
    version.engine->advance(due);
    end_turn(version);
  }

  void finish() {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (std::size_t version = 0; version < most_versions; ++version) {
        for (int kind = 0; kind < kinds_of_step; ++kind) has_moved |= step(version, kind);
      }
    }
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
    if (kind == 2) return count(version);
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
    version.engine->apply(take(events));
    end_turn(version);
    return true;
  }

  static void end_turn(Version& version) {
    WorkflowEngine& engine = *version.engine;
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
  }

  bool count(Version& version) const {
    if (version.mailbox.size() < at_a_time_) return false;
    std::vector<HeldId> objects;
    while (objects.size() < at_a_time_) objects.push_back(take(version.mailbox));
    version.count += at_a_time_;
    version.from_actor.emplace_back(
        event::Decided{.epoch = *version.epoch,
                       .decisions = {{ActorDecision::Kind::drop, objects}},
                       .state = std::make_shared<std::string>(std::to_string(version.count))});
    return true;
  }

  void hear(std::size_t index, const News& news) {
    Version& version = versions_[index];
    if (const auto* moving = std::get_if<Ended>(&news)) {
      RC_ASSERT(is_moving(*moving));
      const CheckpointPtr& last = moving->last;
      version.stored.erase(last->request);
      const AppId next = ownership_.successor_of(id_of(index), *plan_, *last);
      Version& to = versions_[static_cast<std::size_t>(next)];
      to.stored[last->request] = last;
      to.from_coordinator.emplace_back(event::StartRequest{last});
      return;
    }
    const news::CommitBatch& batch = *std::get<std::shared_ptr<news::CommitBatch>>(news);
    for (const CheckpointPtr& one : batch.changes.checkpoints) version.stored[one->request] = one;
    for (const Ended& ended : batch.changes.ended) version.stored.erase(ended.outcome.request);
    for (const auto& change : batch.changes.streams) saved_ = std::stoull(change.image->state);
    ownership_.apply(id_of(index), batch);
    pass_on();
    version.from_coordinator.emplace_back(event::Stored{});
  }

  std::size_t at_a_time_;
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
    CountingApp app{static_cast<std::size_t>(1 + below(2))};
    for (int steps = 0; steps < 300; ++steps) {
      const int choice = below(100);
      const auto version = static_cast<std::size_t>(below(CountingApp::most_versions));
      if (choice < 2) {
        app.deploy();
      } else if (choice < 4) {
        app.crash(version);
      } else if (choice < 14) {
        app.call(version);
      } else if (choice < 17) {
        app.wait(version);
      } else {
        app.step(version, choice % CountingApp::kinds_of_step);
      }
    }
    app.call_for_missing_partners();
    for (std::size_t turn = 0; turn < 10 * CountingApp::most_versions; ++turn) {
      app.wait(turn);
      app.finish();
    }
    RC_ASSERT(app.is_exact());
  }));
}

/// A request sends one object to all of the engine's actors, and the first one's turn is cut off.
std::vector<CheckpointPtr> cut_off_first(WorkflowEngine& engine, AppStore& store) {
  Checkpoint first{.request = {1, 1}, .deadline = Time{std::chrono::hours{1}}};
  first.sends.push_back({"b", store.make_object({}, Payload{"x"}), {}});
  for (Event event : std::vector<Event>{
           event::Adopt{}, event::StartRequest{std::make_shared<const Checkpoint>(first)},
           event::Stored{}, event::Yield{}}) {
    engine.apply(std::move(event));
    engine.end_turn();
  }
  engine.advance(Time{BucketActors::first_patience});
  engine.end_turn();
  return take_moving(engine);
}

TEST(MovingRequest, GoesToTheNewestVersionWithAllItsActors) {
  const auto store = small_store();
  const auto both = plan_with({"counter", "other"});
  WorkflowEngine engine{both, store, 2, Host::server};
  const CheckpointPtr moving = cut_off_first(engine, *store).at(0);
  TriggerOwnership ownership{{}};
  ownership.add(AppId{1}, 1, *both);
  ownership.add(AppId{2}, 2, *both);
  ownership.add(AppId{3}, 3, *plan_with({"other"}));
  EXPECT_EQ(ownership.successor_of(AppId{1}, *both, *moving), AppId{2});
}

TEST(MovingRequest, IsForgottenByOtherActorsAndHasNotEndedForAPut) {
  const auto store = small_store();
  WorkflowEngine engine{plan_with({"counter", "other"}), store, 2, Host::server};
  engine.apply(event::Adopt{1});
  ASSERT_EQ(cut_off_first(engine, *store).size(), 1U);
  EXPECT_EQ(engine.bucket_actors().epoch_of(1), 1U);
  const auto answer = std::make_shared<PutResult>(PutResult::taken);
  engine.apply(event::PutInto{std::make_shared<const Put>(Put{.request = {1, 1}}), answer});
  EXPECT_EQ(*answer, PutResult::try_again);
}

TEST(MovingRequest, StaysWhileAnActorThatSavesNothingHasItsObject) {
  const auto store = small_store();
  WorkflowEngine engine{plan_with({"counter", "forgetful"}), store, 2, Host::server};
  EXPECT_TRUE(cut_off_first(engine, *store).empty());
  EXPECT_EQ(engine.request_count(), 1U);
  EXPECT_EQ(engine.bucket_actors().epoch_of(0), 1U);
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
  Time now;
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

TEST_F(SavingActor, IsCutOffOnceItConsumesNothingAndWaitsLongerIfItsRequestComesBack) {
  const auto pass = [this](Duration time) {
    engine.advance(now += time);
    apply(event::Stored{});
  };
  constexpr Duration half = BucketActors::first_patience / 2;
  for (const std::uint64_t serial : {1, 2}) start(serial, {Duration{}});
  apply(event::Yield{});
  pass(half);
  decide({{Kind::drop, {held[0]}}}, "1");
  pass(half);
  ASSERT_TRUE(take_moving(engine).empty());
  for (const int halves : {1, 2, 4}) {
    pass((halves - 1) * half);
    ASSERT_TRUE(take_moving(engine).empty());
    pass(half);
    const std::vector<CheckpointPtr> moving = take_moving(engine);
    ASSERT_EQ(moving.size(), 1U);
    EXPECT_EQ(moving[0]->triggers.at(0).held.size(), 1U);
    EXPECT_EQ(engine.request_count(), 0U);
    apply(event::StartRequest{moving[0]});
    apply(event::Adopt{});
    apply(event::Yield{});
  }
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

/// One engine on a server. Its actor holds an object of the first of a group's three firings.
class CutOffFiring : public testing::Test {
 protected:
  CutOffFiring() {
    apply(event::Adopt{});
    const auto window = std::make_shared<const Provenance>(
        Provenance{Provenance::Kind::window, plan->triggers.at(1).name, "x"});
    for (const std::uint64_t serial : {1, 2, 3}) {
      Checkpoint firing{.request = {1, serial}, .deadline = never};
      firing.window = window;
      const ObjectPtr object = store->make_object({.group = "x"}, Payload{"x"});
      if (serial == 1) {
        firing.sends.push_back({"b", object, {}});
      } else {
        firing.calls.push_back({"window", {object}});
      }
      apply(event::StartRequest{std::make_shared<const Checkpoint>(firing)});
    }
  }

  void apply(Event event) {
    engine.apply(std::move(event));
    engine.end_turn();
    engine.out().handoffs.clear();
    for (const Order& order : std::exchange(engine.out().orders, {})) {
      EXPECT_FALSE(std::holds_alternative<order::Run>(order));
    }
  }

  void cut_off() {
    apply(event::Yield{});
    for (int i = 0; i < 3; ++i) apply(event::Stored{});
    engine.advance(Time{BucketActors::first_patience});
    apply(event::Stored{});
    ASSERT_GT(engine.bucket_actors().epoch_of(0), 0U);
  }

  std::shared_ptr<const Plan> plan = plan_with({"counter"}, false, /*has_groups=*/true);
  std::shared_ptr<AppStore> store = small_store();
  WorkflowEngine engine{plan, store, 2, Host::server};
};

TEST_F(CutOffFiring, TakesItsGroupsLaterFiringsToTheSameVersion) {
  cut_off();
  TriggerOwnership ownership{{}};
  ownership.add(AppId{1}, 1, *plan);
  ownership.add(AppId{2}, 2, *plan);
  ownership.add(AppId{3}, 3, *plan_with({"other"}, false, /*has_groups=*/true));
  std::vector<std::uint64_t> moved;
  for (const CheckpointPtr& firing : take_moving(engine)) {
    moved.push_back(firing->request.serial);
    EXPECT_EQ(ownership.successor_of(AppId{1}, *plan, *firing), AppId{2});
  }
  EXPECT_EQ(moved, (std::vector<std::uint64_t>{1, 2, 3}));
  EXPECT_EQ(engine.request_count(), 0U);
}

TEST_F(CutOffFiring, StaysWhereItsTriggerFiresAndAsksForAnotherTurn) {
  apply(event::Adopt{1});
  cut_off();
  apply(event::Stored{});
  EXPECT_TRUE(std::ranges::any_of(engine.out().news, [](const News& news) {
    const auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&news);
    return batch != nullptr && !(*batch)->wanted.empty();
  }));
  EXPECT_TRUE(take_moving(engine).empty());
  EXPECT_EQ(engine.request_count(), 3U);
}

}  // namespace
}  // namespace sakia::impl
