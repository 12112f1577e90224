#pragma once

#include "buckets/workflow/record_splitter.hpp"
#include "buckets/workflow/request_invocations.hpp"

#include <map>
#include <memory>

namespace sakia::impl {

/// The part of a request that a source has started. When an invocation fails for good, it has a
/// `RecordSplitter` find the records to set aside, and runs the others within the request. So they
/// keep its place in the order.
///
/// The running piece is an ordinary call that no trigger has fired. In checkpoints, the pieces that
/// wait follow as calls with no serial.
class SourceBatch {
 public:
  /// `scope` and `invocations` must outlive it.
  SourceBatch(RequestScope& scope, RequestInvocations& invocations, const SourceRead& read);

  /// Returns true if it keeps the call, which is then not to be started.
  bool restore(FunctionIndex function, const Checkpoint::Call& call, bool is_first_checkpoint);
  void on_success(FunctionIndex function, std::uint64_t serial);
  /// Returns whether it takes the inputs over. Throws `Error`, and then has not.
  bool on_failure(const event::GaveUp& gave_up);
  /// After any of those: starts what is next. Returns whether it has set any record aside. Throws
  /// `Error`.
  bool go_on();

  [[nodiscard]] bool is_stalled() const { return is_stalled_; }
  /// Whether a checkpoint is due, which tells of a stall or of its end.
  [[nodiscard]] bool needs_checkpoint() const { return needs_checkpoint_; }
  /// Then all its checkpoints must be whole.
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  /// Adds what it has to a checkpoint, whole or not.
  void save(Checkpoint& checkpoint);

 private:
  struct Lane {
    RecordSplitter splitter;
    std::uint64_t serial = 0;  ///< Of the running piece, or else 0.
  };

  /// The error on which it waits, or else empty.
  [[nodiscard]] std::string stall() const;
  Lane& lane_of(FunctionIndex function);
  [[nodiscard]] RecordSplitter::Form form_of(FunctionIndex function) const;
  /// Whether the request can do without one invocation of it.
  [[nodiscard]] bool is_dispensable(const FunctionPlan& function) const;
  [[nodiscard]] std::string describe(const RecordSplitter::Failed& failed) const;

  RequestScope& scope_;
  RequestInvocations& invocations_;
  const SourceRead read_;
  std::map<FunctionIndex, Lane> lanes_;
  bool has_failed_ = false;
  bool is_stalled_ = false;
  bool needs_checkpoint_ = false;
};

}  // namespace sakia::impl
