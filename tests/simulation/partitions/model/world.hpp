#pragma once

#include "tests/simulation/partitions/model/postgres.hpp"

namespace sakia::impl::sim::partitions {

class Coordinator;
class Partition;

/// What lies between the nodes, and what the simulation expects of them.
struct World {
  explicit World(std::uint64_t seed) : agenda{seed} {}
  World(const World&) = delete;
  ~World() { agenda.clear(); }

  void note(const char* what) { ++agenda.seen[what]; }

  Agenda agenda;
  Network network{agenda};
  Etcd etcd{agenda, network};
  Postgres postgres{agenda};
  std::map<NodeId, Coordinator*> nodes;  ///< Also the dead ones.
  std::vector<Partition*> partitions;    ///< Also the closed ones.
  /// Starts another incarnation of a node that has lost its lease.
  std::function<void(Coordinator&)> restart;

  std::uint64_t follow_rate = 2;
  Duration longest_request = 4s;  ///< Most take up to 20 ms.
  bool has_side_effects = false;
  bool is_planned = false;  ///< There are no faults, so no call may fail.
  /// A home that has given the app up still waits out its followers before it answers a change.
  /// Without that, the simulation must fail.
  bool waits_after_leaving = true;

  // What the answers to deploys and pauses have promised.
  std::uint64_t least_version = 1;
  bool is_paused = false;
};

}  // namespace sakia::impl::sim::partitions
