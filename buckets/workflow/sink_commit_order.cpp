#include "buckets/workflow/sink_commit_order.hpp"

#include <algorithm>

namespace sakia::impl {

void SinkCommitOrder::add(RequestId request, const SourceRead* read) {
  // Records that were set aside, and are retried, are in no partition.
  if (read == nullptr || read->partition.empty() || plan_.sinks.empty()) return;
  const Partition partition{read->source, read->partition};
  partitions_[request] = partition;
  batches_[partition].push_back(request);
}

void SinkCommitOrder::remove(RequestId request) {
  const auto known = partitions_.extract(request);
  if (!known) return;
  held_.erase(request);
  const auto batches = batches_.find(known.mapped());
  std::erase(batches->second, request);
  if (batches->second.empty()) batches_.erase(batches);
}

bool SinkCommitOrder::may_wait(const event::Committed& committed) const {
  // An older batch may wait for the end of such a one.
  const FunctionPlan& function = plan_.functions[committed.function];
  if (!function.writes.empty() || function.spec.is_serial) return false;
  const auto runs_it_in_order = [&](const TriggerPlan& trigger) {
    return trigger.run == committed.function && trigger.type.scope == TriggerType::Scope::app;
  };
  if (std::ranges::any_of(plan_.triggers, runs_it_in_order)) return false;
  return std::ranges::any_of(committed.commit.calls, [&](const auto& call) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    return sent != nullptr && !plan_.buckets[sent->bucket].sinks.empty();
  });
}

bool SinkCommitOrder::can_send(RequestId request) const {
  const Request& running = requests_.find(request)->request;
  return std::ranges::any_of(
      plan_.sinks, [&](const SinkPlan& sink) { return running.has_unfinished_for(sink.bucket); });
}

bool SinkCommitOrder::is_next(RequestId request) const {
  for (const RequestId older : batches_.at(partitions_.at(request))) {
    if (older == request) break;
    if (can_send(older)) return false;
  }
  return true;
}

bool SinkCommitOrder::hold(event::Committed& committed) {
  const RequestId request = committed.key.request;
  if (!partitions_.contains(request) || is_next(request) || !may_wait(committed)) return false;
  held_.emplace(request, std::move(committed));
  return true;
}

std::optional<event::Committed> SinkCommitOrder::take() {
  if (held_.empty()) return std::nullopt;
  for (const auto& [partition, batches] : batches_) {
    for (const RequestId request : batches) {
      const auto first = held_.lower_bound(request);
      if (first != held_.end() && first->first == request) {
        return std::move(held_.extract(first).mapped());
      }
      if (can_send(request)) break;
    }
  }
  return std::nullopt;
}

}  // namespace sakia::impl
