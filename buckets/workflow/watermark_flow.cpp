#include "buckets/workflow/watermark_flow.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {

ProvenancePtr window_of(const TriggerPlan& trigger, const std::vector<ObjectPtr>& inputs,
                        const Params& params) {
  if (!trigger.type.has_watermark && !trigger.type.per_group) return nullptr;
  Provenance window{Provenance::Kind::window, trigger.name};
  if (trigger.type.per_group) window.part = inputs.front()->ref().group;
  for (const auto& [name, value] : params) {
    const Time time{std::chrono::milliseconds{std::stoll(value)}};
    if (name == "window_start") window.start = time;
    if (name == "window_end") window.end = time;
  }
  return std::make_shared<const Provenance>(std::move(window));
}

WatermarkFlow::WatermarkFlow(RequestScope& scope, SharedTriggers& triggers,
                             const TriggerInputs& inputs, const Backpressure& backpressure)
    : scope_{scope},
      triggers_{triggers},
      inputs_{inputs},
      backpressure_{backpressure},
      groups_wait_for_disk_{!scope.plan->spec.collections.empty() ||
                            scope.plan->has_side_effects()} {
  for (TriggerIndex i = 0; i < scope.plan->triggers.size(); ++i) {
    const TriggerPlan& trigger = scope.plan->triggers[i];
    if (trigger.type.has_watermark) watermarked_.push_back(i);
    if (trigger.feeds_itself) self_fed_.push_back(i);
    if (!trigger.upstream.empty()) downstream_.push_back(i);
    if (trigger.has_awaited_firings()) unfinished_.try_emplace(i);
  }
}

void WatermarkFlow::add_firing(ActiveRequest& active, ProvenancePtr window) {
  const auto index = scope_.triggers.find(window->name);
  active.provenance = std::move(window);
  if (!index || !scope_.plan->triggers[*index].has_awaited_firings()) return;
  active.sender.awaited_by = index;
  ++unfinished_.at(*index)[active.provenance->end];
  if (scope_.plan->triggers[*index].type.per_group) {
    scope_.group_order.add(active.id, *index, active.provenance->part);
  }
}

std::vector<CrossRequestObject> WatermarkFlow::add_source_read(
    ActiveRequest& active, const std::shared_ptr<const SourceRead>& read) {
  using enum Provenance::Kind;
  active.source = read;
  if (watermarked_.empty()) return {};
  active.provenance =
      std::make_shared<const Provenance>(Provenance{partition, read->source, read->partition});
  // One with no partition says that the source has started, even if its lists are empty.
  const bool names_holding = !read->holding.empty() || read->partition.empty();
  if (!names_holding && read->released.empty()) return {};
  SourceRead rest = *read;
  rest.holding = rest.released = {};
  rest.known.reset();
  active.source = std::make_shared<const SourceRead>(std::move(rest));

  const Plan& plan = *scope_.plan;
  const auto source = std::ranges::find(plan.sources, read->source, &SourcePlan::name);
  if (source == plan.sources.end()) return {};
  std::vector<CrossRequestObject> notices;
  const auto add = [&](Provenance::Kind kind, const std::vector<std::string>& partitions) {
    const auto notice = std::make_shared<const Provenance>(
        Provenance{.kind = kind, .name = read->source, .partitions = partitions});
    // It travels as an object does, to keep its place among them.
    const auto carrier = scope_.renew(StoredObject{{.key = SAKIA_ADVANCE_KEY}, {}, nullptr});
    for (const TriggerIndex trigger : watermarked_) {
      if (plan.functions[source->run].reaches[plan.triggers[trigger].bucket]) {
        notices.push_back({trigger, carrier, {}, notice});
      }
    }
  };
  if (names_holding) add(holding, read->holding);
  if (!read->released.empty()) add(released, read->released);
  if (read->known) add(known, *read->known);
  return notices;
}

/// A firing that waits for a put, a delay or a child holds back only what it can still send to.
void WatermarkFlow::on_waiting(ActiveRequest& active) {
  const Plan& plan = *scope_.plan;
  if (plan.triggers[*active.sender.awaited_by].type.per_group) return;
  const auto can_send = [&](TriggerIndex trigger) {
    return active.request.can_send_to(plan.triggers[trigger].bucket);
  };
  if (std::ranges::none_of(watermarked_, can_send)) remove(active);
}

void WatermarkFlow::remove(ActiveRequest& active) {
  const auto trigger = std::exchange(active.sender.awaited_by, std::nullopt);
  if (!trigger) return;
  auto& ends = unfinished_.at(*trigger);
  const auto count = ends.find(active.provenance->end);
  if (--count->second == 0) ends.erase(count);
}

void WatermarkFlow::leave_group_order_on_server(RequestId request) {
  if (groups_wait_for_disk_) return scope_.group_order.remove_when_stored(request);
  scope_.leave_group_order(request);
}

void WatermarkFlow::label(const ActiveRequest& from, CrossRequestObject& sent) const {
  if (!from.provenance || !scope_.plan->triggers[sent.trigger].type.has_watermark) return;
  sent.from = from.provenance;
  if (sent.from->kind != Provenance::Kind::window || sent.object->ref().event_time) return;
  const auto upstream = scope_.triggers.find(sent.from->name);
  if (!upstream || !scope_.plan->triggers[*upstream].type.has_watermark) return;
  ObjectRef ref = sent.object->ref();
  ref.event_time = last_moment_before(sent.from->end);
  sent.object = std::make_shared<const StoredObject>(std::move(ref), sent.object->payload(),
                                                     scope_.store->budget().census);
}

bool WatermarkFlow::is_carried(const CrossRequestObject& sent) const {
  return sent.from && sent.from->kind == Provenance::Kind::window &&
         sent.from->name == scope_.plan->triggers[sent.trigger].name;
}

bool WatermarkFlow::sees_all_of(TriggerIndex trigger) const {
  return triggers_.has(trigger) && inputs_.queue(trigger).outside_hold != InputQueue::hold_all;
}

bool WatermarkFlow::resume_self_fed() {
  const auto ready = std::ranges::find_if(self_fed_, [&](TriggerIndex trigger) {
    return unfinished_.at(trigger).empty() && sees_all_of(trigger) &&
           triggers_.at(trigger).event_time()->awaits_firings();
  });
  if (ready == self_fed_.end() || backpressure_.is_full()) return false;
  triggers_.at(*ready).notify(
      std::make_shared<const Provenance>(Provenance{Provenance::Kind::firings_ended}));
  return true;
}

ProvenancePtr WatermarkFlow::progress(TriggerIndex from, TriggerIndex to) const {
  const std::string& name = scope_.plan->triggers[from].name;
  const EventTimeTrigger& upstream = *triggers_.at(from).event_time();
  const auto& ends = unfinished_.at(from);
  const Time first_open =
      std::min(ends.empty() ? never : ends.begin()->first, inputs_.queue(to).first_window_of(name));
  std::optional<Time> end = upstream.fired_until();
  if (first_open != never) {
    end = std::min(end, std::optional{last_moment_before(first_open)});
  } else if (scope_.is_deleted(from) && !upstream.next_end()) {
    end = never;
  }
  if (!end || end == triggers_.at(to).event_time()->progress_of(name)) return nullptr;
  return std::make_shared<const Provenance>(
      Provenance{.kind = Provenance::Kind::progress,
                 .name = name,
                 .start = *end == never ? std::nullopt : upstream.first_start_after(*end),
                 .end = *end});
}

bool WatermarkFlow::pass_on_progress() {
  started_at_ = std::min(started_at_, scope_.now);
  for (const TriggerIndex to : downstream_) {
    // What was stored before firings had a provenance may be of any window.
    if (!sees_all_of(to) || (scope_.is_server && inputs_.backlog_from(to) < started_at_)) continue;
    for (const TriggerIndex from : scope_.plan->triggers[to].upstream) {
      ProvenancePtr notice = sees_all_of(from) ? progress(from, to) : nullptr;
      if (!notice || backpressure_.is_full()) continue;
      triggers_.at(to).notify(std::move(notice));
      return true;
    }
  }
  return !downstream_.empty() && pass_back_wanted();
}

Time WatermarkFlow::wanted_of(TriggerIndex trigger) const {
  const std::optional<Time> reached = triggers_.at(trigger).event_time()->fired_until();
  Time wanted = never;
  for (const TriggerIndex to : downstream_) {
    if (!triggers_.has(to) || std::ranges::count(scope_.plan->triggers[to].upstream, trigger) == 0)
      continue;
    const EventTimeTrigger& next = *triggers_.at(to).event_time();
    const Time end = std::min(next.next_end().value_or(never), wanted_of(to));
    if (end == never) continue;
    const Time needed = std::chrono::ceil<std::chrono::milliseconds>(end + next.lateness());
    if (needed > reached) wanted = std::min(wanted, needed);
  }
  return wanted;
}

bool WatermarkFlow::pass_back_wanted() {
  bool has_told = false;
  for (const TriggerIndex trigger : watermarked_) {
    const auto known =
        triggers_.has(trigger) ? triggers_.at(trigger).event_time()->wanted() : std::nullopt;
    const Time wanted = known ? wanted_of(trigger) : never;
    if (wanted == known.value_or(never)) continue;
    triggers_.at(trigger).notify(std::make_shared<const Provenance>(
        Provenance{.kind = Provenance::Kind::wanted, .end = wanted}));
    has_told = true;
  }
  return has_told;
}

}  // namespace sakia::impl
