#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/stored.hpp"

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// Erases the requests that have expired and those of deleted apps, with their keys. Nothing else
/// may write the requests that it sweeps during a call.
///
/// A child request's key is what keeps it from starting twice, and no time bounds how late its
/// parent may repeat the call. So a step only notes the children that are due, and `settle` erases
/// those whose parents are done with them. The parents may be in other stores.
class Sweeper {
 public:
  explicit Sweeper(DurableStore& disk) : disk_{disk} {}

  /// Goes a little further through the store, and returns false at its end. What ended before
  /// `cutoff` has expired. Throws `Error`, and then starts over.
  bool step(Time cutoff);
  /// Whether the last step stopped short of the end.
  [[nodiscard]] bool has_more() const { return !next_.empty(); }

  /// False if a step could find nothing, as the last whole pass has shown.
  [[nodiscard]] bool is_due(Time cutoff) const { return !is_at_rest_ || oldest_ < cutoff; }
  /// Another writes to the store.
  void on_write() { oldest_ = Time::min(); }

  /// The parents of the children that the last step found due.
  [[nodiscard]] std::set<RequestId> parents() const;
  /// Erases those of the children whose parents are `done`. The others are due again once the
  /// cutoff passes `next_cutoff`. Throws `Error`.
  void settle(const std::set<RequestId>& done, Time next_cutoff);

 private:
  struct Due {
    std::string index_key;
    std::string index_value;
    std::optional<RequestId> parent{};
    std::string idempotency_key{};  ///< In the store. Empty if a later request has taken it.
    std::string key_row{};          ///< Its value. Another node may still take the key.
  };

  void read_deleted();
  /// Fills in the last three members of each.
  void read(std::vector<Due>& requests);
  /// Empties the idempotency key of each that it no longer belongs to.
  void drop_taken_keys(std::vector<Due>& requests);
  static void erase(DurableStore::Batch& batch, const Due& request);
  /// Erases them, but for the children.
  void expire(std::vector<Due> requests);

  DurableStore& disk_;
  std::string next_;  ///< A key of the index. Empty between passes.
  std::set<AppNumber> deleted_;
  std::vector<Due> children_;
  bool is_at_rest_ = false;    ///< The last pass has come to its end.
  Time oldest_ = Time::min();  ///< Nothing that the pass has left ended before this.
};

}  // namespace sakia::impl
