#include "actors/relay/roster.hpp"

#include <algorithm>

namespace sakia::impl {

std::int64_t Roster::Worker::room(Time now) const {
  return now < shunned_until ? no_room : heard - forwarded;
}

void Roster::hear(NodeId worker, std::int64_t room) { workers_[worker].heard = room; }

void Roster::hear_of(NodeId worker, std::int64_t room) {
  Worker& known = workers_[worker];
  // Its own word comes with the end of each invocation, and is newer.
  if (known.forwarded == 0) known.heard = room;
}

bool Roster::is_done(NodeId worker) const {
  const auto found = workers_.find(worker);
  return found != workers_.end() && found->second.heard <= no_room && found->second.forwarded == 0;
}

void Roster::count(NodeId worker, std::int64_t change) {
  const auto found = workers_.find(worker);
  if (found != workers_.end()) found->second.forwarded += change;
}

void Roster::count_request(NodeId worker) { --workers_.at(worker).heard; }

void Roster::shun(NodeId worker, Time until) {
  const auto found = workers_.find(worker);
  if (found != workers_.end()) found->second.shunned_until = until;
}

std::optional<NodeId> Roster::nearest(const Catalog::BytesByNode& inputs, Time now) const {
  std::optional<NodeId> best;
  std::uint64_t most = 0;
  for (const auto& [node, bytes] : inputs) {
    const auto found = workers_.find(node);
    if (bytes <= most || found == workers_.end() || found->second.room(now) <= 0) continue;
    best = node;
    most = bytes;
  }
  return best;
}

template <class Visit>
void Roster::sample(Visit visit) {
  constexpr std::size_t most = 16;
  auto worker = workers_.size() > most ? workers_.upper_bound(last_seen_) : workers_.begin();
  for (std::size_t i = 0; i < std::min(most, workers_.size()); ++i, ++worker) {
    if (worker == workers_.end()) worker = workers_.begin();
    last_seen_ = worker->first;
    visit(worker->first, worker->second);
  }
}

std::optional<NodeId> Roster::pick_unused(Time now) {
  std::optional<NodeId> found;
  sample([&](NodeId node, const Worker& worker) {
    if (worker.forwarded == 0 && worker.room(now) > no_room) found = node;
  });
  return found;
}

std::optional<Roster::Choice> Roster::roomiest(Time now) {
  std::optional<Choice> best;
  sample([&](NodeId node, const Worker& worker) {
    if (worker.room(now) > (best ? best->room : no_room)) best = {node, worker.room(now)};
  });
  return best;
}

std::vector<Roster::Choice> Roster::with_room(Time now) {
  std::vector<Choice> found;
  sample([&](NodeId node, const Worker& worker) {
    if (worker.room(now) > 0) found.push_back({node, worker.room(now)});
  });
  return found;
}

}  // namespace sakia::impl
