#include "placement/program.hpp"

#include "placement/cost.hpp"
#include "placement/replicas.hpp"

#include <map>
#include <set>

namespace sakia::impl::placement {
namespace {

using Terms = std::vector<std::pair<int, double>>;

/// The root has room for anything. So if some calls could save more by running there, with all
/// their collections, than another copy of each costs, the plan is not optimal. That bounds what
/// calls cost in an optimum, and rules out most nodes to run on and to fetch from.
class Formulation {
 public:
  explicit Formulation(const Instance& instance)
      : instance_{instance},
        tree_{instance.tree},
        price_of_mb_{weights_of(instance).price_of_mb()},
        replicas_(instance.collections.size()) {}

  Program build() && {
    std::map<std::pair<FunctionIndex, NodeIndex>, double> rates;
    std::map<CollectionIndex, std::vector<Demand>> writers;
    for (const Demand& demand : instance_.demand) {
      if (demand.rate > 0) rates[{demand.function, demand.node}] += demand.rate;
    }
    for (const auto& [pair, rate] : rates) {
      const Function& function = instance_.functions[pair.first];
      if (function.needs_leader()) {
        writers[*function.strong].push_back({pair.first, pair.second, rate});
      } else {
        add_calls(function, pair.second, rate);
      }
    }
    for (const auto& [strong, demands] : writers) add_writers(strong, demands);
    add_storage();
    return std::move(program_);
  }

 private:
  /// Some calls run on `node` if `column` is 1, and may spend `spare_ms` on fetching.
  struct Site {
    NodeIndex node;
    int column;
    double spare_ms;
  };

  static constexpr double rounding = 1 + 1e-9;

  int add_column(double cost) {
    program_.costs.push_back(cost);
    return static_cast<int>(program_.costs.size()) - 1;
  }

  void add_row(const Terms& terms, double lower, double upper) {
    for (const auto& [column, factor] : terms) {
      program_.columns.push_back(column);
      program_.factors.push_back(factor);
    }
    program_.starts.push_back(static_cast<int>(program_.columns.size()));
    program_.lower.push_back(lower);
    program_.upper.push_back(upper);
  }

  [[nodiscard]] double size_mb(CollectionIndex collection) const {
    return instance_.collections[collection].size_mb;
  }

  int replica(CollectionIndex collection, NodeIndex node) {
    const auto [found, is_new] = replicas_[collection].try_emplace(node);
    if (is_new) {
      found->second = add_column(price_of_mb_ * size_mb(collection));
      program_.decisions.push_back({found->second, collection, node, false});
    }
    return found->second;
  }

  /// The sum of `uses` is at most 1 with that replica, and 0 without.
  void require(CollectionIndex collection, NodeIndex node, Terms uses) {
    uses.emplace_back(replica(collection, node), -1);
    add_row(uses, -endless, 0);
  }

  /// The calls run on exactly one of `sites`.
  void choose_one(const std::vector<Site>& sites, std::optional<CollectionIndex> strong) {
    Terms all;
    for (const Site& site : sites) {
      all.emplace_back(site.column, 1);
      if (strong) require(*strong, site.node, {{site.column, 1}});
    }
    add_row(all, 1, 1);
  }

  /// Whether calls from `source` would do better to run on `provider`, and fetch their other
  /// collections by way of `site`, than to fetch that one from it.
  [[nodiscard]] bool should_go_to(const Function& function, NodeIndex source, NodeIndex site,
                                  CollectionIndex collection, NodeIndex provider) const {
    if (function.strong) return false;
    const auto run_ms = [&](NodeIndex node) {
      return 2 * tree_.path(source, node).latency_ms + function.time_ms / tree_[node].speed;
    };
    const Path path = tree_.path(site, provider);
    double ms = run_ms(provider);
    for (const CollectionIndex other : function.eventual) {
      if (other != collection) ms += path.fetch_ms(size_mb(other));
    }
    return ms * rounding < run_ms(site) + path.fetch_ms(size_mb(collection));
  }

  /// `is_needless(site, provider)` rules out a fetch.
  template <class IsNeedless>
  void add_fetches(const std::vector<Site>& sites, CollectionIndex collection, double rate,
                   IsNeedless is_needless) {
    const double size = size_mb(collection);
    const double least_transfer_ms = tree_.best_link().transfer_ms(size);
    std::map<NodeIndex, Terms> uses;
    for (const Site& site : sites) {
      std::vector<Choice> providers;
      if (tree_[site.node].fits(size)) providers.push_back({site.node, 0});
      tree_.around(
          site.node,
          [&](double latency_ms) { return 2 * latency_ms + least_transfer_ms <= site.spare_ms; },
          [&](NodeIndex node, double) {
            if (node == site.node || !tree_[node].fits(size)) return;
            const double ms = tree_.path(site.node, node).fetch_ms(size);
            if (ms <= site.spare_ms && !is_needless(site.node, node))
              providers.push_back({node, ms});
          });
      if (providers.size() == 1 && providers[0].ms == 0) {
        uses[providers[0].node].emplace_back(site.column, 1);
        continue;
      }
      Terms shares{{site.column, -1}};
      for (const auto& [node, ms] : providers) {
        shares.emplace_back(add_column(rate * ms), 1);
        uses[node].push_back(shares.back());
      }
      add_row(shares, 0, 0);
    }
    for (auto& [node, terms] : uses) require(collection, node, std::move(terms));
  }

  void add_calls(const Function& function, NodeIndex source, double rate) {
    const double most_ms =
        rounding * (2 * tree_.depth_ms(source) + function.time_ms / tree_[root].speed +
                    price_of_mb_ * instance_.size_mb(function.uses()) / rate);
    const double least_ms = function.time_ms / tree_.top_speed();
    std::vector<Site> sites;
    tree_.around(
        source, [&](double latency_ms) { return 2 * latency_ms + least_ms <= most_ms; },
        [&](NodeIndex node, double latency_ms) {
          const double ms = 2 * latency_ms + function.time_ms / tree_[node].speed;
          if (ms > most_ms || (function.strong && !tree_[node].fits(size_mb(*function.strong))))
            return;
          sites.push_back({node, add_column(rate * ms), most_ms - ms});
        });
    choose_one(sites, function.strong);
    for (const CollectionIndex collection : function.eventual) {
      add_fetches(sites, collection, rate, [&](NodeIndex site, NodeIndex provider) {
        return should_go_to(function, source, site, collection, provider);
      });
    }
  }

  /// All run on the leader, so they share its columns.
  void add_writers(CollectionIndex strong, const std::vector<Demand>& demands) {
    std::map<CollectionIndex, double> fetch_rates;
    for (const Demand& demand : demands) {
      for (const CollectionIndex collection : instance_.functions[demand.function].eventual) {
        fetch_rates[collection] += demand.rate;
      }
    }
    const auto load_on = [&](NodeIndex node) {
      double load = 0;
      for (const Demand& demand : demands) {
        load += demand.rate * (2 * tree_.path(demand.node, node).latency_ms +
                               instance_.functions[demand.function].time_ms / tree_[node].speed);
      }
      return load;
    };
    double most_load = load_on(root) + price_of_mb_ * size_mb(strong);
    for (const auto& [collection, rate] : fetch_rates)
      most_load += price_of_mb_ * size_mb(collection);
    most_load *= rounding;

    std::vector<Site> sites;
    for (NodeIndex node = 0; node < tree_.size(); ++node) {
      const double load = load_on(node);
      if (load > most_load || !tree_[node].fits(size_mb(strong))) continue;
      sites.push_back({node, add_column(load), most_load - load});
      program_.decisions.push_back({sites.back().column, strong, node, true});
    }
    choose_one(sites, strong);
    for (const auto& [collection, rate] : fetch_rates) {
      std::vector<Site> per_call = sites;
      for (Site& site : per_call) site.spare_ms /= rate;
      add_fetches(per_call, collection, rate, [](NodeIndex, NodeIndex) { return false; });
    }
  }

  void add_storage() {
    std::vector<Terms> stored(tree_.size());
    for (CollectionIndex collection = 0; collection < replicas_.size(); ++collection) {
      if (replicas_[collection].empty()) program_.constant += price_of_mb_ * size_mb(collection);
      for (const auto& [node, column] : replicas_[collection]) {
        if (size_mb(collection) > 0) stored[node].emplace_back(column, size_mb(collection));
      }
    }
    for (NodeIndex node = 1; node < tree_.size(); ++node) {
      double most_mb = 0;
      for (auto& [column, size] : stored[node]) {
        most_mb += size;
        size *= 1000 / tree_[node].storage_mb;  // The solver's tolerances are absolute.
      }
      if (!tree_[node].fits(most_mb)) add_row(stored[node], -endless, 1000 * (1 + 1e-10));
    }
  }

  const Instance& instance_;
  const Tree& tree_;
  double price_of_mb_;
  std::vector<std::map<NodeIndex, int>> replicas_;
  Program program_;
};

}  // namespace

Placement Program::placement(const Instance& instance, std::span<const double> values) const {
  const std::size_t count = instance.collections.size();
  Placement found{std::vector<std::vector<NodeIndex>>(count), std::vector(count, root)};
  for (const Decision& decision : decisions) {
    if (values[decision.column] < 0.5 || decision.leads) continue;
    found.replicas[decision.collection].push_back(decision.node);
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (found.replicas[i].empty()) found.replicas[i] = {root};
    std::sort(found.replicas[i].begin(), found.replicas[i].end());
    found.leaders[i] = found.replicas[i].front();
  }
  for (const Decision& decision : decisions) {
    if (values[decision.column] < 0.5 || !decision.leads) continue;
    found.leaders[decision.collection] = decision.node;
  }
  return found;
}

Program formulate(const Instance& instance) { return Formulation{instance}.build(); }

double simple_bound(const Instance& instance) {
  const Replicas nowhere{instance, {}};
  double load = 0;
  for (const Demand& demand : instance.demand) {
    const Function without_data{.time_ms = instance.functions[demand.function].time_ms};
    load += demand.rate * nowhere.best_site(without_data, demand.node).ms;
  }
  double storage_mb = 0;
  for (const Collection& collection : instance.collections) storage_mb += collection.size_mb;
  return weights_of(instance).objective(load, storage_mb);
}

}  // namespace sakia::impl::placement
