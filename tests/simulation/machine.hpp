#pragma once

#include "tests/simulation/actors.hpp"
#include "tests/simulation/server.hpp"

namespace sakia::impl::sim {

/// One run of a node: the real checkpoint coordinator and router, with what a server and a mesh do
/// around them.
class Machine final : public std::enable_shared_from_this<Machine>, private Peers {
 public:
  Machine(World& around, Member member);
  Machine(const Machine&) = delete;
  virtual ~Machine() = default;

  /// These run `job` on its thread: not while it is frozen, and not once it is dead.
  void at(Time time, std::function<void()> job);
  /// Soon, and in order.
  void mail(std::function<void()> job);
  /// By its own clock, which is not the agenda's.
  [[nodiscard]] Time now() const { return world.agenda.now + skew_; }
  /// By that clock, unless `alarm`, which `job` must unset, comes earlier.
  void set_alarm(Time& alarm, Time time, std::function<void()> job);
  void wake();

  void see(std::shared_ptr<const ClusterView> view);
  void freeze(Duration duration);
  [[nodiscard]] bool is_frozen() const { return frozen_since_ != never; }
  [[nodiscard]] bool has_frozen_for(Duration duration) const;
  void crash_actors();

  /// A call of the coordinator, by mail.
  void post(CoordinatorCall call);
  AppHandle load(std::shared_ptr<const Plan> plan);

  /// As a gateway's call that a routing table has led here.
  void edge_request(RequestId request, const std::string& entry, OutcomeHandler done);

  /// Between its replicas and the disk, in words.
  [[nodiscard]] std::string differences() const;
  /// What it still holds, in words.
  [[nodiscard]] std::string leftovers() const;

  World& world;
  const Member self;
  const NodeId id;
  const StoreBudget budget;
  const CollectionBudget collection_budget{limits::gib};
  const std::shared_ptr<RoutingTables> routing_tables = std::make_shared<RoutingTables>();
  bool has_joined = false;
  bool is_cut_off = false;  ///< From its peers and etcd, but not from PostgreSQL.
  LeaseTerm lease;
  const std::shared_ptr<bool> has_frozen = std::make_shared<bool>(false);
  Server server{*this};

 private:
  struct Version {
    AppHandle app;
    std::shared_ptr<Actors> actors;
  };

  /// Part of an offer, which later fetches share for as long as it lives.
  struct Copy {
    std::weak_ptr<AppStore> store;
    std::weak_ptr<const Block> block;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  void send(NodeId to, std::vector<PeerMessage> batch) override {
    world.send(id, to, std::move(batch));
  }
  void end_session(NodeId peer, const std::string& /*reason*/) override {
    world.break_session(id, peer);
  }
  void offer(OfferId offer, const std::shared_ptr<const Block>& block) override;
  void overflow(OfferId offer, Payload bytes, std::function<void(std::string)> done) override;
  void withdraw(OfferId offer) override;
  void fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
             std::shared_ptr<AppStore> into,
             std::function<void(std::variant<Payload, FetchFailure>)> done) override;
  void load(CodeName name, std::function<void(std::variant<LoadedCode, std::string>)>) override;
  std::optional<std::string> read(ByteSource source);

  void turn();
  void lose(AppId app, const std::string& cause);

  const Duration skew_ = world.agenda.up_to(world.setting.skew);
  Time frozen_since_ = never;
  std::vector<std::function<void()>> backlog_;
  Time last_mail_;
  Time alarm_ = never;
  Revision seen_revision_ = 0;
  std::map<OfferId, std::weak_ptr<const Block>> offers_;
  std::multimap<OfferId, Copy> copies_;
  std::uint32_t app_count_ = 0;
  std::map<AppId, Version> versions_;
  CheckpointCoordinator checkpoint_coordinator_;

 public:
  ClusterRouter router;
};

}  // namespace sakia::impl::sim
