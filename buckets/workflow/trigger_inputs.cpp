#include "buckets/workflow/trigger_inputs.hpp"

#include <algorithm>

namespace sakia::impl {

TriggerInputs::TriggerInputs(const Plan& plan) : plan_{plan}, loops_(plan.functions.size()) {
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    const TriggerPlan& trigger = plan.triggers[i];
    if (trigger.keeps_order()) ordered_.push_back(i);
    if (trigger.type.scope == TriggerType::Scope::app) {
      queues_.try_emplace(i);
    } else if (i < plan.spec.triggers.size() &&
               plan.functions[trigger.run].reaches[trigger.bucket]) {
      loops_[trigger.run] = true;
    }
  }
}

Time TriggerInputs::next_position(Time now) {
  return last_position_ = std::max(now, last_position_ + Duration{1});
}

TriggerInputs::Sender TriggerInputs::add(Time now) {
  Sender sender{next_position(now)};
  sender.holds.resize(ordered_.size());
  return sender;
}

void TriggerInputs::move_hold(Sender& sender, std::size_t index) {
  Hold& hold = sender.holds[index];
  // A hold just before its position stops the request's own objects too.
  const Time at = hold.senders == 0 ? never : sender.position - Duration{hold.is_parallel ? 1 : 0};
  if (at != hold.at) queues_.at(ordered_[index]).move_hold(std::exchange(hold.at, at), at);
}

void TriggerInputs::note_firing(Sender& sender, std::size_t index, bool runs_firing) {
  if (std::exchange(sender.holds[index].runs_firing, runs_firing) == runs_firing) return;
  std::size_t& count = firing_requests_[ordered_[index]];
  runs_firing ? ++count : --count;
}

void TriggerInputs::on_finishing(Sender& sender, FunctionIndex function) {
  for (std::size_t i = 0; i < ordered_.size(); ++i) {
    if (!plan_.functions[function].reaches[plan_.triggers[ordered_[i]].bucket]) continue;
    Hold& hold = sender.holds[i];
    // A loop may never end, so it lets the objects go whenever it has run alone.
    hold.is_parallel = hold.senders > 1 || (hold.is_parallel && !loops_[function]);
    move_hold(sender, i);
  }
}

void TriggerInputs::hold_own_objects(Sender& sender) {
  for (std::size_t i = 0; i < ordered_.size(); ++i) {
    sender.holds[i].is_parallel = sender.holds[i].senders > 0;
    move_hold(sender, i);
  }
}

void TriggerInputs::on_sending(Sender& sender, Time now) {
  if (std::exchange(sender.is_resting, false)) sender.position = next_position(now);
  for (Hold& hold : sender.holds) hold.rank = Time::min();
}

void TriggerInputs::update(Sender& sender, const Request& request, Time now) {
  if (ordered_.empty()) return;
  bool can_send = false;
  for (std::size_t i = 0; i < ordered_.size(); ++i) {
    const TriggerPlan& trigger = plan_.triggers[ordered_[i]];
    const bool is_own = sender.awaited_by == ordered_[i];
    note_firing(sender, i,
                is_own || (trigger.fires_in_order && request.has_unfinished(trigger.run)));
    // What a window sends to itself needs no place in the order.
    if (!trigger.type.in_request_order || (is_own && trigger.feeds_itself)) continue;
    Hold& hold = sender.holds[i];
    hold.senders = request.count_senders(trigger.bucket);
    hold.is_parallel = hold.is_parallel && hold.senders > 0;
    can_send = can_send || hold.senders > 0;
  }
  if (can_send) on_sending(sender, now);
  sender.is_resting = !can_send;
  for (std::size_t i = 0; i < ordered_.size(); ++i) move_hold(sender, i);
}

void TriggerInputs::remove(Sender& sender) {
  for (std::size_t i = 0; i < ordered_.size(); ++i) {
    sender.holds[i].senders = 0;
    move_hold(sender, i);
    note_firing(sender, i, false);
  }
}

Time TriggerInputs::rank_of(Sender& sender, const CrossRequestObject& sent) {
  if (!plan_.triggers[sent.trigger].type.in_request_order) return {};
  const auto index = std::ranges::lower_bound(ordered_, sent.trigger) - ordered_.begin();
  Time& rank = sender.holds[static_cast<std::size_t>(index)].rank;
  return rank = std::max(rank, sent.object->ref().event_time.value_or(rank));
}

Time TriggerInputs::place_of(TriggerIndex trigger, Time position) const {
  return plan_.triggers[trigger].type.in_request_order ? position : Time{};
}

bool TriggerInputs::is_next(TriggerIndex trigger, Time position) const {
  return queues_.at(trigger).is_next(place_of(trigger, position));
}

void TriggerInputs::push(CrossRequestObject sent, Time position, Time rank) {
  const TriggerIndex trigger = sent.trigger;
  queues_.at(trigger).push(place_of(trigger, position), place_of(trigger, rank), std::move(sent));
  ++size_;
}

std::optional<CrossRequestObject> TriggerInputs::pop() {
  if (size_ == 0) return std::nullopt;
  for (auto& [trigger, queue] : queues_) {
    if (auto sent = queue.pop()) {
      --size_;
      return sent;
    }
  }
  return std::nullopt;
}

void TriggerInputs::clear(TriggerIndex trigger) {
  InputQueue& queue = queues_.at(trigger);
  size_ -= queue.size();
  queue.clear();
  queue.outside_hold = never;
}

std::uint64_t TriggerInputs::bytes() const {
  std::uint64_t all = 0;
  for (const auto& [trigger, queue] : queues_) all += queue.bytes();
  return all;
}

bool TriggerInputs::awaits_objects() const {
  return size_ > 0 || std::ranges::any_of(ordered_, [&](TriggerIndex trigger) {
           return queues_.at(trigger).outside_hold != never;
         });
}

Time TriggerInputs::backlog_from(TriggerIndex trigger) const {
  const InputQueue& queue = queues_.at(trigger);
  if (!plan_.triggers[trigger].type.in_request_order) return queue.hold();
  return std::min(queue.hold(), queue.first_position());
}

Time TriggerInputs::hold_for_others(TriggerIndex trigger) const {
  const auto firing = firing_requests_.find(trigger);
  if (firing != firing_requests_.end() && firing->second > 0) return InputQueue::hold_all;
  return queues_.at(trigger).own_hold();
}

}  // namespace sakia::impl
