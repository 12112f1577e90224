#pragma once

#include "buckets/workflow/request_scope.hpp"

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Has the writes to collections stored outside a server, where there are no commit batches. It
/// holds back the end of a request until that request's writes are stored.
class EmbeddedWriter {
 public:
  explicit EmbeddedWriter(RequestScope& scope) : scope_{scope} {}

  /// Sends what is unsaved, unless the last write is still on its way.
  void flush() {
    TransactionValidator& validator = *scope_.validator;
    if (validator.is_storing() || !validator.has_unsaved()) return;
    scope_.group_turns.on_storing();
    std::vector<std::shared_ptr<PutResult>> no_imports;
    scope_.out.collection_writes.push_back(
        {{}, std::exchange(scope_.tied_sends, {}), validator.take_edits(no_imports)});
  }

  /// For a request that is tied to writes.
  void hold(Outcome outcome) { held_.push_back(std::move(outcome)); }
  [[nodiscard]] bool holds_ends() const { return !held_.empty(); }

  /// The last write has ended, badly unless `failure` is empty. Returns the requests that must
  /// fail.
  std::set<RequestId> on_written(const std::string& failure) {
    TransactionValidator& validator = *scope_.validator;
    std::set<RequestId> failed;
    if (failure.empty()) {
      validator.on_stored();
    } else {
      failed = validator.on_store_failed();
      scope_.tied_sends.clear();
      scope_.group_turns.on_storing();  // What was to be stored next is dropped too.
    }
    scope_.group_turns.on_stored();
    for (news::Call& call : std::exchange(scope_.tied_calls, {})) {
      if (failed.contains(call.parent.request)) continue;
      if (validator.is_tied(call.parent.request)) {
        scope_.tied_calls.push_back(std::move(call));
      } else {
        scope_.out.news.emplace_back(std::move(call));
      }
    }
    for (Outcome& outcome : std::exchange(held_, {})) {
      const RequestId id = outcome.request;
      if (failed.contains(id)) outcome = {id, Outcome::State::failed, failure};
      if (validator.is_tied(id)) {
        hold(std::move(outcome));
      } else {
        scope_.out.news.emplace_back(Ended{std::move(outcome)});
        scope_.leave_group_order(id);
      }
    }
    return failed;
  }

 private:
  RequestScope& scope_;
  std::vector<Outcome> held_;
};

}  // namespace sakia::impl
