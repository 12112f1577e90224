#include "actors/remote/worker_load_table.hpp"

#include <algorithm>

namespace sakia::impl {

std::int64_t WorkerLoadTable::load_of(NodeId node) const {
  const auto session = outbox_.sessions.find(node);
  return session == outbox_.sessions.end() ? 0 : session->second.load;
}

std::int64_t WorkerLoadTable::free_slots(NodeId node, const Worker& worker, Time now) const {
  return version_slots(node, worker, now) -
         std::max<std::int64_t>(load_of(node) - worker.allowance, 0);
}

std::int64_t WorkerLoadTable::version_slots(NodeId node, const Worker& worker, Time now) const {
  const auto found = outbox_.breakers.find(node);
  const CircuitBreaker& whole = found == outbox_.breakers.end() ? worker.breaker : found->second;
  if (now < worker.shunned_until || !worker.breaker.admits(now) || !whole.admits(now))
    return no_free_slots;
  const std::int64_t left = worker.heard - worker.forwarded;
  return worker.breaker.is_open() || whole.is_open() ? std::min<std::int64_t>(left, 1) : left;
}

void WorkerLoadTable::use(NodeId node, Worker& worker) {
  const auto whole = outbox_.breakers.find(node);
  if (whole != outbox_.breakers.end()) whole->second.on_use(outbox_.now());
  if (worker.breaker.is_open()) worker.breaker.on_use(outbox_.now());
}

void WorkerLoadTable::judge(NodeId worker, Outcome outcome) {
  const auto found = workers_.find(worker);
  if (found == workers_.end()) return;
  if (outcome == Outcome::success) {
    found->second.breaker.on_success();
    outbox_.breakers.erase(worker);
    return;
  }
  CircuitBreaker& breaker = found->second.breaker;
  if (outcome == Outcome::placed_success) {
    if (!breaker.is_open()) breaker.on_success();
    return;
  }
  const int weight = outcome == Outcome::breakdown ? CircuitBreaker::most_failures : 1;
  if (breaker.on_failure(outbox_.now(), weight)) ++outbox_.counts.opened_breakers;
  if (outcome == Outcome::breakdown && outbox_.breakers[worker].on_failure(outbox_.now())) {
    ++outbox_.counts.opened_breakers;
  }
}

void WorkerLoadTable::hear(NodeId worker, std::int64_t free_slots) {
  workers_[worker].heard = free_slots;
}

void WorkerLoadTable::hear(NodeId worker, const message::FreeSlots& told) {
  Worker& known = workers_[worker];
  known.heard = told.free_slots;
  known.allowance = told.allowance;
}

void WorkerLoadTable::hear_of(NodeId worker, std::int64_t free_slots) {
  Worker& known = workers_[worker];
  // Its own word comes with the end of each invocation, and is newer.
  if (known.forwarded != 0) return;
  known.heard = free_slots;
  known.allowance = load_of(worker);
}

bool WorkerLoadTable::is_done(NodeId worker) const {
  const auto found = workers_.find(worker);
  return found != workers_.end() && found->second.heard <= no_free_slots &&
         found->second.forwarded == 0;
}

void WorkerLoadTable::count(NodeId worker, std::int64_t change) {
  const auto found = workers_.find(worker);
  if (found == workers_.end()) return;
  found->second.forwarded += change;
  if (change > 0) use(worker, found->second);
}

void WorkerLoadTable::count_request(NodeId worker) { --workers_.at(worker).heard; }

bool WorkerLoadTable::is_sound(NodeId worker) const {
  const auto whole = outbox_.breakers.find(worker);
  return !workers_.at(worker).breaker.is_open() &&
         (whole == outbox_.breakers.end() || !whole->second.is_open());
}

void WorkerLoadTable::shun(NodeId worker, Time until) {
  const auto found = workers_.find(worker);
  if (found != workers_.end()) found->second.shunned_until = until;
}

std::optional<NodeId> WorkerLoadTable::nearest(const ObjectDirectory::BytesByNode& inputs,
                                               Time now) const {
  std::optional<NodeId> best;
  std::uint64_t most = 0;
  for (const auto& [node, bytes] : inputs) {
    const auto found = workers_.find(node);
    if (bytes <= most || found == workers_.end() || free_slots(node, found->second, now) <= 0)
      continue;
    best = node;
    most = bytes;
  }
  return best;
}

template <class Visit>
void WorkerLoadTable::sample(Visit visit) {
  constexpr std::size_t most = 16;
  auto worker = workers_.size() > most ? workers_.upper_bound(last_seen_) : workers_.begin();
  for (std::size_t i = 0; i < std::min(most, workers_.size()); ++i, ++worker) {
    if (worker == workers_.end()) worker = workers_.begin();
    last_seen_ = worker->first;
    visit(worker->first, worker->second);
  }
}

std::optional<NodeId> WorkerLoadTable::pick_unused(Time now) {
  std::optional<NodeId> sound;
  std::optional<NodeId> any;
  bool has_sound = false;
  sample([&](NodeId node, const Worker& worker) {
    const bool is_admitted = free_slots(node, worker, now) > no_free_slots;
    has_sound |= is_admitted;
    if (worker.forwarded > 0 || worker.heard <= no_free_slots || now < worker.shunned_until) return;
    (is_admitted ? sound : any) = node;
  });
  return has_sound ? sound : any;
}

std::optional<WorkerLoadTable::Choice> WorkerLoadTable::roomiest(Time now) {
  std::optional<Choice> best;
  sample([&](NodeId node, const Worker& worker) {
    const std::int64_t left = free_slots(node, worker, now);
    if (left > (best ? best->free_slots : no_free_slots)) best = {node, left};
  });
  return best;
}

std::optional<WorkerLoadTable::Choice> WorkerLoadTable::least_crowded(Time now) {
  std::optional<Choice> best;
  std::int64_t most = no_free_slots;
  sample([&](NodeId node, const Worker& worker) {
    const std::int64_t own = version_slots(node, worker, now);
    const std::int64_t left = free_slots(node, worker, now);
    if (own <= 0 || left <= most) return;
    best = {node, own};
    most = left;
  });
  return best;
}

std::vector<WorkerLoadTable::Choice> WorkerLoadTable::with_free_slots(Time now) {
  std::vector<Choice> found;
  sample([&](NodeId node, const Worker& worker) {
    if (const std::int64_t left = free_slots(node, worker, now); left > 0)
      found.push_back({node, left});
  });
  return found;
}

}  // namespace sakia::impl
