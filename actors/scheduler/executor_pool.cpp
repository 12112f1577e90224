#include "actors/scheduler/executor_pool.hpp"

#include "executor/executor_kind.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::size_t most_starting = 8;
constexpr std::size_t most_per_place = 4;  ///< Executors for each of `size`, stand-ins included.
constexpr Duration give_up_time = std::chrono::seconds{5};  ///< Of nothing but failed starts.
constexpr Duration longest_pause = std::chrono::seconds{1};
/// How long a task waits for a busy Node.js, before another is started.
constexpr Duration javascript_patience = std::chrono::milliseconds{2};
/// How long an executor stays once its place is another shard's, in case that comes back.
constexpr Duration time_without_place = std::chrono::milliseconds{50};
/// The same for a Node.js, which takes far longer to start than a fork does.
constexpr Duration javascript_time_without_place = std::chrono::seconds{10};

}  // namespace

void ExecutorPool::keep(std::size_t count, Time now) {
  if (count < kept_) next_shrink_ = now;
  kept_ = std::min(count, rules_.size);
}

void ExecutorPool::set_places(std::size_t places, Time now) {
  if (places < places_.value_or(rules_.size)) next_shrink_ = now;
  places_ = places;
}

Duration ExecutorPool::idle_time(std::size_t idle) const {
  // One stays, so that a shard which takes turns with others need not fork for each.
  const bool lacks_place = places_ && idle > std::max<std::size_t>(*places_, 1);
  const Duration stay = rules_.is_javascript ? javascript_time_without_place : time_without_place;
  return lacks_place ? std::min(rules_.idle_time, stay) : rules_.idle_time;
}

std::size_t ExecutorPool::capacity() const { return rules_.size * most_per_place; }

bool ExecutorPool::may_start() const {
  return starting_.size() < (rules_.is_javascript ? 1 : most_starting) && count_ < capacity();
}

ExecutorId ExecutorPool::start() {
  ++count_;
  last_id_ = last_id_ % (javascript_executor_bit - 1) + 1;
  const std::uint32_t kind = rules_.is_javascript ? javascript_executor_bit : 0;
  return *starting_.insert(ExecutorId{last_id_ | kind}).first;
}

std::vector<ExecutorId> ExecutorPool::grow(Demand demand, Time now) {
  next_growth_ = never;
  if (next_start_ != never && now < next_start_) return {};
  next_start_ = never;
  if (rules_.is_javascript && demand.count > 0 && staying() > 0 &&
      now < demand.since + javascript_patience) {
    next_growth_ = demand.since + javascript_patience;
    demand.count = 0;
  }
  // Once starts keep failing, only work makes it try again.
  const std::size_t least = has_given_up(now) ? 0 : kept_;
  std::vector<ExecutorId> started;
  while ((staying() < least || starting_.size() < demand.count) && may_start()) {
    started.push_back(start());
  }
  for (auto& [worn, successor] : successors_) {
    if (!successor && may_start()) successor = started.emplace_back(start());
  }
  return started;
}

bool ExecutorPool::is_relieved(ExecutorId executor) const {
  const auto worn = successors_.find(executor);
  return worn != successors_.end() && worn->second && !starting_.contains(*worn->second);
}

bool ExecutorPool::is_replaced(ExecutorId executor) const {
  return is_relieved(executor) && !unused_.contains(*successors_.at(executor));
}

std::vector<ExecutorId> ExecutorPool::shrink(Time now) {
  const bool is_due = now >= next_shrink_;
  std::size_t left = idle_.size();
  std::vector<ExecutorId> going = std::exchange(leaving_, {});
  if (!is_due && successors_.empty() && left <= 2 * rules_.size) return going;
  if (is_due) next_shrink_ = never;
  std::erase_if(idle_, [&](const Idle& idle) {
    const Time end = later(idle.since, idle_time(left));
    const bool is_needless = end <= now && staying() > kept_;
    if (!is_needless && left <= 2 * rules_.size && !is_replaced(idle.executor)) {
      if (end > now) next_shrink_ = std::min(next_shrink_, end);
      return false;
    }
    --left;
    successors_.erase(idle.executor);
    dismissed_.insert(going.emplace_back(idle.executor));
    return true;
  });
  return going;
}

Time ExecutorPool::next_timer() const {
  return std::min({next_start_, next_growth_, next_shrink_});
}

void ExecutorPool::put(ExecutorId executor, Time now) {
  if (dismissed_.contains(executor)) return leaving_.push_back(executor);
  const bool is_new = !starting_.empty() && starting_.erase(executor) > 0;
  if (is_new) failing_since_ = next_start_ = never;
  if (is_new && rules_.keeps_reserve) unused_.insert(executor);
  if (!is_new && !unused_.empty()) unused_.erase(executor);
  idle_.insert(is_new ? idle_.begin() : idle_.end(), {executor, now});
  next_shrink_ = std::min(next_shrink_, later(now, idle_time(idle_.size())));
}

std::optional<ExecutorId> ExecutorPool::take(bool is_for_hedge) {
  // A worn one leaves the next call to its successor, and works on while that one warms.
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) {
    return is_for_hedge || !rules_.keeps_reserve || !is_relieved(idle.executor) ||
           std::ranges::count(idle_, *successors_.at(idle.executor), &Idle::executor) == 0;
  });
  if (found == idle_.rend()) return std::nullopt;
  const ExecutorId warmest = found->executor;
  idle_.erase(std::next(found).base());
  return warmest;
}

void ExecutorPool::dismiss(ExecutorId executor) {
  dismissed_.insert(executor);
  starting_.erase(executor);
  successors_.erase(executor);
  failing_since_ = next_start_ = never;  // Its successors may fare better.
  const auto is_it = [&](const Idle& idle) { return idle.executor == executor; };
  if (std::erase_if(idle_, is_it) > 0) leaving_.push_back(executor);
}

bool ExecutorPool::remove(ExecutorId executor, Time now) {
  --count_;
  dismissed_.erase(executor);
  std::erase(leaving_, executor);
  unused_.erase(executor);
  successors_.erase(executor);
  std::erase_if(idle_, [&](const Idle& idle) { return idle.executor == executor; });
  if (starting_.erase(executor) == 0) return false;
  for (auto& [worn, successor] : successors_) {
    if (successor == executor) successor.reset();
  }
  failing_since_ = std::min(failing_since_, now);
  next_start_ = now + std::min((now - failing_since_) / 4, longest_pause);
  return true;
}

bool ExecutorPool::has_given_up(Time now) const { return now - give_up_time >= failing_since_; }

}  // namespace sakia::impl
