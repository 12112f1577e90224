// Child calls and serial groups in two live versions of an app, driven through cancels, deadlines,
// crashes of engines and losses of power. The coordinator, the engines and the groups are real.
#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/scheduler/serial_groups.hpp"
#include "buckets/workflow/moving_request.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <random>
#include <set>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Requests are numbered as they are accepted, and each runs `step` once, in one of two groups.
std::uint64_t group_of(RequestId request) { return request.serial % 2; }

/// Plays the service. Writes reach the disk in order, some time after they were made. Each
/// `.persist` object stands for a commit: its key is a token, and its bytes are the number of its
/// request. If the token starts with "call", the commit has called a child with that key.
class FakeService final : public Recorder {
 public:
  void on_ended(std::vector<Ended> ended) override {
    record({.ended = std::move(ended)}, [] {});
  }
  void record(Changes changes, std::function<void()> stored) override {
    writes.emplace_back(std::move(changes), std::move(stored));
  }
  void start_child(ChildStart start, const ChildCaller& caller) override {
    starts.emplace_back(std::move(start), caller.answer);
  }

  void write_next() {
    auto [changes, stored] = std::move(writes.front());
    writes.pop_front();
    for (auto& checkpoint : changes.checkpoints) {
      CheckpointLog& log = logs_[checkpoint->request];
      log.add(checkpoint);
      running[checkpoint->request] = {changes.deployment, log.whole()};
    }
    for (const Ended& end : changes.ended) {
      running.erase(end.outcome.request);
      logs_.erase(end.outcome.request);
      outbox.insert(outbox.end(), end.unstarted.begin(), end.unstarted.end());
      orphans += end.unstarted.size();
    }
    for (const auto& [bucket, object] : changes.persisted) {
      const RequestId request{0, std::stoull(std::string{object->payload().bytes()})};
      std::uint64_t& last = last_written.at(group_of(request));
      last = std::max(last, request.serial);
      if (object->ref().key.starts_with("call")) committed_calls.insert(object->ref().key);
    }
    stored();
  }

  void start_next_child() {
    if (!starts.empty()) {
      const auto [start, answer] = std::move(starts.front());
      starts.pop_front();
      add_child(start.call, start.parent);
      answer({start.parent.request, start.call.number, {1, 1}});
    } else if (!outbox.empty()) {
      add_child(outbox.front().call, outbox.front().parent);
      outbox.pop_front();
    }
  }

  // These are lost with the power.
  std::deque<std::pair<Changes, std::function<void()>>> writes;
  std::deque<std::pair<ChildStart, std::function<void(event::ChildResult)>>> starts;

  std::map<RequestId, std::pair<std::uint64_t, CheckpointPtr>> running;
  std::deque<DetachedCall> outbox;
  std::array<std::uint64_t, 2> last_written{};  ///< By group: the latest request with a write.
  std::multiset<std::string> committed_calls;
  std::multiset<std::string> children;
  std::size_t orphans = 0;

 private:
  void add_child(const ChildCall& call, const Parent& parent) {
    if (keys_.emplace(parent.request, call.number).second) children.insert(call.input->ref().key);
  }

  std::set<std::pair<RequestId, std::uint64_t>> keys_;
  std::map<RequestId, CheckpointLog> logs_;
};

class TwoVersions {
 public:
  explicit TwoVersions(unsigned seed) : random_{seed} { restart(); }

  void step(bool is_calm) {
    const auto dice = random_() % 1000;
    now_ += 1ms;
    if (dice < 250) return commit_one(pick());
    if (dice < 600) return exchange(pick());
    if (dice < 720) return service.writes.empty() ? void() : service.write_next();
    if (dice < 750) return service.start_next_child();
    if (dice < 930 || is_calm) return grant_turns();
    if (dice < 975) return submit();
    if (dice < 990) return cancel_one();
    if (dice < 992) return void(now_ += 3s);
    return dice < 993 ? lose_engine(pick()) : restart();
  }

  [[nodiscard]] bool is_idle() const {
    return service.running.empty() && service.writes.empty() && service.starts.empty() &&
           service.outbox.empty();
  }

  FakeService service;

 private:
  struct Version {
    std::optional<WorkflowEngine> engine;
    std::vector<InvocationPtr> running;
  };

  std::uint64_t pick() { return 1 + random_() % 2; }
  static AppId id_of(std::uint64_t version) { return AppId{static_cast<std::uint32_t>(version)}; }

  void start_engine(std::uint64_t number) {
    versions_.erase(number);
    versions_[number].engine.emplace(plan_, store_, number, Host::server);
  }

  void restart() {
    service.writes.clear();
    service.starts.clear();
    groups_.emplace(2s);
    coordinator_.emplace(
        &service, [this](CoordinatorCall call) { coordinator_->apply(std::move(call), now_); },
        [this] { return now_; }, 0);
    to_coordinator::Install install{{}, std::make_shared<Streams>()};
    for (const std::uint64_t number : {1, 2}) {
      coordinator_->load(id_of(number), plan_, {}, store_);
      start_engine(number);
      install.versions.push_back({id_of(number), number});
    }
    coordinator_->apply(std::move(install), now_);
    for (const auto& [id, request] : service.running) {
      coordinator_->apply(
          to_coordinator::StartRequest{id_of(request.first), {request.second, {}, now_}}, now_);
    }
    const std::uint64_t first = pick();
    exchange(first);
    now_ += 1ms;
    exchange(3 - first);
  }

  void lose_engine(std::uint64_t number) {
    start_engine(number);
    groups_->remove(Incarnation{number}, now_);
    coordinator_->lose(id_of(number), "it crashed", now_);
    while (!service.writes.empty()) service.write_next();
    now_ += 100ms;
    exchange(number);
  }

  /// The client has each answer before it makes its next call.
  void submit() {
    const RequestId id{0, ++request_count_};
    const std::uint64_t version = pick();
    const ObjectPtr input = store_->make_object({.group = std::to_string(group_of(id))}, {});
    // It was accepted some time before it reaches its engine.
    last_begun_at_ = std::max(last_begun_at_ + 1us, now_ - 100ms);
    auto first = std::make_shared<const Checkpoint>(Checkpoint{.request = id,
                                                               .deadline = now_ + 5s,
                                                               .calls = {{"step", {input}}},
                                                               .begun_at = last_begun_at_});
    service.running[id] = {version, first};
    coordinator_->apply(to_coordinator::StartRequest{id_of(version), {first}}, now_);
    exchange(version);
  }

  void cancel_one() {
    if (service.running.empty()) return;
    const auto& [id, request] =
        *std::next(service.running.begin(), static_cast<int>(random_() % service.running.size()));
    coordinator_->apply(to_coordinator::Tell{id_of(request.first), event::Cancel{id}}, now_);
  }

  void grant_turns() {
    for (const auto& [version, key] : groups_->take_turns(now_)) {
      versions_.at(static_cast<std::uint64_t>(version)).engine->apply(event::GroupAcquired{key});
    }
  }

  /// One turn of an engine, of the scheduler and of the coordinator.
  void exchange(std::uint64_t number) {
    WorkflowEngine& engine = *versions_.at(number).engine;
    engine.advance(now_);
    for (Event& event : coordinator_->take_events(id_of(number), now_)) {
      engine.apply(std::move(event));
    }
    engine.end_turn();
    EngineOutbox out = std::exchange(engine.out(), {});
    for (const Order& order : out.orders) schedule(number, order);
    coordinator_->hear(id_of(number), std::move(out.news), now_);
  }

  void schedule(std::uint64_t number, const Order& order) {
    const Incarnation version{number};
    if (const auto* join = std::get_if<order::JoinGroup>(&order)) {
      groups_->join(version, *plan_, *join);
    } else if (const auto* leave = std::get_if<order::LeaveGroup>(&order)) {
      groups_->leave(version, *leave, now_);
    } else if (const auto* stored = std::get_if<order::GroupEndsStored>(&order)) {
      groups_->on_stored(version, *stored);
    } else if (const auto* run = std::get_if<order::Run>(&order)) {
      const RequestId request = run->invocation->request->id;
      EXPECT_GT(request.serial, service.last_written.at(group_of(request)))
          << "it runs after a later one of its group";
      versions_.at(number).running.push_back(run->invocation);
    }
  }

  void commit_one(std::uint64_t number) {
    Version& version = versions_.at(number);
    if (version.running.empty()) return;
    const InvocationPtr invocation = version.running.back();
    version.running.pop_back();
    Commit commit;
    if (const auto dice = random_() % 4; dice < 2) {
      const std::string token = (dice == 0 ? "call" : "write") + std::to_string(++token_count_);
      const std::string request = std::to_string(invocation->request->id.serial);
      const auto object = store_->make_object({.key = token}, store_->copy(request));
      commit.calls.emplace_back(Commit::Send{0, object, true});
      if (dice == 0) commit.children.push_back({.entry = "step", .input = object});
    }
    version.engine->advance(now_);
    version.engine->apply(event::Committed{invocation->key(), 0, std::move(commit)});
  }

  std::shared_ptr<const Plan> plan_ =
      plan_of({{.name = "step", .sends = {"log"}, .is_serial = true}});
  std::shared_ptr<AppStore> store_ = small_store();
  std::minstd_rand random_;
  Time now_{1000h};
  Time last_begun_at_;
  std::optional<CheckpointCoordinator> coordinator_;
  std::optional<SerialGroups> groups_{std::in_place, 2s};
  std::map<std::uint64_t, Version> versions_;
  std::uint64_t request_count_ = 0;
  std::uint64_t token_count_ = 0;
};

TEST(CallsAndGroups, EachCommittedCallStartsOneChildAndNoGroupIsReordered) {
  std::size_t children = 0;
  std::size_t orphans = 0;
  for (unsigned seed = 1; seed <= 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    TwoVersions simulation{seed};
    for (int i = 0; i < 3000; ++i) simulation.step(false);
    for (int i = 0; i < 20'000 && !simulation.is_idle(); ++i) simulation.step(true);
    ASSERT_TRUE(simulation.is_idle());
    EXPECT_EQ(simulation.service.children, simulation.service.committed_calls);
    children += simulation.service.children.size();
    orphans += simulation.service.orphans;
  }
  EXPECT_GT(children, 250U);
  EXPECT_GT(orphans, 10U);
}

/// An engine with one request, whose first function `f` is about to commit.
struct OneCaller {
  explicit OneCaller(std::uint64_t max_invocations)
      : engine{plan_of({{.name = "f", .sends = {"set"}}, {.name = "g"}},
                       {{"set", "by_set", "g", {{"keys", std::vector<std::string>{"a", "b"}}}}},
                       max_invocations),
               store, 1, Host::server} {
    engine.apply(event::StartRequest{
        std::make_shared<const Checkpoint>(Checkpoint{.request = {0, 1}, .calls = {{"f"}}})});
  }

  Ended end_with(Commit commit) {
    engine.apply(event::Committed{{{0, 1}, 1}, 0, std::move(commit)});
    engine.end_turn();
    const News& news = engine.out().news.at(0);
    if (const auto* ended = std::get_if<Ended>(&news)) return *ended;
    return std::get<std::shared_ptr<news::CommitBatch>>(news)->changes.ended.at(0);
  }

  std::shared_ptr<AppStore> store = small_store();
  WorkflowEngine engine;
  ChildCall call{.entry = "g", .input = store->make_object({}, {})};
};

TEST(ChildCalls, OneOfACommitThatFailsItsRequestHalfWayStillStarts) {
  OneCaller caller{2};
  Commit commit{.children = {caller.call}};
  for (const char* key : {"a", "b"}) {
    commit.calls.emplace_back(Commit::Send{0, caller.store->make_object({.key = key}, {})});
  }
  const Ended ended = caller.end_with(std::move(commit));
  EXPECT_EQ(ended.outcome.state, Outcome::State::failed);
  EXPECT_EQ(ended.last, nullptr);
  EXPECT_EQ(ended.unstarted.size(), 1U);
}

TEST(ChildCalls, ACommitWithTooManyIsRefusedAsAWhole) {
  OneCaller caller{2};
  Commit commit{.children = {caller.call, caller.call}};
  commit.calls.emplace_back(Commit::Send{0, caller.store->make_object({.key = "a"}, {}), true});
  const Ended ended = caller.end_with(std::move(commit));
  EXPECT_NE(ended.outcome.error.find("max_invocations"), std::string::npos);
  EXPECT_NE(ended.last, nullptr);
  EXPECT_TRUE(ended.unstarted.empty());
}

TEST(ChildCalls, AnEndThatDoesNotFitKeepsItsCallsAndItsRetry) {
  FakeService service;
  CheckpointCoordinator coordinator{&service, [](const auto& /*call*/) {}, [] { return Time{}; },
                                    0};
  const auto store = small_store();
  const AppId app{1};
  coordinator.load(app, plan_of({{.name = "f"}}), {}, store);
  const auto checkpoint_with = [](const ObjectPtr& input) {
    return std::make_shared<const Checkpoint>(
        Checkpoint{.request = {0, 1},
                   .children = {{.input = input, .number = 1}, {.input = input, .number = 2}}});
  };
  const CheckpointPtr own = checkpoint_with(store->make_object({}, {}));
  coordinator.apply(to_coordinator::StartRequest{app, {own}}, {});

  const CheckpointPtr remote = checkpoint_with(nullptr);
  const Ended failed = coordinator.with_own_objects(
      app,
      {{{0, 1}, Outcome::State::timed_out, "late"}, remote, {}, {detached_calls(remote.get())[1]}},
      "full");
  EXPECT_EQ(failed.outcome.error, "late");
  EXPECT_EQ(failed.last, own);
  ASSERT_EQ(failed.unstarted.size(), 1U);
  EXPECT_EQ(failed.unstarted[0].call.number, 2U);
  EXPECT_EQ(failed.unstarted[0].call.input, own->children[1].input);

  const Ended lost =
      coordinator.with_own_objects(app, {{{0, 1}, Outcome::State::succeeded}}, "full");
  EXPECT_EQ(lost.outcome.error, "its result does not fit: full");
  EXPECT_TRUE(lost.unstarted.empty());

  const Ended stranded = coordinator.with_own_objects(app, as_moving(*remote), "full");
  EXPECT_EQ(stranded.outcome.state, Outcome::State::failed);
  EXPECT_EQ(stranded.last, nullptr);
  EXPECT_EQ(stranded.unstarted.size(), 2U);
}

/// An engine in which an object in "in" fires the serial `slow` and `fast`. The first of them to
/// send to "first" fires `winner`, and makes the other needless.
class GroupEngineTest : public testing::Test {
 protected:
  void start(Time due, Time side_effects_from = {}) {
    const auto first = std::make_shared<const Checkpoint>(Checkpoint{
        .request = id, .sends = {{"in", store->make_object({}, {}), due}}, .begun_at = begun_at});
    engine.apply(event::StartRequest{first, side_effects_from});
  }
  /// Leaves both invocations unfinished, and all stored.
  void start_and_store() {
    engine.advance(begun_at);
    start({});
    engine.end_turn();
    engine.apply(event::Stored{});
    engine.out().news.clear();
  }
  void commit(const char* name, Commit commit) {
    const FunctionIndex function = plan->function_named(name);
    for (const Order& order : engine.out().orders) {
      const auto* run = std::get_if<order::Run>(&order);
      if (run == nullptr || run->invocation->function != function) continue;
      return engine.apply(event::Committed{run->invocation->key(), function, std::move(commit)});
    }
    FAIL() << name << " does not run";
  }
  Time take_place_in_line() {
    for (const Order& order : std::exchange(engine.out().orders, {})) {
      if (const auto* join = std::get_if<order::JoinGroup>(&order)) return join->fired_at;
    }
    return {};
  }
  /// The next of the group may write from now on, and only a batch keeps the order with that.
  void expect_end_in_batch() {
    engine.end_turn();
    ASSERT_EQ(engine.out().news.size(), 1U);
    const auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&engine.out().news.front());
    ASSERT_NE(batch, nullptr);
    EXPECT_EQ((*batch)->changes.ended.size(), 1U);
  }

  const RequestId id{0, 1};
  const Time begun_at{1000h};
  std::shared_ptr<const Plan> plan =
      plan_of({{.name = "entry", .sends = {"in"}},
               {.name = "slow", .sends = {"first"}, .is_serial = true},
               {.name = "fast", .sends = {"first"}},
               {.name = "winner"}},
              {{"in", "immediate", "slow"},
               {"in", "immediate", "fast"},
               {"first", "redundant", "winner", {{"k", 1}, {"n", 2}}}});
  std::shared_ptr<AppStore> store = small_store();
  WorkflowEngine engine{plan, store, 1, Host::server};
};

TEST_F(GroupEngineTest, ADelayedPutHasTheSamePlaceWhenItIsResumed) {
  engine.advance(begun_at);
  start(begun_at + 1s);
  engine.advance(begun_at + 2s);
  EXPECT_EQ(take_place_in_line(), begun_at + 1s);
  engine.apply(event::Cancel{id});
  start(begun_at + 1s, begun_at + 2s);
  EXPECT_EQ(take_place_in_line(), begun_at + 1s);
}

TEST_F(GroupEngineTest, TheEndOfARequestThatCancelledAnInvocationIsInABatch) {
  start_and_store();
  const auto first = std::ranges::find(plan->buckets, "first", &BucketPlan::name);
  Commit vote;
  vote.calls.emplace_back(Commit::Send{static_cast<BucketIndex>(first - plan->buckets.begin()),
                                       store->make_object({}, {})});
  commit("fast", std::move(vote));
  commit("winner", {});
  expect_end_in_batch();
}

TEST_F(GroupEngineTest, SoIsTheEndOfACancelledRequest) {
  start_and_store();
  engine.apply(event::Cancel{id});
  expect_end_in_batch();
}

}  // namespace
}  // namespace sakia::impl
