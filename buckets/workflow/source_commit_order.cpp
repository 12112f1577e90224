#include "buckets/workflow/source_commit_order.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

void SourceCommitOrder::add(RequestId request, std::string source) {
  batches_.push_back({request, std::move(source)});
}

void SourceCommitOrder::remove(RequestId request) {
  const auto batch = std::ranges::find(batches_, request, &Batch::request);
  if (batch != batches_.end()) batches_.erase(batch);
}

void SourceCommitOrder::on_storing(RequestId request) {
  const auto last = std::ranges::find(batches_, request, &Batch::request);
  if (last == batches_.end()) return;
  const std::string source = last->source;
  const auto end = std::next(last);
  const auto is_stored = [&](const Batch& batch) { return batch.source == source; };
  for (auto batch = batches_.begin(); batch != end; ++batch) {
    if (is_stored(*batch)) std::ranges::move(batch->held, std::back_inserter(ready_));
  }
  batches_.erase(std::remove_if(batches_.begin(), end, is_stored), end);
}

bool SourceCommitOrder::may_wait(const event::Committed& committed) const {
  // Other invocations may wait for the end of such a one.
  const FunctionPlan& function = plan_.functions[committed.function];
  if (!function.writes.empty() || function.spec.is_serial || function.spec.max_concurrency == 1U) {
    return false;
  }
  const auto is_shared = [this](TriggerIndex trigger) {
    return plan_.triggers[trigger].type.scope == TriggerType::Scope::app;
  };
  const auto has_effect = [&](const auto& call) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    return sent != nullptr &&
           (sent->persist || std::ranges::count(plan_.sinks, sent->bucket, &SinkPlan::bucket) > 0 ||
            std::ranges::any_of(plan_.buckets[sent->bucket].triggers, is_shared));
  };
  return !committed.commit.children.empty() ||
         std::ranges::any_of(committed.commit.calls, has_effect);
}

bool SourceCommitOrder::is_oldest(const Place& batch) {
  return std::ranges::find(batches_, batch->source, &Batch::source) == batch;
}

bool SourceCommitOrder::hold(event::Committed& committed, Time now) {
  const auto batch = std::ranges::find(batches_, committed.key.request, &Batch::request);
  if (batch == batches_.end() || is_oldest(batch) || !may_wait(committed)) return false;
  batch->held.push_back(std::move(committed));
  batch->until = std::min(batch->until, later(now, longest_wait));
  return true;
}

std::optional<event::Committed> SourceCommitOrder::take(Time now) {
  for (auto batch = batches_.begin(); ready_.empty() && batch != batches_.end(); ++batch) {
    if (batch->held.empty() || (batch->until > now && !is_oldest(batch))) continue;
    on_storing(RequestId{batch->request});
    break;
  }
  if (ready_.empty()) return std::nullopt;
  event::Committed next = std::move(ready_.front());
  ready_.pop_front();
  return next;
}

Time SourceCommitOrder::next_timer() const {
  Time next = never;
  for (const Batch& batch : batches_) next = std::min(next, batch.until);
  return next;
}

}  // namespace sakia::impl
