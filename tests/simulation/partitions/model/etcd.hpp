#pragma once

#include "net/etcd/view.hpp"
#include "tests/simulation/partitions/model/network.hpp"

#include <list>

namespace sakia::impl::sim::partitions {

inline const std::string app = "shop";

/// What `Membership` assumes of etcd. A call that changes something gives 0 or false if it cannot.
class Etcd {
 public:
  using View = std::shared_ptr<const ClusterView>;

  static constexpr Duration time_to_live = 2s;

  Etcd(Agenda& agenda, Network& network) : host{agenda, 0}, agenda_{agenda}, network_{network} {
    end_leases();
  }

  /// `see` runs at `watcher`, perhaps with an older view than the last.
  void watch(Host& watcher, std::function<void(View)> see) {
    watchers_.push_back({&watcher, std::move(see)});
  }
  /// Each lease then has its full time again.
  void go_away(Duration time) {
    host.frozen_until = std::max(host.frozen_until, agenda_.now + time);
    was_away_ = true;
  }

  bool join(const Member& member) {
    if (view.members.emplace(member.name, member).second) change();
    return renew(member);
  }
  bool renew(const Member& member) {
    if (has(member)) leases_[member.name] = host.uptime() + time_to_live;
    return has(member);
  }
  bool set_draining(const Member& member) {
    if (!has(member)) return false;
    view.members.at(member.name).is_draining = true;
    return change() != 0;
  }
  bool leave(const Member& member) { return has(member) && remove(member.name) != 0; }

  /// Gives the epoch.
  Revision claim(const Member& member) {
    if (!has(member)) return 0;
    if (!view.owners.contains(app)) view.owners[app] = {member.name, member.incarnation, change()};
    return view.owners[app].is(member) ? view.owners[app].epoch : 0;
  }
  Revision release(Revision epoch) {
    if (!has_epoch(epoch)) return 0;
    view.owners.clear();
    return change();
  }
  Revision list(Revision epoch, const AppVersions& versions, const AppFacts& facts) {
    if (!has_epoch(epoch)) return 0;
    view.apps[app] = versions;
    view.facts[app] = facts;
    return change();
  }
  Revision claim_partition(const Member& member, PartitionId partition) {
    if (!has(member)) return 0;
    view.followers[FollowerClaim::name_of(app, partition)] = {app, partition, member.name,
                                                              member.incarnation};
    return change();
  }
  Revision release_partition(PartitionId partition) {
    return view.followers.erase(FollowerClaim::name_of(app, partition)) > 0 ? change() : 0;
  }

  Host host;
  ClusterView view{.revision = 1, .apps = {{app, {{1, ""}}}}, .facts = {{app, {}}}};

 private:
  struct Watcher {
    Host* host;
    std::function<void(View)> see;
    Revision has = 0;
  };

  [[nodiscard]] bool has(const Member& member) const {
    const auto found = view.members.find(member.name);
    return found != view.members.end() && found->second.incarnation == member.incarnation;
  }
  [[nodiscard]] bool has_epoch(Revision epoch) const {
    return view.owners.contains(app) && view.owners.at(app).epoch == epoch;
  }

  Revision remove(const std::string& node) {
    const auto is_its = [&](const auto& claim) { return claim.second.node == node; };
    std::erase_if(view.owners, is_its);
    std::erase_if(view.followers, is_its);
    leases_.erase(node);
    view.members.erase(node);
    return change();
  }

  Revision change() {
    if (!std::exchange(is_publishing_, true)) host.after(1ms, [this] { publish(); });
    return ++view.revision;
  }

  void publish() {
    is_publishing_ = false;
    if (!published_ || published_->revision != view.revision) {
      published_ = std::make_shared<const ClusterView>(view);
    }
    for (Watcher& watcher : watchers_) {
      if (watcher.host->is_dead || watcher.has >= view.revision) continue;
      network_.send(host, *watcher.host, "views", [&watcher, shown = published_] {
        watcher.has = std::max(watcher.has, shown->revision);
        watcher.see(shown);
      });
    }
  }

  void end_leases() {
    for (const auto& [node, end] : std::map{leases_}) {
      if (was_away_) {
        leases_[node] = host.uptime() + time_to_live;
      } else if (end <= host.uptime()) {
        ++agenda_.seen["ended leases"];
        remove(node);
      }
    }
    was_away_ = false;
    publish();  // To those who have missed a view.
    host.after(500ms, [this] { end_leases(); });
  }

  Agenda& agenda_;
  Network& network_;
  std::map<std::string, Duration> leases_;
  std::list<Watcher> watchers_;
  View published_;
  bool is_publishing_ = false;
  bool was_away_ = false;
};

}  // namespace sakia::impl::sim::partitions
