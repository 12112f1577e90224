#pragma once

#include "actors/requests/child_outbox.hpp"
#include "actors/requests/gate_records.hpp"
#include "actors/requests/live_request_table.hpp"

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Resumes or ends the requests that run by the store and are not in the node: after a restart, a
/// take-over, or while their code cannot be loaded.
class StoredRequests {
 public:
  using Resumable = std::vector<std::pair<LivePtr, CheckpointPtr>>;
  /// The version that a request goes on with, or null to leave the request out.
  using Choose = std::function<const ServedVersion*(const RequestHead&)>;

  StoredRequests(const ServiceContext& context, LiveRequestTable& requests, ChildCalls& children,
                 ChildOutbox& outbox, const GateRecords& gates)
      : context_{context},
        requests_{requests},
        children_{children},
        outbox_{outbox},
        gates_{gates} {}

  /// Reads the app's running requests. It blocks, and uses nothing of the app that can change.
  static Resumable read_running(const ServedApp& app, const Choose& choose,
                                std::optional<PartitionId> only = {});
  /// Whether a running request is with whoever has its partition. Only the home retries one.
  static bool is_with_its_partition(const RequestHead& head) { return head.summary.retries == 0; }
  /// Whether one of the `others`, as in `AppStorage`, has a running request.
  static bool is_elsewhere(const RequestHead& head, const std::set<PartitionId>& others) {
    return is_with_its_partition(head) && others.contains(partition_of(head.summary.id));
  }
  /// The request's own among `loaded`, or one with the same files, or else `current`. Null if it
  /// must wait for one of `unloaded`, which then counts it.
  static const ServedVersion* version_of(const RequestHead& head,
                                         const std::vector<VersionPtr>& loaded,
                                         const ServedVersion* current, UnloadedVersions& unloaded);
  /// Their versions must be installed. `side_effects` functions start no sooner than `not_before`.
  void resume(Resumable requests, Time not_before = {});

  /// Stores a request's end, from which it can be retried. Returns false if it had ended. Nothing
  /// may resume the request meanwhile.
  Async<bool> end(ServedApp& app, RequestId id, RequestState state, std::string error,
                  ThreadPool& pool);

 private:
  const ServiceContext& context_;
  LiveRequestTable& requests_;
  ChildCalls& children_;
  ChildOutbox& outbox_;
  const GateRecords& gates_;
};

}  // namespace sakia::impl
