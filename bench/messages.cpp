// Counts the messages of one app on 10 to 1,000 shards, in the simulation of partitions.
#include "support.hpp"
#include "tests/simulation/partitions/model/cluster.hpp"

#include <stdexcept>

namespace {

using namespace std::chrono_literals;
using sakia::Duration;
using sakia::impl::sim::partitions::Cluster;
using sakia::impl::sim::partitions::Coordinator;

constexpr std::size_t calls_for_each_shard = 100;  // In a second.
constexpr std::string_view within_nodes = "terms within a node";

/// In a second.
struct Counts {
  double all = 0;  ///< Between machines.
  double at_home = 0;
  double at_follower = 0;  ///< On average.
  double within_nodes = 0;
};

/// `act` is called in each millisecond.
template <class Act>
Counts count(Cluster& cluster, Duration time, Act act) {
  auto& sent = cluster.world.network.sent;
  const std::vector<Coordinator*> nodes = cluster.live_nodes();
  sent.clear();
  for (Coordinator* node : nodes) node->host.messages = 0;
  for (Duration spent{}; spent < time; spent += 1ms) {
    act();
    cluster.agenda.run_for(1ms);
  }
  const double seconds = time / 1.0s;
  const auto followers = static_cast<double>(nodes.size() - 1);
  Counts counts;
  for (const auto& [kind, number] : sent) {
    (kind == within_nodes ? counts.within_nodes : counts.all) +=
        static_cast<double>(number) / seconds;
  }
  for (const Coordinator* node : nodes) {
    const double rate = static_cast<double>(node->host.messages) / seconds;
    node->home != nullptr ? counts.at_home += rate : counts.at_follower += rate / followers;
  }
  return counts;
}

/// Gives the messages between machines for each request.
double measure(std::size_t nodes, std::size_t shards) {
  Cluster cluster{1};
  cluster.world.is_planned = true;
  cluster.world.follow_rate = 1;
  for (std::size_t i = 0; i < nodes; ++i) cluster.add(shards);
  cluster.agenda.run_for(2s);
  const Counts alone = count(cluster, 1s, [] {});
  for (Coordinator* node : cluster.live_nodes()) cluster.call_once(*node);
  cluster.agenda.run_for(1s);
  if (cluster.serving() != nodes) throw std::runtime_error{"a node takes no calls"};
  const Counts followed = count(cluster, nodes > 100 ? 1s : 10s, [] {});

  const std::size_t rate = nodes * shards * calls_for_each_shard;
  const auto offer = [&] {
    for (std::size_t i = 0; i < rate / 1000; ++i) {
      cluster.agenda.after(cluster.agenda.up_to(1ms), [&] { cluster.submit(); });
    }
  };
  cluster.world.longest_request = 20ms;
  count(cluster, 100ms, offer);
  const Counts busy = count(cluster, 1s, offer);
  cluster.agenda.run_for(100ms);
  cluster.audit();
  if (!cluster.agenda.broken.empty()) throw std::runtime_error{cluster.agenda.broken};

  const auto requests = static_cast<double>(rate);
  const std::string name = std::to_string(nodes) + " nodes of " + std::to_string(shards) + ": ";
  bench::report(name + "for each request", busy.all / requests, "messages");
  bench::report(name + "the same within nodes", busy.within_nodes / requests, "messages");
  bench::report(name + "at rest, a follower", followed.at_follower, "a second");
  bench::report(name + "at rest, the home", followed.at_home, "a second");
  bench::report(name + "at rest with no followers, the home", alone.at_home, "a second");
  return busy.all / requests;
}

}  // namespace

int main() {
  const double few = measure(10, 1);
  double most = 0;
  for (const auto& [nodes, shards] : {std::pair{100, 1}, {1000, 1}, {10, 10}, {100, 10}}) {
    most = std::max(most, measure(nodes, shards));
  }
  bench::report("most for each request, relative to 10 shards", most / few, "x", {.at_most = 1.1});
}
