#pragma once

#include "buckets/workflow/pending_objects.hpp"
#include "buckets/workflow/request_changes.hpp"
#include "buckets/workflow/request_scope.hpp"
#include "core/recycled.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// The child requests that one request waits for: to end or, if they are on their own, to start.
/// Meanwhile the buckets that get their results count as pending.
class RequestChildren {
 public:
  struct Child {
    std::shared_ptr<const ChildCall> call;
    std::optional<BucketIndex> reply_to;
    std::optional<BucketIndex> on_failure;
  };

  RequestChildren(RequestScope& scope, PendingObjects& pending)
      : scope_{scope}, pending_{pending} {}

  /// Outside a server the child starts now, and on one once a checkpoint with it is stored. Throws
  /// `Error` if the version lacks a bucket.
  void add(ChildCall call, const RequestInfo& parent, Duration timeout);
  /// Null if it is not waited for.
  [[nodiscard]] const Child* find(std::uint64_t number) const;
  Child take(std::uint64_t number);
  /// The parent fails for that call, and so only its retry makes the call again.
  void note_failed(std::uint64_t number) { failed_ = number; }
  /// Stops waiting for the children whose results go to such a bucket.
  void drop_if(const std::function<bool(BucketIndex)>& is_finished);

  [[nodiscard]] bool empty() const { return children_.empty(); }
  /// Whether it has children, and none of them waits for a checkpoint.
  [[nodiscard]] bool is_working() const { return !empty() && last_saved_ == last_; }

  void save(Checkpoint& checkpoint);
  void save_changes(Checkpoint& delta);
  void note_changes_in(RequestChanges& changes) { changes_ = &changes; }
  /// Takes the calls of the children that are on their own, which needs nothing of the version.
  void restore_detached(const Checkpoint& checkpoint);
  /// Takes the others. Throws `Error` if the version lacks a bucket.
  void restore_awaited(const Checkpoint& checkpoint);
  /// Those that are on their own, and must start although `parent` has ended.
  [[nodiscard]] std::vector<DetachedCall> unstarted(const RequestInfo& parent) const;

  /// Empty if it has none.
  [[nodiscard]] std::string describe() const;
  void describe(RequestActivity& activity) const;

 private:
  const Child& insert(ChildCall call);

  RequestScope& scope_;
  PendingObjects& pending_;
  RecycledMap<std::uint64_t, Child> children_;  ///< By number.
  std::uint64_t last_ = 0;
  std::uint64_t last_saved_ = 0;
  RequestChanges* changes_ = nullptr;
  std::uint64_t failed_ = 0;
};

/// Why a request fails for its child.
std::string describe_child_failure(const ChildCall& call, const event::ChildResult& result);

}  // namespace sakia::impl
