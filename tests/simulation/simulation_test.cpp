// A cluster in one thread: the real checkpoint coordinator, router, engine, triggers, dispatcher,
// ownership policy, rollouts and idempotency keys, among simulated executors, network, etcd and
// PostgreSQL. SAKIA_SEED=N runs one seed, and SAKIA_SEEDS=N the first N.
#include "tests/simulation/faults.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

namespace sakia::impl::sim {
namespace {

/// Clients of the app, who repeat each call until it is answered.
class Run {
 public:
  Run(std::uint64_t seed, Setting setting) : world{seed, setting} {}

  void call() {
    const RequestId id{0, ++request_count_};
    unanswered_.insert(id);
    call(id);
  }

  /// Every 100 ms.
  void repeat_calls() {
    for (const RequestId id : unanswered_) call(id);
    for (const RequestId id : std::set{unapproved_}) {
      if (world.disk.results.contains(id)) unapproved_.erase(id);
      approve(id);
    }
  }

  void at_owners(const std::function<void(Machine&)>& act) {
    for (const auto& [id, machine] : world.machines) {
      if (machine->server.has_app()) machine->mail([act, &to = *machine] { act(to); });
    }
  }

  void cancel_one() {
    const RequestId id{0, request_count_};
    asked_to_cancel_.insert(id);
    at_owners([id](Machine& owner) { owner.server.tell(id, event::Cancel{id}); });
  }

  /// Empty once every request has ended, and no node holds anything.
  [[nodiscard]] std::string unfinished() const {
    if (!unanswered_.empty()) return "a call is never answered";
    if (!world.disk.running.empty()) return "a request never ends";
    if (!world.disk.streams.outbox_entries.empty()) return "an outbox entry is never delivered";
    for (const auto& [id, machine] : world.machines) {
      if (const std::string left = machine->leftovers(); !left.empty()) return "a leak:" + left;
    }
    return {};
  }

  void audit() {
    agenda.check(unfinished().empty(), unfinished());
    for (std::uint64_t i = 1; i <= request_count_; ++i) {
      agenda.check(world.disk.results.contains({0, i}), "an accepted request is lost");
    }
    agenda.check(std::ranges::includes(asked_to_cancel_, world.disk.cancelled),
                 "a request was cancelled unasked");
    if (agenda.broken.empty()) world.shop.audit(world.disk.results, world.disk.cancelled);
    for (const auto& [id, machine] : world.machines) {
      agenda.seen["placed requests"] += machine->router.counts().placed_requests;
      agenda.seen["forwarded invocations"] += machine->router.counts().forwarded_invocations;
    }
  }

 private:
  void call(RequestId id) {
    at_owners([this, id](Machine& owner) {
      owner.server.submit(id, [this, id] {
        if (unanswered_.erase(id) == 0) return;
        if (world.shop.is_plain || !approves) return;
        unapproved_.insert(id);
        if (!world.setting.is_rough) approve(id);
      });
    });
  }

  /// One that was said to be taken is never repeated, so losing it would leave a request waiting.
  void approve(RequestId id) {
    at_owners(
        [this, id](Machine& to) { to.server.approve(id, [this, id] { unapproved_.erase(id); }); });
  }

  std::uint64_t request_count_ = 0;
  std::set<RequestId> unanswered_;
  std::set<RequestId> unapproved_;
  std::set<RequestId> asked_to_cancel_;

 public:
  bool approves = true;
  World world;
  Agenda& agenda = world.agenda;
};

/// A deploy, of all traffic or of a share, a promotion or a rollback.
void change_traffic(Run& run, bool by_event_time) {
  Agenda& agenda = run.agenda;
  const std::uint32_t percent = agenda.one_in(2) ? 100 : 1 + agenda.below(99);
  const std::size_t kind = agenda.below(4);
  if (kind == 0) return run.at_owners([=](Machine& owner) { owner.server.promote(percent); });
  if (kind == 1) return run.at_owners([](Machine& owner) { owner.server.roll_back(); });
  ++agenda.seen["deploys"];
  const auto plan = shop_plan(agenda.one_in(2) ? 7 : 4, by_event_time);
  const bool is_faulty = agenda.one_in(3);
  run.at_owners([=](Machine& owner) { owner.server.deploy(plan, percent, is_faulty); });
}

/// Bursts of requests for six seconds, with faults among them, and then calm until all is done.
Result simulate(std::uint64_t seed, bool has_fence = true) {
  constexpr std::uint64_t tiny_store = 4 * limits::kib;
  Run run{
      seed,
      {.store_size = seed % 4 == 0 ? tiny_store : limits::mib, .has_fence = has_fence, .skew = 5s}};
  World& world = run.world;
  Agenda& agenda = run.agenda;
  const bool by_event_time = agenda.one_in(5);
  world.disk.versions[1] = shop_plan(7, by_event_time);
  const bool has_roles = agenda.one_in(3);
  for (std::size_t i = 0, count = 3 + agenda.below(3); i < count; ++i) {
    world.start({.name = "node-" + std::to_string(i),
                 .is_coordinator = !has_roles || i < 2,
                 .is_worker = !has_roles || i >= 2});
  }
  for (int burst = 0; burst < 6; ++burst) {
    const Duration start = 800ms + agenda.up_to(6s);
    for (int i = 0; i < 5; ++i) agenda.after(start + agenda.up_to(50ms), [&] { run.call(); });
    for (std::size_t i = agenda.below(3); i > 0; --i) {
      agenda.after(start + agenda.up_to(200ms), [&] {
        cause_fault(world, {{"cancellations", [&] { run.cancel_one(); }}});
      });
    }
    for (std::size_t i = seed % 2 == 0 ? agenda.below(3) : 0; i > 0; --i) {
      agenda.after(start + agenda.up_to(200ms), [&] { change_traffic(run, by_event_time); });
    }
  }
  constexpr int rough_steps = 160;
  constexpr int most_steps = 3000;
  for (int step = 0; step < most_steps && agenda.broken.empty(); ++step) {
    world.setting.is_rough = step < rough_steps;
    world.tend();
    run.repeat_calls();
    agenda.run_for(100ms);
    if (step < rough_steps || step % 10 != 0) continue;
    const bool has_owner = std::ranges::any_of(
        world.machines, [](const auto& entry) { return entry.second->server.has_app(); });
    if (has_owner && step > rough_steps + 20 && run.unfinished().empty()) break;
    run.at_owners([](Machine& owner) { owner.server.flush(); });
  }
  run.audit();
  return {agenda.broken, agenda.digest, agenda.seen};
}

TEST_F(Simulation, EverySeedEndsEachRequestOnceAndLeaksNothing) {
  const auto seen = run_seeds(1000, [](auto seed) { return simulate(seed); });
  if (seen.empty()) return;
  constexpr std::size_t kinds = 35;
  EXPECT_EQ(seen.size(), kinds);
  for (const auto& [what, count] : seen) EXPECT_GT(count, 20U) << what;
}

TEST_F(Simulation, ASeedReplaysExactly) {
  std::set<std::uint64_t> digests;
  const std::uint64_t seeds = is_slow ? 4 : 20;
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    const Result first = simulate(seed);
    const std::vector<std::string> moves_addresses(seed * 7, std::string(seed * 40, 'x'));
    const Result again = simulate(seed);
    EXPECT_EQ(first.digest, again.digest) << seed;
    EXPECT_EQ(first.seen, again.seen) << seed;
    digests.insert(first.digest);
  }
  EXPECT_EQ(digests.size(), seeds);
}

TEST_F(Simulation, CatchesAStoreThatTakesAnOldEpoch) {
  if (is_slow) GTEST_SKIP();
  std::uint64_t seed = 1;
  while (seed <= 1000 && simulate(seed, false).broken.empty()) ++seed;
  ASSERT_LE(seed, 1000U);
  fmt::print("without the fence, seed {}: {}\n", seed, simulate(seed, false).broken);
  EXPECT_EQ(simulate(seed).broken, "");
}

/// In calm weather: a coordinator that is no worker, and three workers.
Machine& start_four(Run& run, bool by_event_time = false) {
  World& world = run.world;
  world.disk.versions[1] = shop_plan(7, by_event_time);
  Machine& coordinator = world.start({.name = "first", .is_worker = false});
  for (const char* name : {"a", "b", "c"}) world.start({.name = name, .is_coordinator = false});
  world.tend();
  run.agenda.run_for(OwnershipPolicy::confirmed_time + 100ms);
  return coordinator;
}

TEST_F(Simulation, WithoutFaultsNoFetchFailsInAFullStore) {
  for (std::uint64_t seed = 1; seed <= (is_slow ? 2 : 30); ++seed) {
    sim::Run run{seed, {.store_size = 16 * limits::kib, .function_time = 200us, .is_rough = false}};
    start_four(run);
    for (int i = 0; i < 30; ++i) {
      run.call();
      run.agenda.run_for(300us);
    }
    run.agenda.run_for(1s);
    run.at_owners([](Machine& owner) { owner.server.flush(); });
    run.agenda.run_for(3s);
    run.audit();
    ASSERT_EQ(run.agenda.broken, "") << seed;
    ASSERT_GT(run.agenda.seen["overflows"], 0U) << seed;
    ASSERT_EQ(run.agenda.seen["failed fetches"], 0U) << seed;
  }
}

TEST_F(Simulation, SideEffectsWaitForALostHomeByAnyClock) {
  for (std::uint64_t seed = 1; seed <= 50; ++seed) {
    sim::Run run{seed, {.function_time = 1s, .is_rough = false, .skew = 1min}};
    const Machine& coordinator = start_four(run);
    run.call();
    for (int i = 0; i < 10'000 && !run.world.shop.has_charged(); ++i) run.agenda.run_for(1ms);
    for (const auto& [id, machine] : run.world.machines) {
      if (machine->router.counts().guest_requests > 0) run.world.break_session(coordinator.id, id);
    }
    run.agenda.run_for(10s);
    ASSERT_EQ(run.agenda.broken, "") << seed;
    ASSERT_EQ(coordinator.router.counts().resumptions, 1U) << seed;
    ASSERT_TRUE(run.world.disk.results.contains({0, 1})) << seed;
  }
}

/// Two workers drain in turn, each while it has a request that waits.
void expect_it_passed_on(bool is_paused) {
  Run run{1, {.is_rough = false}};
  run.approves = false;
  Machine& coordinator = start_four(run);
  run.call();
  run.agenda.run_for(1ms);
  coordinator.server.tell({0, 1}, event::Control{std::make_shared<Controls>(Controls{is_paused})});
  run.agenda.run_for(3s);
  for (int i = 0; i < 2; ++i) {
    const auto worker = std::ranges::find_if(run.world.machines, [](const auto& entry) {
      return entry.second->router.counts().guest_requests == 1;
    });
    ASSERT_NE(worker, run.world.machines.end()) << i;
    worker->second->router.take_no_work();
    run.agenda.run_for(3s);
    EXPECT_EQ(worker->second->router.counts().guest_requests, 0U) << i;
  }
  EXPECT_EQ(run.agenda.broken, "");
}

TEST_F(Simulation, DrainingWorkersPassOnARequestThatAwaitsAPut) { expect_it_passed_on(false); }
TEST_F(Simulation, DrainingWorkersPassOnARequestOfAPausedApp) { expect_it_passed_on(true); }

TEST_F(Simulation, AHomeWithTooManyObjectsTakesNoneFromWorkers) {
  sim::Run run{1, {.is_rough = false}};
  run.approves = false;
  Machine& worker = start_four(run, true);
  run.call();
  run.agenda.run_for(20us);
  worker.budget.census->metadata_bytes += limits::metadata_size;
  run.agenda.run_for(1s);
  EXPECT_TRUE(
      run.agenda.broken.starts_with("a request failed: function \"take\" failed: too many objects"))
      << run.agenda.broken;
}

/// One app, and so one coordinator, keeps half of all the executors busy. Returns how many messages
/// that node has for each request.
double load_at(std::size_t nodes, bool is_plain) {
  constexpr std::size_t executors = 4;
  const Duration work = (is_plain ? 10 : 12) * 10ms;  // Of a request's invocations, on average.
  Run run{1, {executors, 64 * limits::mib, 0, 20ms, false}};
  World& world = run.world;
  world.disk.versions[1] = shop_plan(100, false);
  world.shop.is_plain = is_plain;
  const NodeId coordinator = world.start({.name = "first"}).id;
  for (std::size_t i = 1; i < nodes; ++i) {
    world.start({.name = std::to_string(i), .is_coordinator = false});
  }
  world.tend();
  run.agenda.run_for(OwnershipPolicy::confirmed_time + 10ms);
  const Duration gap = 2 * work / (nodes * executors);
  const auto offer_for = [&](Duration time) {
    for (Duration t{}; t < time; t += gap) {
      run.call();
      run.agenda.run_for(gap);
    }
    return static_cast<double>(time / gap);
  };
  offer_for(600ms);
  world.messages = world.messages_at[coordinator] = 0;
  const Duration time = 20'000ms / std::min<std::size_t>(nodes, 150);
  const double requests = offer_for(time);
  const auto at_coordinator = static_cast<double>(world.messages_at[coordinator]);
  fmt::print("{:>6} {:>11.0f} {:>11.1f} {:>11.1f} {:>11.0f}\n", nodes, requests * (1.0s / time),
             static_cast<double>(world.messages) / requests, at_coordinator / requests,
             at_coordinator * (1.0s / time));
  for (int i = 0; i < 20 && !run.unfinished().empty(); ++i) {
    run.at_owners([](Machine& owner) { owner.server.flush(); });
    run.agenda.run_for(1s);
  }
  EXPECT_EQ(run.unfinished() + run.agenda.broken, "");
  return at_coordinator / requests;
}

TEST_F(Simulation, ARequestCostsItsCoordinatorNoMoreInALargerCluster) {
  if (is_slow) GTEST_SKIP();
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  fmt::print("                   messages a request: at the coordinator:\n");
  fmt::print(" nodes  requests/s      in all   a request    a second\n");
  const double few = load_at(10, true);
  EXPECT_LT(load_at(100, true), 2 * few);
  EXPECT_LT(load_at(1000, true), 2 * few);
  fmt::print("with side effects, an approval and eight objects for triggers across requests:\n");
  const double few_lasting = load_at(10, false);
  EXPECT_LT(load_at(100, false), 2 * few_lasting);
}

}  // namespace
}  // namespace sakia::impl::sim
