#include "actors/remote/worker_load_table.hpp"

#include <algorithm>

namespace sakia::impl {

std::int64_t Roster::room(NodeId node, const Worker& worker, Time now) const {
  const auto found = post_.breakers.find(node);
  const Breaker& whole = found == post_.breakers.end() ? worker.breaker : found->second;
  if (now < worker.shunned_until || !worker.breaker.admits(now) || !whole.admits(now))
    return no_room;
  const std::int64_t left = worker.heard - worker.forwarded;
  return worker.breaker.is_open() || whole.is_open() ? std::min<std::int64_t>(left, 1) : left;
}

void Roster::use(NodeId node, Worker& worker) {
  const auto whole = post_.breakers.find(node);
  if (whole != post_.breakers.end()) whole->second.on_use(post_.now());
  if (worker.breaker.is_open()) worker.breaker.on_use(post_.now());
}

void Roster::judge(NodeId worker, Outcome outcome) {
  const auto found = workers_.find(worker);
  if (found == workers_.end()) return;
  if (outcome == Outcome::success) {
    found->second.breaker.on_success();
    post_.breakers.erase(worker);
    return;
  }
  Breaker& breaker = found->second.breaker;
  if (outcome == Outcome::placed_success) {
    if (!breaker.is_open()) breaker.on_success();
    return;
  }
  const int weight = outcome == Outcome::breakdown ? Breaker::most_failures : 1;
  if (breaker.on_failure(post_.now(), weight)) ++post_.counts.opened_breakers;
  if (outcome == Outcome::breakdown && post_.breakers[worker].on_failure(post_.now())) {
    ++post_.counts.opened_breakers;
  }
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
  if (found == workers_.end()) return;
  found->second.forwarded += change;
  if (change > 0) use(worker, found->second);
}

void Roster::count_request(NodeId worker) { --workers_.at(worker).heard; }

bool Roster::is_sound(NodeId worker) const {
  const auto whole = post_.breakers.find(worker);
  return !workers_.at(worker).breaker.is_open() &&
         (whole == post_.breakers.end() || !whole->second.is_open());
}

void Roster::shun(NodeId worker, Time until) {
  const auto found = workers_.find(worker);
  if (found != workers_.end()) found->second.shunned_until = until;
}

std::optional<NodeId> Roster::nearest(const Catalog::BytesByNode& inputs, Time now) const {
  std::optional<NodeId> best;
  std::uint64_t most = 0;
  for (const auto& [node, bytes] : inputs) {
    const auto found = workers_.find(node);
    if (bytes <= most || found == workers_.end() || room(node, found->second, now) <= 0) continue;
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
  std::optional<NodeId> sound;
  std::optional<NodeId> any;
  bool has_sound = false;
  sample([&](NodeId node, const Worker& worker) {
    const bool is_admitted = room(node, worker, now) > no_room;
    has_sound |= is_admitted;
    if (worker.forwarded > 0 || worker.heard <= no_room || now < worker.shunned_until) return;
    (is_admitted ? sound : any) = node;
  });
  return has_sound ? sound : any;
}

std::optional<Roster::Choice> Roster::roomiest(Time now) {
  std::optional<Choice> best;
  sample([&](NodeId node, const Worker& worker) {
    const std::int64_t left = room(node, worker, now);
    if (left > (best ? best->room : no_room)) best = {node, left};
  });
  return best;
}

std::vector<Roster::Choice> Roster::with_room(Time now) {
  std::vector<Choice> found;
  sample([&](NodeId node, const Worker& worker) {
    if (const std::int64_t left = room(node, worker, now); left > 0) found.push_back({node, left});
  });
  return found;
}

}  // namespace sakia::impl
