// The routers of a few nodes with many apps. The tests speak for the schedulers.
#include "actors/remote/cluster_router.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t executors = 2;

struct Network;

/// Every node knows an app by the same `AppId`, which is also its deployment.
struct TestNode final : Peers {
  TestNode(Network& around, NodeId name);
  virtual ~TestNode() = default;

  AppHandle add(AppId app);
  void turn();
  void report(AppId app, SchedulerStatus status) {
    router.cluster_version(app)->hear({{}, std::move(status)});
    turn();
  }
  void run(AppId app, std::size_t count) { report(app, {.load = count, .running = count}); }

  void send(NodeId to, std::vector<PeerMessage> batch) override;
  void load(CodeName name, std::function<void(std::variant<LoadedCode, std::string>)>) override;
  void end_session(NodeId /*peer*/, const std::string& /*reason*/) override {}
  void offer(OfferId /*id*/, const std::shared_ptr<const Block>& /*block*/) override {}
  void overflow(OfferId /*id*/, Payload /*bytes*/, std::function<void(std::string)>) override {}
  void withdraw(OfferId /*id*/) override {}
  void fetch(ByteSource /*source*/, std::uint64_t /*offset*/, std::uint64_t /*size*/,
             std::shared_ptr<AppStore> /*into*/,
             std::function<void(std::variant<Payload, FetchFailure>)> /*done*/) override {}

  Network& network;
  const NodeId id;
  const std::shared_ptr<AppStore> store = small_store();
  CheckpointCoordinator coordinator;
  ClusterRouter router;
  std::size_t visits = 0;
  std::size_t sent = 0;
  std::size_t requests = 0;  ///< That its engines have been given.
  std::size_t dequeues = 0;  ///< Of invocations that are to go to another node.
};

struct Network {
  Network() {
    for (const std::uint64_t number : {1, 2, 3}) nodes.emplace_back(*this, NodeId{number});
    for (TestNode& node : nodes) {
      for (const TestNode& other : nodes) {
        if (other.id != node.id) node.router.on_up(other.id, true);
      }
    }
  }

  void pass(Duration time) {
    for (const Time end = now + time; now <= end; now += 1ms) {
      for (TestNode& node : nodes) {
        if (node.router.next_timer() <= now) node.turn();
      }
      for (; !mail.empty(); mail.pop_front()) mail.front()();
    }
  }

  Time now{1h};
  std::map<AppId, std::shared_ptr<const Plan>> plans;
  std::deque<std::function<void()>> mail;
  std::deque<TestNode> nodes;
};

TestNode::TestNode(Network& around, NodeId name)
    : network{around},
      id{name},
      coordinator{nullptr, [](const CoordinatorCall&) {}, [this] { return network.now; }, 1},
      router{{.cluster = {.self = id},
              .executors = executors,
              .seed = static_cast<std::uint64_t>(id) << 50U,
              .now = [this] { return network.now; },
              .wake = [this] { network.mail.emplace_back([this] { turn(); }); },
              .collection_budget = CollectionBudget{limits::mib}},
             coordinator} {
  router.connect(*this);
}

AppHandle TestNode::add(AppId app) {
  AppHandle handle{app, network.plans.at(app), store};
  router.load(handle);
  router.cluster_version(app)->on_start();
  return handle;
}

void TestNode::turn() {
  router.begin_turn();
  for (const auto& [app, events] : router.take_events()) {
    for (const Event& one : events) requests += std::holds_alternative<event::StartRequest>(one);
  }
  for (const auto& [app, version] : router.end_turn()) {
    ++visits;
    for (const RouterCommand& command : version->take_commands()) {
      dequeues += std::holds_alternative<to_scheduler::DequeueOverdue>(command.body);
    }
  }
  EXPECT_FALSE(router.overlooks_a_version());
}

void TestNode::send(NodeId to, std::vector<PeerMessage> batch) {
  sent += batch.size();
  TestNode* receiver = &network.nodes.at(static_cast<std::size_t>(to) - 1);
  network.mail.emplace_back([receiver, from = id, batch = std::move(batch)] {
    for (const PeerMessage& message : batch) receiver->router.on_message(from, message);
  });
}

void TestNode::load(CodeName name,
                    std::function<void(std::variant<LoadedCode, std::string>)> done) {
  const auto app = static_cast<AppId>(name.deployment);
  network.mail.emplace_back([this, app, done] { done(LoadedCode{add(app)}); });
}

class ManyApps : public testing::Test {
 protected:
  /// The first node coordinates it, and both others load it.
  AppId deploy(std::optional<std::uint32_t> max_executors = {}) {
    const auto app = static_cast<AppId>(network.plans.size() + 1);
    AppSpec spec = plan_of({{.name = "f"}})->spec;
    spec.service.max_executors = max_executors;
    network.plans[app] = std::make_shared<const Plan>(make_plan(spec, TriggerRegistry{}));
    home.add(app);
    home.router.apply(to_coordinator::Install{{{app, static_cast<std::uint64_t>(app)}}});
    home.router.cluster_version(app)->find_workers();
    network.pass(0s);
    return app;
  }

  /// Once all nodes know the others' loads: the node that gets a new request.
  TestNode* place(AppId app) {
    network.pass(200ms);
    for (TestNode& node : network.nodes) node.requests = 0;
    const Checkpoint first{.request = {1, ++last_request}, .calls = {{"f"}}};
    home.router.apply(to_coordinator::StartRequest{app, {std::make_shared<Checkpoint>(first)}});
    home.turn();
    network.pass(0s);
    home.run(app, 0);
    const auto found = std::ranges::find(network.nodes, 1U, &TestNode::requests);
    return found == network.nodes.end() ? nullptr : &*found;
  }

  /// Until no timer is left.
  void come_to_rest() {
    network.pass(2s);
    for (TestNode& node : network.nodes) {
      node.turn();
      EXPECT_EQ(node.router.next_timer(), never);
      node.visits = node.sent = 0;
    }
  }

  Network network;
  TestNode& home = network.nodes[0];
  TestNode& left = network.nodes[1];
  TestNode& right = network.nodes[2];
  std::uint64_t last_request = 0;
};

TEST_F(ManyApps, ATurnVisitsNoIdleVersion) {
  const AppId busy = deploy();
  for (int i = 0; i < 200; ++i) deploy();
  come_to_rest();
  for (std::size_t turn = 0; turn < 10; ++turn) home.run(busy, turn % 2);
  EXPECT_EQ(home.visits, 10);
}

TEST_F(ManyApps, AChangeOfLoadCostsNothingForEachIdleVersion) {
  const AppId busy = deploy();
  for (int i = 0; i < 200; ++i) deploy();
  come_to_rest();
  left.run(busy, executors);
  network.pass(2s);
  EXPECT_EQ(left.sent, 1);
  EXPECT_LT(left.visits + home.visits, 10);
}

TEST_F(ManyApps, ARequestGoesToTheNodeThatNoOtherAppFills) {
  const AppId app = deploy();
  const std::array others{deploy(), deploy()};
  std::mt19937 dice{1};
  for (int round = 0; round < 40; ++round) {
    std::map<const TestNode*, std::size_t> loads;
    for (TestNode& node : network.nodes) {
      for (const AppId other : others) {
        const std::size_t count = dice() % (executors + 1);
        node.run(other, count);
        loads[&node] += count;
      }
    }
    const std::size_t least = std::min(loads[&left], loads[&right]);
    const TestNode* chosen = place(app);
    if (loads[&home] < executors || least >= executors) {
      ASSERT_EQ(chosen, &home) << round;
    } else {
      ASSERT_NE(chosen, &home) << round;
      ASSERT_EQ(loads.at(chosen), least) << round;
    }
    // Its scheduler has it, and then it is over.
    for (TestNode* worker : {&left, &right}) worker->run(app, 0);
  }
}

TEST_F(ManyApps, WorkThatTakesNoExecutorIsNoLoad) {
  const AppId app = deploy();
  const AppId paused = deploy();
  const AppId narrow = deploy(1);
  home.report(paused, {.load = 100, .is_paused = true});
  home.report(narrow, {.load = 100, .running = 1, .queued = 99});
  EXPECT_EQ(place(app), &home);
  home.report(paused, {.load = 100, .running = 1, .queued = 99});
  EXPECT_NE(place(app), &home);
}

TEST_F(ManyApps, AnInvocationTakesACrowdedWorkerOnlyAfterALongWait) {
  const AppId app = deploy();
  const AppId wide = deploy();
  for (TestNode& node : network.nodes) node.run(wide, 100);
  network.pass(200ms);
  home.report(app, {.load = 3, .running = 2, .queued = 1, .overdue_since = network.now});
  network.pass(900ms);
  EXPECT_EQ(home.dequeues, 0);
  network.pass(200ms);
  EXPECT_EQ(home.dequeues, 1);
}

TEST_F(ManyApps, AnInvocationTakesAWorkerAsSoonAsAnotherAppLeavesIt) {
  const AppId app = deploy();
  const AppId wide = deploy();
  for (TestNode& node : network.nodes) node.run(wide, 100);
  network.pass(200ms);
  home.report(app, {.load = 3, .running = 2, .queued = 1, .overdue_since = network.now});
  right.run(wide, 0);
  network.pass(50ms);
  EXPECT_EQ(home.dequeues, 1);
}

}  // namespace
}  // namespace sakia::impl
