#include "buckets/workflow/group_order.hpp"

#include <iterator>

namespace sakia::impl {

void GroupOrder::add(RequestId firing, TriggerIndex trigger, const std::string& group) {
  const auto line = lines_.try_emplace({trigger, group}).first;
  firings_.try_emplace(firing, Firing{line, line->second.insert(line->second.end(), firing)});
}

bool GroupOrder::is_waiting(RequestId request) const {
  const auto found = firings_.find(request);
  return found != firings_.end() && found->second.line->second.front() != request;
}

bool GroupOrder::admit_firing(order::Run& run) {
  const RequestId request = run.invocation->request->id;
  if (!is_waiting(request)) return true;
  firings_.at(request).held.push_back(std::move(run));
  return false;
}

void GroupOrder::cancel(const order::Cancel& cancel) {
  const auto found = firings_.find(cancel.request);
  if (found == firings_.end()) return;
  std::erase_if(found->second.held, [&](const order::Run& run) {
    return !cancel.function || *cancel.function == run.invocation->function;
  });
}

std::vector<order::Run> GroupOrder::remove(RequestId firing) {
  if (firings_.empty()) return {};
  const auto removed = firings_.extract(firing);
  if (!removed) return {};
  const auto line = removed.mapped().line;
  line->second.erase(removed.mapped().place);
  if (!line->second.empty()) return std::exchange(firings_.at(line->second.front()).held, {});
  lines_.erase(line);
  return {};
}

void GroupOrder::remove_when_stored(RequestId firing) {
  if (firings_.contains(firing)) unsaved_.push_back(firing);
}

std::vector<RequestId> GroupOrder::behind(RequestId first) const {
  const auto found = firings_.find(first);
  if (found == firings_.end() || is_waiting(first)) return {};
  const std::list<RequestId>& line = found->second.line->second;
  return {std::next(line.begin()), line.end()};
}

void GroupOrder::remove_line(RequestId firing) {
  const auto found = firings_.find(firing);
  if (found == firings_.end()) return;
  const auto line = found->second.line;
  for (const RequestId id : line->second) firings_.erase(id);
  lines_.erase(line);
}

void GroupOrder::describe(const Plan& plan, RequestId request, RequestActivity& activity) const {
  const auto found = firings_.find(request);
  if (found == firings_.end()) return;
  for (const order::Run& run : found->second.held) {
    // Half the list is left to the scheduler.
    if (activity.invocations.size() >= RequestActivity::most_listed / 2) break;
    activity.invocations.push_back({plan.functions[run.invocation->function].spec.name,
                                    run.invocation->serial,
                                    RequestActivity::Invocation::State::waiting_for_group});
  }
}

void GroupOrder::describe(AppActivity& activity) const {
  for (const auto& [id, firing] : firings_) {
    for (const order::Run& run : firing.held) ++activity.functions[run.invocation->function].queued;
  }
}

}  // namespace sakia::impl
