#pragma once

#include "actors/partitions/traffic_meter.hpp"
#include "server/cluster/follow_policy.hpp"
#include "server/cluster/ownership_policy.hpp"
#include "server/gateway/retry_backoff.hpp"
#include "tests/simulation/partitions/model/follower.hpp"
#include "tests/simulation/partitions/model/home.hpp"

namespace sakia::impl::sim::partitions {

/// One incarnation of a node. Its real `OwnershipPolicy` and `FollowPolicy` decide, and this
/// carries their work out as the two controllers do. The real `TrafficMeter` and `RetryBackoff`
/// steer its gateway.
class Coordinator final : private OwnershipPolicy::Apps {
 public:
  Coordinator(World& world, std::size_t machine, std::size_t its_shards);
  Coordinator(const Coordinator&) = delete;
  ~Coordinator() = default;

  /// From a client.
  void call(const Call& call, const Reply<RequestId>& reply);
  void on_terms(std::string_view bytes, const Reply<std::string>& reply);
  /// It hands all over, leaves the cluster and ends.
  void drain();

  [[nodiscard]] bool takes_clients() const { return !host.is_dead && view_ && !urgent_at_; }

  Host host;
  const Member self;
  const std::size_t shards;
  // Each is null unless it is loaded.
  Home* home = nullptr;
  Follower* follower = nullptr;

 private:
  template <class Act, class Done>
  void ask_etcd(std::string_view kind, Act act, Done done) {
    world_.network.call(host, world_.etcd.host, kind, std::move(act), std::move(done));
  }
  template <class Act, class Done>
  void ask_postgres(Act act, Done done) {
    world_.network.call(host, world_.postgres.host, "openings", std::move(act), std::move(done));
  }

  void join();
  void renew();
  void see(Etcd::View view);
  void await_view(Revision revision, Job job);
  void end_once_drained();

  void forward(const Call& call, RetryBackoff backoff, const Reply<RequestId>& reply);
  void serve(const Call& call, const Reply<RequestId>& reply);

  [[nodiscard]] OwnedAppState state(const std::string& /*app*/) const override;
  [[nodiscard]] Duration longest_call(const std::string& /*app*/) const override { return {}; }
  void on_change();
  void step_after(Duration delay);
  void step();
  PartitionId draw_partition();

  void carry_out(OwnershipPolicy::Take take);
  void open_home(Revision epoch);
  void load_home(Revision epoch);
  void fail_home();
  void carry_out(OwnershipPolicy::Vouch vouch);
  void carry_out(OwnershipPolicy::Confirm confirm);
  void carry_out(const OwnershipPolicy::Publish& publish);
  void carry_out(OwnershipPolicy::SetLeaving set);
  void carry_out(const OwnershipPolicy::Close& close);
  void carry_out(OwnershipPolicy::Release release);

  void carry_out(FollowPolicy::Follow follow);
  void open_partition(PartitionId partition);
  void fail_partition();
  void carry_out(FollowPolicy::Vouch vouch);
  void carry_out(FollowPolicy::Confirm confirm);
  void carry_out(FollowPolicy::Leave leave);
  void carry_out(const FollowPolicy::Close& close);
  void carry_out(FollowPolicy::Release release);

  World& world_;
  OwnershipPolicy ownership_{self, *this};
  FollowPolicy following_{self, [this](const std::string& /*app*/) { return follower->state(); }};
  TrafficMeter traffic_{world_.follow_rate};
  LeaseTerm lease_;
  Etcd::View view_;
  std::optional<Duration> urgent_at_;
  bool has_changed_ = false;
  Duration next_step_ = Duration::max();
  std::uint64_t forwarded_calls_ = 0;             ///< That are open.
  std::vector<std::unique_ptr<Partition>> kept_;  ///< All that it has had, for late jobs.
};

}  // namespace sakia::impl::sim::partitions
