#include "triggers/sessions.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>

namespace sakia::impl {

Sessions::Sessions(const Settings& settings) : gap_{settings.duration("gap")} {
  if (gap_ == Duration::zero()) settings.refuse("gap", "must be longer than zero");
  if (gap_ % std::chrono::milliseconds{1} != Duration::zero()) {
    settings.refuse("gap", "must be a whole number of milliseconds");
  }
}

bool Sessions::add(const ObjectRef& object, Time time) {
  Time start = std::chrono::floor<std::chrono::milliseconds>(time);
  const auto [place, is_new] = state_.groups.try_emplace(object.group);
  auto& [open, fired] = place->second;
  auto next = open.upper_bound(start);
  const bool is_within = next != open.begin() && start < std::prev(next)->second.end;
  if (!is_within &&
      ((fired && start < *fired) || (state_.closed && start + gap_ <= *state_.closed))) {
    if (is_new) state_.groups.erase(place);
    return false;
  }
  Session session{start + gap_, {object.id}};
  if (is_within) start = (--next)->first;
  while (next != open.end() && next->first < session.end) {
    ends_.erase({next->second.end, object.group});
    merge(session, next->second);
    next = open.erase(next);
  }
  ends_.emplace(session.end, object.group);
  open.emplace_hint(next, start, std::move(session));
  return true;
}

void Sessions::merge(Session& into, Session& other) {
  into.end = std::max(into.end, other.end);
  if (into.objects.size() < other.objects.size()) std::swap(into.objects, other.objects);
  into.objects.insert(into.objects.end(), other.objects.begin(), other.objects.end());
}

std::optional<Time> Sessions::next_end() const {
  return ends_.empty() ? std::nullopt : std::optional{ends_.begin()->first};
}

std::optional<Time> Sessions::last_end() const {
  return ends_.empty() ? std::nullopt : std::optional{ends_.rbegin()->first};
}

void Sessions::fire_next(TriggerContext& ctx) {
  const auto& [end, name] =
      state_.fired.emplace_back(std::move(ends_.extract(ends_.begin()).value()));
  Group& group = state_.groups.at(name);
  auto first = group.open.extract(group.open.begin());
  std::vector<ObjectId>& objects = first.mapped().objects;
  std::ranges::sort(objects);
  ctx.fire(objects, {.params = window_params(first.key(), end)});
  state_.closed = group.fired = end;
  while (state_.fired.front().first + gap_ <= *state_.closed) forget_first_fired();
}

void Sessions::forget_first_fired() {
  const auto& [end, name] = state_.fired.front();
  const auto group = state_.groups.find(name);
  if (group->second.fired == end) {
    group->second.fired.reset();
    if (group->second.open.empty()) state_.groups.erase(group);
  }
  state_.fired.pop_front();
}

void Sessions::rewind() {
  state_.closed.reset();
  if (!state_.fired.empty()) state_.closed = state_.fired.back().first;
}

void Sessions::reopen() {
  while (!state_.fired.empty()) forget_first_fired();
  state_.closed.reset();
}

std::string Sessions::waiting_for() const {
  const std::optional<Time> end = next_end();
  return end ? "the end of the session at " + epoch_milliseconds(*end) + " ms" : "";
}

void Sessions::restore(State state) {
  state_ = std::move(state);
  ends_.clear();
  for (const auto& [name, group] : state_.groups) {
    for (const auto& [start, session] : group.open) ends_.emplace(session.end, name);
  }
}

}  // namespace sakia::impl
