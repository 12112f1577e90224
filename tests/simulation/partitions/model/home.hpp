#pragma once

#include "actors/partitions/partition_roster.hpp"
#include "actors/partitions/remote_follower.hpp"
#include "tests/simulation/partitions/model/partition.hpp"

namespace sakia::impl::sim::partitions {

/// The home's partition. The real `PartitionRoster` and `RemoteFollower`s decide, and this carries
/// their work out as `NodeFollowers` and `Followers` do.
class Home final : public Partition, private TermsCarrier {
 public:
  /// What it has read at the takeover.
  struct Stored {
    StoredApp record;
    std::set<RequestId> running;
    std::set<PartitionId> others;
  };

  Home(const Seat& seat, PartitionId its_id, Stored stored);

  void see(const PartitionRoster::Claims& claims);
  /// A deploy or a pause. It gets no answer if it is refused, or fails.
  void change(std::uint64_t version, bool is_paused, Job answer);
  void close() override;

 private:
  struct Link {
    std::shared_ptr<RemoteFollower> follower;
    std::map<std::uint64_t, Job> waiting{};  ///< By exchange.
  };
  using LinkPtr = std::shared_ptr<Link>;

  void send_terms(NodeId to, std::string terms, Reply<std::string> reply) override;
  /// Calls `done` once no shard or follower lets in a call under former terms.
  void exchange(Job done);
  void exchange_with(const LinkPtr& link, Job done);
  void tick();
  void remove_link(PartitionId partition);
  void adopt(PartitionId partition);
  void resume(PartitionId partition);

  const Revision epoch_;
  TermsCarrier* const carrier_ = this;
  StoredApp record_;
  std::set<PartitionId> others_;
  PartitionRoster roster_;
  std::map<PartitionId, LinkPtr> links_;
  std::uint64_t exchanges_ = 0;
  bool is_changing_ = false;
  bool is_ticking_ = false;
  Duration next_write_{};
};

}  // namespace sakia::impl::sim::partitions
