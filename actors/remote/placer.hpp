// How a coordinator learns where an app's collections should be, and where its calls should run.
#pragma once

#include "core/ids.hpp"
#include "core/plan.hpp"

#include <future>
#include <map>
#include <memory>
#include <set>
#include <vector>

namespace sakia::impl {

/// An app's demand of late.
struct Observation {
  std::shared_ptr<const Plan> plan;
  std::vector<NodeId> nodes;  ///< That can run it. The first is its coordinator.
  /// Calls a second, by the node where they came in and by their first function.
  std::map<std::pair<NodeId, FunctionIndex>, double> rates;
  std::vector<Duration> times;       ///< By function.
  std::vector<std::uint64_t> sizes;  ///< By collection.
};

/// The coordinator has every collection, and runs what has no route.
struct Layout {
  struct Place {
    std::set<NodeId> holders;
    NodeId leader{};  ///< Of a strong one.
  };

  std::vector<Place> places;  ///< By collection.
  /// As `Observation::rates`: where the calls run. That node holds all that they use.
  std::map<std::pair<NodeId, FunctionIndex>, NodeId> routes;
};

/// Called on the node's thread. No call blocks.
class Placer {
 public:
  virtual ~Placer() = default;

  /// Otherwise the cluster is flat, and nothing is placed.
  [[nodiscard]] virtual bool has_tree() const = 0;
  /// Over which demand is observed. It is asked for a layout twice in that time.
  [[nodiscard]] virtual Duration epoch() const = 0;
  /// `Duration::max()` if it is not known.
  [[nodiscard]] virtual Duration distance(NodeId from, NodeId to) const = 0;
  /// The result may hold an exception.
  virtual std::future<Layout> place(Observation seen) = 0;
};

}  // namespace sakia::impl
