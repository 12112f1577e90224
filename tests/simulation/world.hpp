#pragma once

#include "net/etcd/view.hpp"
#include "tests/simulation/disk.hpp"
#include "tests/simulation/stand_ins.hpp"

namespace sakia::impl::sim {

class Machine;

struct Setting {
  std::size_t executors = 2;
  std::uint64_t store_size = limits::mib;
  std::uint64_t overflow_size = limits::mib;
  Duration function_time = 20ms;  ///< At most, and in rough weather but for a few.
  bool is_rough = true;           ///< Functions, transfers and loads fail, and messages dawdle.
  bool has_fence = true;          ///< The disk refuses a writer with an old epoch.
  Duration skew{};                ///< At most, between the machines' clocks.
  bool has_tree = false;
  int replication_haste = 1;  ///< How many times too fast its clock runs, which ends leases early.
};

/// What lies between the machines: the network, etcd and PostgreSQL.
class World {
 public:
  World(std::uint64_t seed, Setting chosen) : agenda{seed}, setting{chosen} {}
  World(const World&) = delete;
  ~World();

  /// With a new incarnation.
  Machine& start(Member member);
  /// Its name is free again once its lease has ended.
  void kill(NodeId id);
  /// Null if it is dead.
  Machine* find(NodeId id);
  [[nodiscard]] bool can_reach(NodeId a, NodeId b) const;

  // The control port.
  void send(NodeId from, NodeId to, std::vector<PeerMessage> batch);
  /// Loses what is in flight. Each side notices within 2 s.
  void break_session(NodeId a, NodeId b);
  /// Starts and ends sessions and leases, as the machines' states demand.
  void tend();

  // etcd. These three give nothing and do nothing while it is out of reach.
  std::optional<AppOwner> claim(const Machine& by);
  bool release(const Machine& by, Revision epoch);
  void list_versions(const Machine& by, Revision epoch, const AppVersions& versions);
  void set_draining(NodeId id);

  Duration latency();

  Agenda agenda;
  Setting setting;
  Shop shop{agenda};
  Bank bank{agenda};
  Disk disk;
  std::map<std::string, SimulatedBacklog::Entries> backlogs;  ///< By node.
  std::map<std::pair<NodeId, OfferId>, std::string> overflowed;
  std::map<NodeId, std::shared_ptr<Machine>> machines;
  std::set<std::pair<NodeId, NodeId>>
      partitions;  ///< Pairs that cannot reach each other, lesser first.
  ClusterView view{.revision = 1, .apps = {{"shop", {}}}, .facts = {{"shop", {}}}};
  Time etcd_away_until;
  std::uint64_t messages = 0;                   ///< Those of one turn to one peer count once.
  std::map<NodeId, std::uint64_t> messages_at;  ///< Sent or heard.

 private:
  struct Session {
    std::uint64_t number = 0;  ///< 0 once it is broken.
    Time free_at;              ///< A new one may start then.
    std::array<Time, 2> last_arrival;
  };

  void tend(Machine& a, Machine& b);
  void tend_leases();
  void publish();

  std::map<std::pair<NodeId, NodeId>, Session> sessions_;
  std::uint64_t session_count_ = 0;
  std::map<std::string, Time> leases_;
};

}  // namespace sakia::impl::sim
