#include "placement/live/local_tree.hpp"

#include "placement/cost.hpp"

#include <cmath>
#include <deque>
#include <utility>

namespace sakia::impl::placement {

LocalTree::LocalTree(const Instance& instance) : catalog_{std::make_unique<Catalog>(instance)} {
  for (NodeIndex node = 0; node < instance.tree.size(); ++node) {
    nodes_.emplace_back(*catalog_, Neighbourhood::in(instance.tree, node), LocalSettings{});
  }
  Letters out;
  nodes_[root].start(out);
  deliver(root, out);
}

void LocalTree::deliver(NodeIndex from, Letters& out) {
  for (std::deque<std::pair<NodeIndex, Envelope>> mail;;) {
    for (Envelope& letter : out) mail.emplace_back(from, std::move(letter));
    out.clear();
    if (mail.empty()) return;
    auto [sender, letter] = std::move(mail.front());
    mail.pop_front();
    from = letter.to;
    nodes_[from].on_message(sender, std::move(letter.message), out);
  }
}

Placement LocalTree::step(const Instance& instance, double seconds) {
  // A leadership takes an epoch to be heard of, and another to move.
  constexpr int epochs = 2;
  constexpr double most_calls = 50'000;
  *catalog_ = instance;
  const double epoch_s = seconds / epochs;
  double calls = 0;
  for (const Demand& demand : instance.demand) calls += demand.rate * epoch_s;
  const double scale = calls > most_calls ? most_calls / calls : 1;
  const double price = weights_of(instance).price_of_mb() * scale;
  for (LocalNode& node : nodes_) node.set_price_of_mb(price);

  Letters out;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const Demand& demand : instance.demand) {
      for (auto left = std::llround(std::ceil(demand.rate * epoch_s * scale)); left > 0; --left) {
        for (NodeIndex from = demand.node, at = from;;) {
          const NodeIndex next = nodes_[at].on_call(demand.function, from, epoch_s, out);
          if (!out.empty()) deliver(at, out);
          if (next == at) break;
          from = std::exchange(at, next);
        }
      }
    }
    for (NodeIndex node = 0; node < nodes_.size(); ++node) {
      nodes_[node].on_epoch_end(epoch_s, out);
      deliver(node, out);
    }
  }
  Placement found = placement_of(*catalog_, nodes_);
  for (NodeIndex& leader : found.leaders) leader = leader < nodes_.size() ? leader : root;
  return found;
}

}  // namespace sakia::impl::placement
