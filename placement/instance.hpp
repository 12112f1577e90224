// A problem of placement, and an answer to it. docs/placement.md gives the model.
#pragma once

#include "placement/tree.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sakia::impl::placement {

using CollectionIndex = std::uint32_t;
using FunctionIndex = std::uint32_t;
/// Sorted, and each once.
using CollectionSet = std::vector<CollectionIndex>;

struct Collection {
  std::string name;
  double size_mb = 0;
  bool is_strong = false;
};

struct Function {
  std::string name;
  double time_ms = 0;  ///< At speed 1.
  std::optional<CollectionIndex> strong{};
  CollectionSet eventual{};
  bool writes = false;  ///< Any of them.

  [[nodiscard]] bool needs_leader() const { return writes && strong; }
  [[nodiscard]] CollectionSet uses() const {
    CollectionSet all = eventual;
    if (strong) all.insert(std::lower_bound(all.begin(), all.end(), *strong), *strong);
    return all;
  }
};

/// What is deployed. Every node knows it.
struct Catalog {
  std::vector<Collection> collections;
  std::vector<Function> functions;

  [[nodiscard]] double size_mb(const CollectionSet& some) const {
    double sum = 0;
    for (const CollectionIndex collection : some) sum += collections[collection].size_mb;
    return sum;
  }
};

struct Demand {
  FunctionIndex function = 0;
  NodeIndex node = root;
  double rate = 0;  ///< Calls a second.
};

struct Instance : Catalog {
  Tree tree;
  std::vector<Demand> demand;
  double alpha = 0.01;  ///< The weight of storage against latency.
};

/// Where the data is. Both are by collection.
struct Placement {
  std::vector<std::vector<NodeIndex>> replicas;  ///< Sorted.
  std::vector<NodeIndex> leaders;                ///< Without meaning for an eventual collection.

  static Placement in_cloud(const Catalog& catalog) {
    const std::size_t count = catalog.collections.size();
    return {std::vector(count, std::vector{root}), std::vector(count, root)};
  }
};

struct Plan : Placement {
  std::vector<NodeIndex> runs_on;  ///< By demand.
};

}  // namespace sakia::impl::placement
