#pragma once

#include "placement/replicas.hpp"

namespace sakia::impl::placement {

/// A plan that is being improved. Each change moves the calls that it concerns to their best
/// nodes and prices them, and can be taken back. A node may be overfull in between.
class Draft {
 public:
  /// The demand for one function.
  struct Calls {
    std::vector<NodeIndex> sources;  ///< Sorted. The next three go with it.
    std::vector<double> rates;
    std::vector<NodeIndex> sites;  ///< Like `ms`, not kept up if it needs a leader.
    std::vector<double> ms;
    double rate = 0;
    /// At least the most of `ms - 2·depth` over the sources: it tells how far calls may go.
    double reach_ms = -endless;
    double travel_load = 0;  ///< If it needs a leader: to get there, and
    double stay_ms = 0;      ///< once there.
  };

  /// A node that calls of a function have stopped running on.
  struct Departure {
    FunctionIndex function;
    NodeIndex node;
    auto operator<=>(const Departure&) const = default;
  };

  struct Mark {
    std::size_t changes, numbers, sites, departures;
    double cost;
  };

  /// It starts with everything in the cloud.
  explicit Draft(const Instance& instance);

  [[nodiscard]] const Replicas& replicas() const { return replicas_; }
  [[nodiscard]] const Calls& calls(FunctionIndex function) const { return calls_[function]; }
  /// The functions with demand that use it.
  [[nodiscard]] const std::vector<FunctionIndex>& users(CollectionIndex collection) const {
    return users_[collection];
  }
  /// Without the collections that nothing uses, which stay in the cloud.
  [[nodiscard]] const CollectionSet& held(NodeIndex node) const { return held_[node]; }
  [[nodiscard]] double used_mb(NodeIndex node) const { return used_mb_[node]; }
  /// The objective times Tmax, but for a constant.
  [[nodiscard]] double cost() const { return cost_; }
  [[nodiscard]] double price(double size_mb) const { return price_of_mb_ * size_mb; }
  [[nodiscard]] std::uint64_t work() const { return work_ + replicas_.work(); }

  /// The node must not hold it.
  void add(CollectionIndex collection, NodeIndex node);
  /// It must be neither the leader nor the last. Gives up once the cost is past `bound`, and must
  /// then be undone.
  [[nodiscard]] bool drop(CollectionIndex collection, NodeIndex node, double bound);
  /// The node must hold it.
  void lead(CollectionIndex collection, NodeIndex node);

  [[nodiscard]] Mark mark() const {
    return {changes_.size(), numbers_.size(), sites_.size(), departures_.size(), cost_};
  }
  [[nodiscard]] std::vector<Departure> departures_since(const Mark& mark) const;
  void undo(const Mark& mark);
  /// Makes all changes final, and all marks invalid.
  void commit();
  /// Lowers each `reach_ms` to what it needs to be. Only right after `commit`.
  void tighten();

 private:
  struct Change {
    enum class Kind { added, dropped, led } kind;
    CollectionIndex collection;
    NodeIndex node;  ///< For `led`, the leader before.
  };

  void put(CollectionIndex collection, NodeIndex node);
  void take(CollectionIndex collection, NodeIndex node);
  void set(double& number, double value);
  void serve(FunctionIndex function, std::size_t call, Choice site);
  void price_stay(FunctionIndex function);
  void price_travel(FunctionIndex function);
  template <class Visit>
  void for_calls_within_reach(FunctionIndex function, NodeIndex node, Visit visit);

  const Instance& instance_;
  double price_of_mb_;
  Replicas replicas_;
  std::vector<Calls> calls_;
  std::vector<std::vector<FunctionIndex>> users_;
  std::vector<CollectionSet> held_;
  std::vector<double> used_mb_;
  double cost_ = 0;
  std::uint64_t work_ = 0;

  std::vector<Change> changes_;
  std::vector<std::pair<double*, double>> numbers_;
  std::vector<std::pair<NodeIndex*, NodeIndex>> sites_;
  std::vector<Departure> departures_;
};

}  // namespace sakia::impl::placement
