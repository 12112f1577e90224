#include "buckets/workflow/request_invocations.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sakia::impl {

bool RequestInvocations::spend(std::uint64_t count) {
  count_ += count;
  if (shared_count_) count_ = *shared_count_ += count;
  return count_ <= scope_.plan->spec.max_invocations;
}

void RequestInvocations::start(FunctionIndex function, std::vector<ObjectPtr> inputs,
                               std::optional<TriggerIndex> fired_by) {
  launch({info_, ++last_serial_, 0, function, 0, std::move(inputs)}, fired_by, first_fired_at_,
         is_resuming_);
}

std::uint64_t RequestInvocations::start_piece(FunctionIndex function, std::vector<ObjectPtr> inputs,
                                              bool has_all_attempts, Time not_before) {
  Invocation piece{info_, ++last_serial_, 0, function, 0, std::move(inputs)};
  if (!has_all_attempts) piece.attempts = spec_of(piece).attempts - 1;
  launch(std::move(piece), std::nullopt, {}, false, not_before);
  return last_serial_;
}

void RequestInvocations::launch(Invocation invocation, std::optional<TriggerIndex> fired_by,
                                Time fired_at, bool is_resumed, Time not_before) {
  // After so many, an inline chain comes back to the scheduler.
  constexpr std::uint64_t most_hops = 1U << 16;
  const std::uint64_t most = scope_.plan->spec.max_invocations;
  invocation.hop_budget =
      static_cast<std::uint32_t>(std::min(most_hops, most - std::min(most, count_)));
  ++unfinished_[invocation.function];
  InvocationPtr shared = make_recycled<Invocation>(std::move(invocation));
  if (spec_of(*shared).is_serial) {
    // Nothing waits for that checkpoint, but without it a restart would lose the order of firing.
    needs_checkpoint_ = needs_checkpoint_ || !is_resumed;
    fired_at = scope_.group_turns.join(shared, fired_at, is_resumed, side_effects_from_, scope_.now,
                                       scope_.group_order.is_waiting(info_->id));
  }
  if (!scope_.is_server) return scope_.run({std::move(shared), not_before});
  Call& call =
      calls_
          .emplace_hint(calls_.end(), shared->serial, Call{shared, fired_by, Gate::none, fired_at})
          ->second;
  call.not_before = not_before;
  // The first call gets the same serial and inputs whenever the request starts again. Only
  // its place in a group is not stored yet.
  const bool is_final = has_stored_first_ && shared->serial == 1 && !spec_of(*shared).is_serial;
  if (!holds_all_ && (is_final || !spec_of(*shared).side_effects)) return release(call);
  call.gate = Gate::checkpoint;
  needs_checkpoint_ = true;
}

void RequestInvocations::release(Call& call) {
  if (call.fired_by && scope_.switches[*call.fired_by] == RequestScope::Switch::paused) {
    call.gate = Gate::paused_trigger;
    return;
  }
  call.gate = Gate::none;
  ++scheduled_;
  const FunctionSpec& spec = spec_of(*call.invocation);
  scope_.run({call.invocation,
              std::max(call.not_before, spec.side_effects ? side_effects_from_ : Time{})});
}

void RequestInvocations::release_unpaused() {
  for (auto& [serial, call] : calls_) {
    if (call.gate == Gate::paused_trigger) release(call);
  }
}

void RequestInvocations::note_gone(Call& call) {
  if (changes_ == nullptr || !std::exchange(call.is_saved, false)) return;
  changes_->delta.finished_calls.push_back(call.invocation->serial);
  std::ranges::copy(call.invocation->inputs, std::back_inserter(changes_->released));
}

void RequestInvocations::forget(std::uint64_t serial) {
  const auto call = calls_.find(serial);
  if (call == calls_.end()) return;
  note_gone(call->second);
  calls_.erase(call);
  --scheduled_;
}

bool RequestInvocations::finish(FunctionIndex function) {
  const auto count = unfinished_.find(function);
  if (count == unfinished_.end()) return false;
  if (--count->second == 0) unfinished_.erase(count);
  scope_.on_finished(function);
  return true;
}

void RequestInvocations::chain(const InvocationPtr& next, bool is_unfinished) {
  if (is_unfinished) ++unfinished_[next->function];
  const auto found = calls_.find(next->serial);
  if (found == calls_.end()) return;
  Call& call = found->second;
  if (changes_ != nullptr && call.is_saved) changes_->chained_calls.push_back(next->serial);
  note_gone(call);
  call = {next};
}

bool RequestInvocations::cancel_if(const std::function<bool(FunctionIndex)>& is_needless) {
  for (auto next = calls_.begin(); next != calls_.end();) {
    const auto call = next++;
    if (!is_needless(call->second.invocation->function)) continue;
    if (call->second.gate == Gate::none) --scheduled_;
    note_gone(call->second);
    calls_.erase(call);
  }
  bool has_left_group = false;
  std::erase_if(unfinished_, [&](const auto& count) {
    if (!is_needless(count.first)) return false;
    has_left_group = has_left_group || scope_.plan->functions[count.first].spec.is_serial;
    scope_.cancel({info_->id, count.first});
    return true;
  });
  return has_left_group;
}

bool RequestInvocations::has_serial() const {
  return std::ranges::any_of(unfinished_, [this](const auto& count) {
    return scope_.plan->functions[count.first].spec.is_serial;
  });
}

void RequestInvocations::save(Call& call, Checkpoint& checkpoint) const {
  const Invocation& invocation = *call.invocation;
  checkpoint.calls.push_back(
      {spec_of(invocation).name, invocation.inputs, invocation.serial, invocation.hop,
       call.fired_by ? scope_.plan->triggers[*call.fired_by].name : "", call.fired_at});
  call.is_saved = true;
  if (call.gate == Gate::checkpoint) call.gate = Gate::disk;
}

void RequestInvocations::save_counters(Checkpoint& checkpoint) {
  checkpoint.last_serial = saved_serial_ = last_serial_;
  checkpoint.invocation_count = count_;
  needs_checkpoint_ = false;
}

void RequestInvocations::save(Checkpoint& checkpoint) {
  checkpoint.calls.reserve(calls_.size());
  for (auto& [serial, call] : calls_) save(call, checkpoint);
  save_counters(checkpoint);
}

void RequestInvocations::save_changes(Checkpoint& delta) {
  for (const std::uint64_t serial : changes_->chained_calls) {
    if (const auto call = calls_.find(serial); call != calls_.end()) save(call->second, delta);
  }
  for (auto call = calls_.upper_bound(saved_serial_); call != calls_.end(); ++call) {
    save(call->second, delta);
  }
  save_counters(delta);
}

void RequestInvocations::restore(const Checkpoint& checkpoint, Time side_effects_from) {
  side_effects_from_ = side_effects_from;
  last_serial_ = checkpoint.last_serial;
  count_ = checkpoint.invocation_count;
  // A source's batch starts before it is stored.
  has_stored_first_ =
      checkpoint.last_serial == 0 && !checkpoint.calls.empty() && !checkpoint.source;
  if (checkpoint.last_serial > 0) return;
  first_fired_at_ = checkpoint.begun_at;
  is_resuming_ = side_effects_from != Time{};
}

void RequestInvocations::restart(FunctionIndex function, const Checkpoint::Call& call) {
  launch({info_, call.serial, call.hop, function, 0, call.inputs},
         scope_.triggers.find(call.trigger), call.fired_at, call.fired_at != Time{});
}

void RequestInvocations::on_stored() {
  holds_all_ = false;
  for (auto call = calls_.upper_bound(std::exchange(stored_serial_, saved_serial_));
       call != calls_.end() && call->first <= saved_serial_; ++call) {
    if (call->second.gate == Gate::disk) release(call->second);
  }
}

void RequestInvocations::describe(RequestActivity& activity) const {
  using State = RequestActivity::Invocation::State;
  activity.unfinished = calls_.size();
  for (const auto& [serial, call] : calls_) {
    // Half the list is left to the scheduler.
    if (activity.invocations.size() == RequestActivity::most_listed / 2) break;
    if (call.gate == Gate::none) continue;
    activity.invocations.push_back(
        {spec_of(*call.invocation).name, serial,
         call.gate == Gate::paused_trigger ? State::paused : State::storing});
  }
}

void RequestInvocations::describe(AppActivity& activity) const {
  if (std::ranges::count(scope_.switches, RequestScope::Switch::paused) == 0) return;
  for (const auto& [serial, call] : calls_) {
    if (call.gate == Gate::paused_trigger) ++activity.triggers[*call.fired_by].paused_firings;
  }
}

}  // namespace sakia::impl
