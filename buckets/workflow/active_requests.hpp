#pragma once

#include "buckets/workflow/checkpoint_log.hpp"
#include "buckets/workflow/request.hpp"
#include "buckets/workflow/trigger_inputs.hpp"
#include "core/recycled.hpp"

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// A running request, with what the engine's other parts note about it.
struct ActiveRequest {
  ActiveRequest(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
      : id{info.id}, request{scope, std::move(info), std::move(shared_count)} {}

  /// Adds what the engine knows of it to one of its checkpoints.
  void complete(Checkpoint& checkpoint) const {
    checkpoint.begun_at = sender.position;
    if (checkpoint.delta) return;
    if (!checkpoint.source) checkpoint.source = source;
    if (provenance && provenance->kind == Provenance::Kind::window) checkpoint.window = provenance;
  }

  [[nodiscard]] bool is_stored() const {
    return !request.has_unsaved_effect() && !is_new && !is_unsaved && !is_storing;
  }

  RequestId id;
  Request request;
  TriggerInputs::Sender sender;
  bool is_firing = false;                    ///< A cross-request trigger has started it.
  Time alarm = never;                        ///< Set by `ActiveRequests::set_alarm`.
  ProvenancePtr provenance;                  ///< Of its objects, for triggers with a watermark.
  std::shared_ptr<const SourceRead> source;  ///< Without the lists, which it has passed on.
  std::uint64_t backlog_size = 0;            ///< Of a firing, while it has invocations.

  // For the `CommitBatchBuilder`.
  CheckpointLog checkpoints;
  std::string fired_by;
  bool is_new = false;      ///< A firing that is in no commit batch yet.
  bool is_unsaved = false;  ///< It is listed for a checkpoint.
  bool is_storing = false;  ///< Its checkpoint is in the commit batch that is being stored.
};

/// An engine's running requests, by ID and by the time of their next timer or deadline.
class ActiveRequests {
 public:
  ActiveRequest& add(RequestScope& scope, RequestInfo info,
                     std::shared_ptr<std::uint64_t> shared_count) {
    const RequestId id = info.id;
    return requests_.try_emplace(id, scope, std::move(info), std::move(shared_count)).first->second;
  }
  void remove(ActiveRequest& active) {
    set_alarm(active, never);
    requests_.erase(RequestId{active.id});
  }

  /// Null if it has ended.
  ActiveRequest* find(RequestId id) {
    const auto found = requests_.find(id);
    return found == requests_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] const ActiveRequest* find(RequestId id) const {
    const auto found = requests_.find(id);
    return found == requests_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] bool empty() const { return requests_.empty(); }
  [[nodiscard]] std::size_t size() const { return requests_.size(); }
  auto begin() { return requests_.begin(); }
  auto end() { return requests_.end(); }

  void set_alarm(ActiveRequest& active, Time time) {
    if (active.alarm == time) return;
    if (active.alarm != never) alarms_.erase({active.alarm, active.id});
    if (time != never) alarms_.emplace(time, active.id);
    active.alarm = time;
  }
  [[nodiscard]] Time next_alarm() const { return alarms_.empty() ? never : alarms_.begin()->first; }
  [[nodiscard]] std::vector<RequestId> due(Time now) const {
    std::vector<RequestId> ids;
    for (auto alarm = alarms_.begin(); alarm != alarms_.end() && alarm->first <= now; ++alarm) {
      ids.push_back(alarm->second);
    }
    return ids;
  }

 private:
  RecycledHashMap<RequestId, ActiveRequest, RequestIdHash> requests_;
  std::set<std::pair<Time, RequestId>> alarms_;
};

}  // namespace sakia::impl
