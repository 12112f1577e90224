// The simulated cluster with collections: the real replication coordinator, replica stores,
// validator, read gate, placement controller and local call handlers too, under a placement that
// never stands still.
#include "tests/simulation/faults.hpp"

namespace sakia::impl::sim {
namespace {

/// Durable calls are repeated until they are answered. Others go where a routing table points,
/// once.
class Customers {
 public:
  explicit Customers(World& world) : world_{world} {
    world.disk.on_end = std::bind_front(&Bank::end, &world.bank);
  }

  void call() {
    Agenda& agenda = world_.agenda;
    const std::array entries{"add", "look", "look", "note", "take", "peek"};
    const std::string entry = entries.at(agenda.below(entries.size()));
    const RequestId id{0, ++count_};
    world_.bank.begin(id, entry);
    if (world_.machines.empty() || agenda.one_in(3)) return submit(id, unanswered_[id] = entry);
    Machine& gateway = any_machine(world_);
    if (gateway.server.has_app()) {
      return gateway.mail([this, &gateway, id, entry] {
        gateway.server.ask(id, entry, std::bind_front(&Customers::hear, this));
      });
    }
    const auto sign = gateway.routing_tables->find("shop");
    Machine* target =
        sign ? world_.find(sign->targets[sign->entry_named(entry).value_or(0)]) : nullptr;
    if (target == nullptr) return;
    target->mail([this, target, id, entry] {
      target->edge_request(id, entry, [this, target](const Outcome& outcome) {
        const bool is_lost = outcome.loss != Outcome::Loss::none;
        ++world_.agenda.seen[is_lost ? "lost edge requests" : "edge requests"];
        if (is_lost) return;
        if (target->is_cut_off) ++world_.agenda.seen["edge requests on a node that is cut off"];
        hear(outcome);
      });
    });
  }

  void repeat_calls() {
    for (const auto& [id, entry] : unanswered_) submit(id, entry);
  }

  /// Empty once all is at rest.
  [[nodiscard]] std::string unfinished() const {
    if (!unanswered_.empty() || !world_.disk.running.empty()) return "a request never ends";
    for (const auto& [name, rows] : world_.disk.rows) {
      const auto expires = [](const auto& entry) { return entry.second.expires != never; };
      if (std::ranges::any_of(rows, expires)) return "an expired row stays in " + name;
    }
    for (const auto& [node, entries] : world_.backlogs) {
      if (!entries.empty()) return "a backlog is never delivered";
    }
    for (const auto& [id, machine] : world_.machines) {
      if (const std::string left = machine->leftovers(); !left.empty()) return "a leak:" + left;
      if (std::string found = machine->differences(); !found.empty()) return found;
    }
    return {};
  }

 private:
  void hear(const Outcome& outcome) {
    if (outcome.state == Outcome::State::cancelled) return;  // Its app has moved.
    world_.agenda.check(outcome.error.empty(), outcome.error);
    world_.bank.end(outcome.request,
                    outcome.replies.empty() ? "." : Shop::text_of(*outcome.replies.front()));
  }

  void submit(RequestId id, const std::string& entry) {
    for (const auto& [node, machine] : world_.machines) {
      if (!machine->server.has_app()) continue;
      machine->mail([this, id, entry, &owner = *machine] {
        owner.server.submit(
            id, [this, id] { unanswered_.erase(id); }, entry);
      });
    }
  }

  World& world_;
  std::uint64_t count_ = 0;
  std::map<RequestId, std::string> unanswered_;
};

/// Calls and faults for ten seconds, and then calm until all is done.
Result simulate_bank(std::uint64_t seed, int replication_haste = 1) {
  World world{seed,
              {.skew = 5s, .has_tree = seed % 4 != 0, .replication_haste = replication_haste}};
  Agenda& agenda = world.agenda;
  Customers customers{world};
  world.disk.versions[1] = bank_plan();
  const bool has_roles = agenda.one_in(3);
  for (std::size_t i = 0, count = 3 + agenda.below(3); i < count; ++i) {
    world.start({.name = "node-" + std::to_string(i),
                 .is_coordinator = !has_roles || i < 2,
                 .is_worker = !has_roles || i >= 2});
  }
  const auto deploy = [&] {
    for (const auto& [id, machine] : world.machines) {
      machine->mail([&owner = *machine] { owner.server.deploy(bank_plan()); });
    }
  };
  for (int burst = 0; burst < 40; ++burst) {
    const Duration start = 800ms + agenda.up_to(10s);
    // A flat cluster gets more at once, so that its leader's executors are not enough.
    for (int i = 0; i < (world.setting.has_tree ? 5 : 10); ++i)
      agenda.after(start + agenda.up_to(30ms), [&] { customers.call(); });
    if (!agenda.one_in(8)) continue;
    agenda.after(start + agenda.up_to(50ms), [&] { cause_fault(world, {{"deploys", deploy}}); });
  }
  constexpr int rough_steps = 200;
  for (int step = 0; step < 3000 && agenda.broken.empty(); ++step) {
    world.setting.is_rough = step < rough_steps;
    world.tend();
    customers.repeat_calls();
    agenda.run_for(100ms);
    if (step > rough_steps && customers.unfinished().empty()) break;
  }
  agenda.check(customers.unfinished().empty(), customers.unfinished());
  world.bank.audit(world.disk.rows);
  if (!has_roles && !world.setting.has_tree) {
    agenda.seen["writers that a busy leader has sent away"] = agenda.seen["writers on other nodes"];
  }
  return {agenda.broken, agenda.digest, agenda.seen};
}

TEST_F(Simulation, CollectionsStayLinearisableAndConverge) {
  auto seen = run_seeds(300, [](auto seed) { return simulate_bank(seed); });
  if (seen.empty()) return;
  for (const char* what :
       {"edge requests", "lost edge requests", "edge requests on a node that is cut off",
        "take-overs", "writers on other nodes", "reads beside a prepared write", "crashes",
        "freezes", "pairs cut apart", "drains", "deploys",
        "writers that a busy leader has sent away", "reads beside an expired row",
        "announced writes"}) {
    EXPECT_GT(seen[what], 20U) << what;
  }
}

TEST_F(Simulation, ASeedWithCollectionsReplaysExactly) {
  EXPECT_EQ(simulate_bank(1).digest, simulate_bank(1).digest);
}

TEST_F(Simulation, CatchesAReplicationCoordinatorThatDoesNotWaitForLeases) {
  if (is_slow) GTEST_SKIP();
  std::uint64_t seed = 1;
  while (seed <= 300 && simulate_bank(seed, 1000).broken.empty()) ++seed;
  EXPECT_EQ(simulate_bank(seed, 1000).broken, "a read is stale") << seed;
}

}  // namespace
}  // namespace sakia::impl::sim
