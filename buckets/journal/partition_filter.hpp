#pragma once

#include "core/ids.hpp"

#include <set>
#include <utility>

namespace sakia::impl {

/// Picks requests by their partitions. By default it has all.
class PartitionFilter {
 public:
  PartitionFilter() = default;
  /// For a follower.
  static PartitionFilter only(std::set<PartitionId> own) { return {false, std::move(own)}; }
  /// For an app's home, which has all that no follower has.
  static PartitionFilter all_but(std::set<PartitionId> others) { return {true, std::move(others)}; }

  [[nodiscard]] bool has(RequestId request) const {
    return named_.contains(partition_of(request)) != is_home_;
  }
  [[nodiscard]] bool is_home() const { return is_home_; }

 private:
  PartitionFilter(bool is_home, std::set<PartitionId> named)
      : is_home_{is_home}, named_{std::move(named)} {}

  bool is_home_ = true;
  std::set<PartitionId> named_;
};

}  // namespace sakia::impl
