#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/stored.hpp"

#include <set>
#include <string>

namespace sakia::impl {

/// Erases the requests that have expired and those of deleted apps, with their keys. Nothing else
/// may write requests during a step.
class Sweeper {
 public:
  explicit Sweeper(DurableStore& disk) : disk_{disk} {}

  /// Goes a little further through the store, and returns false at its end. What ended before
  /// `cutoff` has expired. Throws `Error`, and then starts over.
  bool step(Time cutoff);

 private:
  void erase(const std::vector<std::string>& index_keys);

  DurableStore& disk_;
  std::string next_;  ///< A key of the index. Empty between passes.
  std::set<AppNumber> deleted_;
};

}  // namespace sakia::impl
