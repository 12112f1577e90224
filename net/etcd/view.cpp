#include "net/etcd/view.hpp"

#include "net/etcd/rendezvous.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

template <class Value>
void assign_or_erase(std::map<std::string, Value>& map, const ClusterView::Change& change) {
  const auto* value = std::get_if<std::optional<Value>>(&change.value);
  if (value == nullptr) return;
  if (*value) {
    map.insert_or_assign(change.name, **value);
  } else {
    map.erase(change.name);
  }
}

}  // namespace

std::string FollowerClaim::name_of(const std::string& app, PartitionId partition) {
  return app + '/' + std::to_string(static_cast<std::uint64_t>(partition));
}

ClusterView ClusterView::of(Revision revision, const std::vector<Change>& all) {
  ClusterView view;
  view.apply(all);
  view.revision = revision;
  return view;
}

bool ClusterView::apply(const std::vector<Change>& changes) {
  const Revision known = revision;
  for (const Change& change : changes) {
    if (change.revision <= known) continue;
    assign_or_erase(members, change);
    assign_or_erase(owners, change);
    assign_or_erase(apps, change);
    assign_or_erase(facts, change);
    assign_or_erase(secrets, change);
    assign_or_erase(followers, change);
    revision = change.revision;
  }
  return revision != known;
}

std::vector<std::string_view> ClusterView::candidates() const {
  std::vector<std::string_view> names;
  for (const auto& [name, member] : members) {
    if (member.is_coordinator && !member.is_draining) names.emplace_back(name);
  }
  return names;
}

std::string_view ClusterView::standby_of(const std::string& app) const {
  std::vector<std::string_view> others = candidates();
  if (const auto owner = owners.find(app); owner != owners.end()) {
    std::erase(others, owner->second.node);
  }
  return first_node(app, others);
}

std::vector<const FollowerClaim*> ClusterView::followers_of(const std::string& app) const {
  std::vector<const FollowerClaim*> claims;
  if (followers.empty()) return claims;
  const std::string folder = app + '/';
  for (auto next = followers.lower_bound(folder);
       next != followers.end() && next->first.starts_with(folder); ++next) {
    if (next->second.app == app) claims.push_back(&next->second);
  }
  return claims;
}

const FollowerClaim* ClusterView::follower_of(const std::string& app, PartitionId partition) const {
  const auto found = followers.find(FollowerClaim::name_of(app, partition));
  return found == followers.end() ? nullptr : &found->second;
}

OwnershipMoves plan_ownership(const ClusterView& view, const Member& self,
                              const std::set<std::string>& apps, const Claims& held) {
  const std::vector<std::string_view> candidates = view.candidates();
  const auto belongs_elsewhere = [&](const std::string& app) {
    return !apps.contains(app) || (!candidates.empty() && first_node(app, candidates) != self.name);
  };
  OwnershipMoves moves;
  for (const auto& [app, epoch] : held) {
    const auto owner = view.owners.find(app);
    if (view.revision >= epoch && (owner == view.owners.end() || owner->second.epoch != epoch)) {
      moves.lost.emplace(app, epoch);
    } else if (belongs_elsewhere(app)) {
      moves.hand_over.emplace(app, epoch);
    }
  }
  // A claim whose answer was lost shows only in the view.
  for (const auto& [app, owner] : view.owners) {
    if (!owner.is(self) || held.contains(app)) continue;
    if (belongs_elsewhere(app)) {
      moves.hand_over.emplace(app, owner.epoch);
    } else {
      moves.claim.push_back(app);
    }
  }
  const auto listed = view.members.find(self.name);
  if (listed == view.members.end() || listed->second.incarnation != self.incarnation) return moves;
  for (const std::string& app : apps) {
    const bool is_free = !view.owners.contains(app) && !held.contains(app);
    if (is_free && first_node(app, candidates) == self.name) moves.claim.push_back(app);
  }
  return moves;
}

void LeaseTerm::renew(Duration asked_at, Duration time_to_live) {
  valid_until_ = std::max(valid_until_, asked_at + time_to_live - time_to_live / 100);
  next_renewal_ = std::max(next_renewal_, asked_at + time_to_live / 4);
}

LeaseTerm::Standing LeaseTerm::standing(Duration now) const {
  if (is_lost_) return Standing::lost;
  return now < valid_until_ ? Standing::held : Standing::in_doubt;
}

}  // namespace sakia::impl
