#include "tests/simulation/partitions/model/cluster.hpp"

namespace sakia::impl::sim::partitions {

Cluster::Cluster(std::uint64_t seed) : world{seed} {
  world.restart = [this](Coordinator& node) { replace(node, 10ms); };
}

Coordinator& Cluster::start(std::size_t machine, std::size_t shards) {
  return *nodes_.emplace_back(std::make_unique<Coordinator>(world, machine, shards));
}

void Cluster::replace(Coordinator& node, Duration delay) {
  node.host.is_dead = true;
  agenda.after(delay, [this, &node] { start(node.host.machine, node.shards); });
}

Coordinator* Cluster::any_node() {
  const std::size_t first = agenda.below(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Coordinator& node = *nodes_[(first + i) % nodes_.size()];
    if (node.takes_clients()) return &node;
  }
  return nullptr;
}

std::vector<Coordinator*> Cluster::live_nodes() const {
  std::vector<Coordinator*> live;
  for (const auto& node : nodes_) {
    if (!node->host.is_dead) live.push_back(node.get());
  }
  return live;
}

std::size_t Cluster::serving() const {
  return std::ranges::count_if(world.partitions,
                               [](const Partition* one) { return one->takes_calls(0); });
}

void Cluster::submit(std::size_t copies) {
  const std::string key = std::to_string(answers_.size());
  answers_[key];
  for (std::size_t i = 0; i < copies; ++i) send(key);
}

void Cluster::send(const std::string& key) {
  if (!world.is_planned) {
    agenda.after(1500ms, [this, key] {
      if (!answers_.at(key)) send(key);
    });
  }
  Coordinator* node = any_node();
  if (node == nullptr) return;
  const auto reply = [this, key](const Answer<RequestId>& answer) {
    const auto* request = std::get_if<RequestId>(&answer);
    agenda.check(request != nullptr || !world.is_planned, "a durable call fails with no fault");
    if (request == nullptr) return world.note("failed durable calls");
    std::optional<RequestId>& known = answers_.at(key);
    agenda.check(known.value_or(*request) == *request, "a key has started two requests");
    known = *request;
  };
  node->host.at(agenda.now, [node, key, reply] { node->call({key}, reply); });
}

void Cluster::call_once(Coordinator& node) {
  node.host.at(agenda.now, [&node] { node.call({}, [](const auto& /*answer*/) {}); });
}

void Cluster::change() {
  if (std::exchange(is_changing_, true)) return;
  if (is_paused_ || agenda.one_in(2)) {
    is_paused_ = !is_paused_;
    world.is_paused = false;
  } else {
    ++version_;
  }
  try_change(++changes_);
}

void Cluster::try_change(std::uint64_t number) {
  const auto is_open = [this, number] { return is_changing_ && changes_ == number; };
  if (!is_open()) return;
  const auto answer = [this, is_open] {
    if (!is_open()) return;
    is_changing_ = false;
    world.note(version_ > world.least_version ? "deploys" : "pauses and their ends");
    world.least_version = version_;
    world.is_paused = is_paused_;
  };
  for (Coordinator* node : live_nodes()) {
    node->host.at(agenda.now, [this, node, is_open, answer] {
      if (is_open() && node->home != nullptr) node->home->change(version_, is_paused_, answer);
    });
  }
  agenda.after(500ms, [this, number] { try_change(number); });
}

std::string Cluster::unfinished() const {
  if (is_changing_) return "a change is never answered";
  if (!world.postgres.running.empty()) return "a request never ends";
  const bool are_answered =
      std::ranges::all_of(answers_, [](const auto& entry) { return entry.second.has_value(); });
  return are_answered ? "" : "a call is never answered";
}

void Cluster::audit() {
  agenda.check(unfinished().empty(), unfinished());
  const std::set<RequestId>& ended = world.postgres.ended;
  for (const auto& [key, request] : answers_) {
    agenda.check(request && ended.contains(*request), "an acknowledged call is lost");
  }
  agenda.check(ended.size() == answers_.size(), "a key has started two requests");
}

}  // namespace sakia::impl::sim::partitions
