// Until when a node may answer for an app or a partition. No clock, thread or I/O.
#pragma once

#include "actors/apps/limits.hpp"
#include "net/etcd/view.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

namespace sakia::impl {

/// A claim is certain while its node's lease is. When that is not, as while etcd is away, each
/// write that PostgreSQL takes shows that nobody had fenced the writer when it was sent. That
/// counts for `limits::confirmed_time`, and whoever fences a writer waits so long before it
/// answers. Times are values of `uptime`.
class ClaimCertainty {
 public:
  struct Verdict {
    std::string loss;  ///< Why it can no longer be run here, or else empty.
    Duration sure_until{};
    bool must_confirm = false;  ///< Ask the store, and then call `on_confirmed`.
  };

  /// Whether the lease alone keeps all claims certain for a while.
  static bool is_ample(const LeaseTerm& lease, Duration now) {
    return lease.valid_until() >= now + short_lease;
  }

  Verdict check(Duration now, const LeaseTerm& lease, bool has_side_effects) {
    if (has_lost_store_) return {"it cannot write any more"};
    const Duration lease_end = lease.valid_until();
    const Duration sure_until = std::max(lease_end, confirmed_until_);
    if (has_side_effects && sure_until < now - unsure_time) {
      return {
          "it has side effects, and neither etcd nor PostgreSQL says that it still belongs here"};
    }
    return {{}, sure_until, !is_ample(lease, now) && !std::exchange(is_confirming_, true)};
  }

  /// `asked_at` is no later than the sending of the question.
  void on_confirmed(Duration asked_at, bool is_writer) {
    // The other node's clock may run up to 1% faster.
    if (is_writer)
      confirmed_until_ = asked_at + limits::confirmed_time - limits::confirmed_time / 100;
    is_confirming_ = false;
  }
  void on_store_lost() { has_lost_store_ = true; }

 private:
  /// A lease with less time left has missed a renewal.
  static constexpr Duration short_lease = std::chrono::seconds{1};
  /// How long an app with `side_effects` runs on once another node may have taken over. With
  /// `limits::confirmed_time` and the time to end its executors, it is within
  /// `limits::time_to_stop`.
  static constexpr Duration unsure_time = std::chrono::seconds{1};

  bool has_lost_store_ = false;
  bool is_confirming_ = false;
  Duration confirmed_until_ = Duration::min();
};

}  // namespace sakia::impl
