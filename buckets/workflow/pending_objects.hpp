#pragma once

#include "buckets/workflow/request_changes.hpp"
#include "buckets/workflow/request_scope.hpp"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The objects that are yet to reach one request's buckets: those that were sent with a delay, the
/// results of its children, and the first put into each external bucket that the request waits for.
class PendingObjects {
 public:
  struct Delayed {
    BucketIndex bucket = 0;
    ObjectPtr object;
  };

  explicit PendingObjects(const RequestScope& scope) : scope_{scope} {}

  /// Objects that are due at the same time keep their order.
  void delay(Time due, Delayed delayed);
  std::optional<Delayed> take_due();
  [[nodiscard]] Time next_timer() const {
    return delayed_.empty() ? never : delayed_.begin()->first.first;
  }
  [[nodiscard]] bool has_delayed() const { return !delayed_.empty(); }

  /// One more object may come to that bucket, or no longer.
  void add_coming(BucketIndex bucket) { ++coming_[bucket]; }
  void remove_coming(BucketIndex bucket) {
    if (--coming_[bucket] == 0) coming_.erase(bucket);
  }

  void await_puts() { awaited_ = scope_.awaited; }
  void on_put(BucketIndex bucket) { std::erase(awaited_, bucket); }
  /// Stops waiting for the buckets whose triggers are all deleted.
  void drop_unwatched();
  [[nodiscard]] bool awaits_put() const { return !awaited_.empty(); }

  /// Those that any kind of object is yet to reach.
  [[nodiscard]] std::vector<BucketIndex> buckets() const;

  void save(Checkpoint& checkpoint) const;
  void save_changes(Checkpoint& delta) const;
  void note_changes_in(RequestChanges& changes) { changes_ = &changes; }
  /// Throws `Error` if the version lacks a bucket.
  void restore(const Checkpoint& checkpoint);

  /// Empty if none is pending.
  [[nodiscard]] std::string describe() const;
  void describe_awaited(RequestActivity& activity) const;
  void describe_delayed(RequestActivity& activity) const;

 private:
  [[nodiscard]] const std::string& name_of(BucketIndex bucket) const {
    return scope_.plan->buckets[bucket].name;
  }

  const RequestScope& scope_;
  /// By the time when each is due, and then in the order of their sends.
  std::map<std::pair<Time, std::uint64_t>, Delayed> delayed_;
  std::uint64_t delay_count_ = 0;
  std::map<BucketIndex, std::size_t> coming_;  ///< All but the puts. No count is 0.
  std::vector<BucketIndex> awaited_;
  RequestChanges* changes_ = nullptr;
};

}  // namespace sakia::impl
