#include "placement/simulator/network.hpp"

#include "placement/cost.hpp"
#include "placement/replicas.hpp"
#include "placement/simulator/write_charges.hpp"

#include <utility>

namespace sakia::impl::placement {
namespace {

class Network {
 public:
  Network(const Instance& instance, const Scenario& scenario, bool weighs_routes)
      : instance_{instance}, tree_{instance.tree}, scenario_{scenario} {
    const LocalSettings settings{weights_of(instance).price_of_mb(), weighs_routes};
    for (NodeIndex node = 0; node < tree_.size(); ++node) {
      nodes_.emplace_back(instance, Neighbourhood::in(tree_, node), settings);
    }
  }

  Outcome run(const Watcher& watcher) && {
    Clients clients{instance_, scenario_};
    nodes_[root].start(out_);
    post(root);
    while (!events_.empty()) handle_next();  // The nodes are up before the first call.
    now_s_ = 0;

    for (;;) {
      const double epoch_end_s = epoch_start_s_ + scenario_.window_s;
      const double epoch_s = epoch_end_s < scenario_.duration_s ? epoch_end_s : endless;
      const double event_s = events_.empty() ? endless : events_.begin()->first;
      now_s_ = std::min({epoch_s, event_s, clients.next_s()});
      if (now_s_ == endless) break;
      if (now_s_ == event_s) {
        handle_next();
      } else if (now_s_ == epoch_s) {
        end_epoch();
      } else {
        const Arrival call = clients.take();
        walk(call.node, call.node, call);
      }
      if (watcher) watcher(nodes_);
    }
    outcome_.last = placement_of(instance_, nodes_);
    return std::move(outcome_);
  }

 private:
  struct Event {
    NodeIndex from;
    NodeIndex to;
    std::variant<Arrival, Message> what;
  };

  [[nodiscard]] const Path& link(NodeIndex one, NodeIndex other) const {
    return tree_[std::max(one, other)].link;
  }

  void post(NodeIndex from) {
    for (auto& [to, message] : out_) {
      double ms = link(from, to).latency_ms;
      if (const auto* data = std::get_if<Data>(&message)) {
        const double size_mb = instance_.collections[data->collection].size_mb;
        ms += link(from, to).transfer_ms(size_mb);
        outcome_.moved_mb += size_mb;
      }
      events_.emplace(now_s_ + ms / 1000, Event{from, to, std::move(message)});
    }
    out_.clear();
  }

  void handle_next() {
    auto next = events_.extract(events_.begin());
    now_s_ = next.key();
    auto& [from, to, what] = next.mapped();
    if (const auto* call = std::get_if<Arrival>(&what)) return walk(from, to, *call);
    nodes_[to].on_message(from, std::get<Message>(std::move(what)), out_);
    post(to);
  }

  void end_epoch() {
    epoch_start_s_ = now_s_;
    ++outcome_.rounds;
    for (NodeIndex node = 0; node < tree_.size(); ++node) {
      nodes_[node].on_epoch_end(scenario_.window_s, out_);
      post(node);
    }
  }

  void walk(NodeIndex from, NodeIndex at, const Arrival& call) {
    const NodeIndex next = nodes_[at].on_call(call.function, from, now_s_ - epoch_start_s_, out_);
    post(at);
    if (next != at) {
      events_.emplace(now_s_ + link(at, next).latency_ms / 1000, Event{at, next, call});
      return;
    }
    const Function& function = instance_.functions[call.function];
    double ms = 1000 * (now_s_ - call.time_s) + function.time_ms / tree_[at].speed +
                tree_.path(at, call.node).latency_ms;
    for (const CollectionIndex collection : function.eventual) ms += fetch_ms(collection, at);
    if (scenario_.charges_writes && function.needs_leader()) {
      std::vector<NodeIndex> holders;
      for (NodeIndex node = 0; node < tree_.size(); ++node) {
        if (nodes_[node].view().held.contains(function.strong.value_or(0))) holders.push_back(node);
      }
      ms = charges_.charge(call, at, holders, ms);
    }
    outcome_.add_call(call.time_s, ms);
  }

  /// Each node on the way gets all the bytes before it passes them on. One that turns out to lack
  /// them, since a summary is on its way, sends the request up, where it finds the root at last.
  [[nodiscard]] double fetch_ms(CollectionIndex collection, NodeIndex at) const {
    double ms = 0;
    bool was_misled = false;
    for (NodeIndex from = at; !nodes_[at].view().held.contains(collection);) {
      const NodeIndex next =
          was_misled ? tree_[at].parent : nodes_[at].view().toward(collection, from);
      was_misled = was_misled || next == from;
      ms += link(at, next).fetch_ms(instance_.collections[collection].size_mb);
      from = std::exchange(at, next);
    }
    return ms;
  }

  const Instance& instance_;
  const Tree& tree_;
  Scenario scenario_;
  WriteCharges charges_{instance_, scenario_.window_s};
  std::vector<LocalNode> nodes_;
  std::multimap<double, Event> events_;  ///< Those of one time stay in their order.
  Letters out_;
  double now_s_ = 0;
  double epoch_start_s_ = 0;
  Outcome outcome_;
};

}  // namespace

Outcome simulate_local(const Instance& instance, const Scenario& scenario, bool weighs_routes,
                       const Watcher& watcher) {
  return Network{instance, scenario, weighs_routes}.run(watcher);
}

Plan place_locally(const Instance& instance, std::uint64_t seed) {
  constexpr double epochs = 40;
  Scenario scenario{.seed = seed};
  // It stops just after an epoch's end, when the nodes have acted on all that they saw.
  scenario.duration_s = epochs * scenario.window_s + 1e-3;
  double calls = 0;
  for (const Demand& demand : instance.demand) calls += demand.rate * scenario.duration_s;
  // Scaling all rates alike changes no plan's objective, and bounds the time.
  const double most_calls = std::min(1000.0 * static_cast<double>(instance.demand.size()), 1e6);
  Instance scaled = instance;
  for (Demand& demand : scaled.demand) demand.rate *= calls > most_calls ? most_calls / calls : 1;
  return scheduled(instance, simulate_local(scaled, scenario).last);
}

}  // namespace sakia::impl::placement
