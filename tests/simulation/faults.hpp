// What may befall the simulation's machines.
#pragma once

#include "tests/simulation/machine.hpp"
#include "tests/simulation/seeds.hpp"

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

}  // namespace sakia::impl::sim
