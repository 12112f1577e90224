#include "cli/place/plan_text.hpp"

#include "cli/table.hpp"

#include <spdlog/fmt/fmt.h>

namespace sakia::impl::placement {

std::string figure(double number) {
  return number < 1000 ? fmt::format("{:.4g}", number) : fmt::format("{:.0f}", number);
}

std::string plan_tables(const Instance& instance, const Plan& plan, const Score& score) {
  const Tree& tree = instance.tree;
  Table collections{{"COLLECTION", "MB", "CONSISTENCY", "LEADER", "REPLICAS"}};
  for (std::size_t i = 0; i < plan.replicas.size(); ++i) {
    const auto& [name, size_mb, is_strong] = instance.collections[i];
    std::string holders;
    for (const NodeIndex node : plan.replicas[i]) {
      holders += (holders.empty() ? "" : ", ") + tree[node].name;
    }
    collections.add({name, figure(size_mb), is_strong ? "strong" : "eventual",
                     is_strong ? tree[plan.leaders[i]].name : "-", holders});
  }
  Table schedule{{"FUNCTION", "FROM", "CALLS/S", "RUNS ON", "MS"}};
  for (std::size_t i = 0; i < plan.runs_on.size(); ++i) {
    const Demand& demand = instance.demand[i];
    schedule.add({instance.functions[demand.function].name, tree[demand.node].name,
                  figure(demand.rate), tree[plan.runs_on[i]].name, figure(score.ms[i])});
  }
  return collections.text() + "\n" + schedule.text();
}

std::string plan_tree(const Instance& instance, const Plan& plan, const Score& score) {
  constexpr std::size_t deepest_drawn = 40;
  const Tree& tree = instance.tree;
  std::vector<std::string> held(tree.size());
  for (std::size_t i = 0; i < plan.replicas.size(); ++i) {
    for (const NodeIndex node : plan.replicas[i]) {
      const bool leads = instance.collections[i].is_strong && plan.leaders[i] == node;
      held[node] += (held[node].empty() ? "" : ", ") + instance.collections[i].name +
                    (leads ? " (leader)" : "");
    }
  }
  Table table{{"NODE", "MB", "REPLICAS"}};
  std::vector<std::string> indents(tree.size());
  std::vector<std::size_t> levels(tree.size());
  table.add({tree[root].name, figure(score.used_mb[root]), held[root]});
  for (NodeIndex node = 1; node < tree.size(); ++node) {
    const NodeIndex parent = tree[node].parent;
    const bool is_last = tree.end(node) == tree.end(parent);
    levels[node] = levels[parent] + 1;
    const bool is_drawn = levels[node] <= deepest_drawn;
    indents[node] = indents[parent] + (!is_drawn ? "" : is_last ? "   " : "│  ");
    table.add({indents[parent] + (is_last ? "└─ " : "├─ ") + tree[node].name +
                   (is_drawn ? "" : " (under " + tree[parent].name + ")"),
               figure(score.used_mb[node]) + " of " + figure(tree[node].storage_mb), held[node]});
  }
  return table.text();
}

}  // namespace sakia::impl::placement
