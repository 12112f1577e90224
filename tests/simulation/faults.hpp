// What the simulation's tests share.
#pragma once

#include "core/log.hpp"
#include "tests/simulation/machine.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace sakia::impl::sim {

inline Machine& any_machine(World& world) {
  return *std::next(world.machines.begin(),
                    static_cast<int>(world.agenda.below(world.machines.size())))
              ->second;
}

using Faults = std::vector<std::pair<const char*, std::function<void()>>>;

/// One of the machines' own, or of `more`.
inline void cause_fault(World& world, const Faults& more) {
  Agenda& agenda = world.agenda;
  if (world.machines.empty()) return;
  Machine& machine = any_machine(world);
  const NodeId id = machine.id;
  const NodeId other = any_machine(world).id;
  const Duration time = agenda.up_to(6s);
  const auto replace = [&world, id, self = machine.self, time] {
    if (world.find(id) == nullptr) return;
    world.kill(id);
    world.agenda.after(time, [&world, self] { world.start(self); });
  };
  Faults faults{
      {"crashes", replace},
      {"freezes", [&] { machine.freeze(time); }},
      {"crashes of actors", [&] { machine.crash_actors(); }},
      {"broken sessions", [&] { world.break_session(id, other); }},
      {"nodes cut off",
       [&] {
         machine.is_cut_off = true;
         agenda.after(time, [&world, id] {
           if (Machine* same = world.find(id)) same->is_cut_off = false;
         });
       }},
      {"pairs cut apart",
       [&] {
         const std::pair<NodeId, NodeId> pair = std::minmax(id, other);
         world.partitions.insert(pair);
         agenda.after(time, [&world, pair] { world.partitions.erase(pair); });
       }},
      {"drains",
       [&] {
         world.set_draining(id);
         machine.mail([&machine] {
           machine.server.drain(1s);
           machine.router.take_no_work();
         });
         agenda.after(agenda.up_to(3s), replace);
       }},
      {"outages of etcd", [&] { world.etcd_away_until = agenda.now + time; }},
      {"outages of PostgreSQL", [&] { world.disk.away_until = agenda.now + time / 2; }},
  };
  faults.insert(faults.end(), more.begin(), more.end());
  const auto& [name, cause] = faults[agenda.below(faults.size())];
  ++agenda.seen[name];
  cause();
}

struct Result {
  std::string broken;
  std::uint64_t digest = 0;
  std::map<std::string, std::uint64_t> seen;
};

class Simulation : public testing::Test, LogTaker {
 protected:
  Simulation() { divert_log(this); }
  ~Simulation() override { divert_log(nullptr); }

  static std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
    const char* text = std::getenv(variable);
    return text == nullptr ? otherwise : std::stoull(text);
  }

  /// Runs `usual` seeds, or those that the environment asks for, and adds up what they have seen.
  /// That is empty if one breaks a rule, or if they are too few to have seen everything.
  static std::map<std::string, std::uint64_t> run_seeds(
      std::uint64_t usual, const std::function<Result(std::uint64_t)>& simulate) {
    constexpr std::uint64_t slowdown = 33;
    const std::uint64_t first = number_in("SAKIA_SEED", 1);
    const std::uint64_t last =
        number_in("SAKIA_SEED", number_in("SAKIA_SEEDS", is_slow ? usual / slowdown : usual));
    std::map<std::string, std::uint64_t> seen;
    for (std::uint64_t seed = first; seed <= last; ++seed) {
      const Result result = simulate(seed);
      EXPECT_EQ(result.broken, "") << "seed " << seed << " breaks a rule";
      if (HasFailure()) return {};
      for (const auto& [what, count] : result.seen) seen[what] += count;
    }
    for (const auto& [what, count] : seen) fmt::print("{:>10} {}\n", count, what);
    if (last - first + 1 < usual) return {};
    EXPECT_FALSE(seen.empty());
    return seen;
  }

#ifdef __SANITIZE_ADDRESS__
  static constexpr bool is_slow = true;
#else
  static constexpr bool is_slow = false;
#endif

 private:
  void take(LogLevel /*level*/, std::string_view /*text*/, const LogContext& /*about*/) override {}
};

}  // namespace sakia::impl::sim
