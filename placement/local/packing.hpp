// What one node should store.
#pragma once

#include "placement/instance.hpp"

#include <map>
#include <set>

namespace sakia::impl::placement {

using Shelf = std::set<CollectionIndex>;

/// The latency, in ms a second, that is saved by having all of a set of collections.
using Wishes = std::map<CollectionSet, double>;

class Packing {
 public:
  Packing(const Catalog& catalog, const Node& node, double price_of_mb, const Wishes& wishes);

  /// `fixed`, and what else pays most. It stays with `current` unless it can do clearly better.
  [[nodiscard]] Shelf choose(const Shelf& fixed, const Shelf& current) const;

 private:
  using Wish = Wishes::value_type;

  [[nodiscard]] double size_mb(const Shelf& shelf) const;
  [[nodiscard]] double worth(const Shelf& shelf) const;
  /// The worth of the wishes that come true when `added` joins `shelf`.
  [[nodiscard]] double completed(const Shelf& shelf, const CollectionSet& added) const;
  [[nodiscard]] Shelf filled(Shelf shelf, bool by_density) const;
  [[nodiscard]] Shelf thinned(Shelf shelf, const Shelf& fixed) const;

  const Catalog& catalog_;
  const Node& node_;
  double price_of_mb_;
  const Wishes& wishes_;
  std::map<CollectionIndex, std::vector<const Wish*>> wished_by_;
};

}  // namespace sakia::impl::placement
