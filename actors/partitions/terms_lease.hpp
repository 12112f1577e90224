// How long a follower on another node may act on its home's terms. No clock, thread or I/O.
//
// Terms may be delayed for any time, so their arrival proves nothing. Each names the last report
// that the home had received, and the follower counts `limits::terms_time` from its sending of that
// report. The home counts from its receiving, which is later. So once the home's count is over, the
// follower either has later terms or has stopped. Times are values of each node's own `uptime`.
#pragma once

#include "actors/apps/limits.hpp"

#include <cstdint>

namespace sakia::impl {

struct TermsStamp {
  std::uint64_t epoch = 0;         ///< The home's.
  std::uint64_t number = 0;        ///< It rises with each exchange of that home, from 1.
  std::uint64_t acknowledged = 0;  ///< The last of those whose report has arrived, or 0.
};

/// The home's side.
class GrantedLease {
 public:
  /// A former home may have renewed the lease for as long as it was sure of the app.
  static constexpr Duration longest = limits::confirmed_time + limits::terms_time;

  GrantedLease(std::uint64_t epoch, Duration now) : stamp_{epoch}, end_{now + longest} {}

  /// For the terms as they are now. Older ones must never get a new stamp.
  TermsStamp next_stamp() {
    ++stamp_.number;
    return stamp_;
  }
  /// The report for the last stamp has come.
  void on_report(Duration now) {
    stamp_.acknowledged = stamp_.number;
    end_ = now + limits::terms_time;
  }
  /// The follower says that it does not serve the partition.
  void on_absent() { end_ = {}; }

  /// After this, the follower acts on no terms that have been stamped so far.
  [[nodiscard]] Duration end() const { return end_; }

 private:
  TermsStamp stamp_;
  Duration end_;
};

/// The follower's side.
class HeldLease {
 public:
  explicit HeldLease(std::uint64_t least_epoch) : last_{least_epoch} {}

  /// Returns false for terms that are older than some which it has taken.
  bool take(const TermsStamp& stamp) {
    if (stamp.epoch < last_.epoch) return false;
    if (stamp.epoch > last_.epoch) {
      reported_ = 0;
    } else if (stamp.number <= last_.number) {
      return false;
    }
    last_ = stamp;
    if (reported_ != 0 && stamp.acknowledged == reported_) {
      // The home's clock may run up to 1% faster.
      end_ = reported_at_ + limits::terms_time - limits::terms_time / 100;
    }
    return true;
  }
  /// Before the report for those terms is sent.
  void on_reporting(const TermsStamp& stamp, Duration now) {
    if (stamp.epoch != last_.epoch || stamp.number != last_.number) return;
    reported_ = stamp.number;
    reported_at_ = now;
  }

  [[nodiscard]] std::uint64_t epoch() const { return last_.epoch; }
  [[nodiscard]] Duration end() const { return end_; }

 private:
  TermsStamp last_;
  std::uint64_t reported_ = 0;
  Duration reported_at_{};
  Duration end_{};
};

}  // namespace sakia::impl
