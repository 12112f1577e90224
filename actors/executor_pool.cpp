#include "actors/executor_pool.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::size_t kept_ready = 4;  ///< The others start when there is work for them.
constexpr std::size_t most_starting = 8;
constexpr std::size_t most_per_place = 4;  ///< Executors for each of `size`, stand-ins included.
constexpr Duration give_up_time = std::chrono::seconds{5};  ///< Of nothing but failed starts.
constexpr Duration longest_pause = std::chrono::seconds{1};

}  // namespace

std::vector<ExecutorId> ExecutorPool::grow(std::size_t wanted, Time now) {
  if (next_start_ != never && now < next_start_) return {};
  next_start_ = never;
  // Once starts keep failing, only work makes it try again.
  const std::size_t least = has_given_up(now) ? 0 : std::min(size_, kept_ready);
  std::vector<ExecutorId> started;
  while ((count_ < least || starting_.size() < wanted) && starting_.size() < most_starting &&
         count_ < size_ * most_per_place) {
    ++count_;
    started.push_back(*starting_.insert(ExecutorId{++last_id_}).first);
  }
  return started;
}

std::optional<ExecutorId> ExecutorPool::put(ExecutorId executor) {
  const bool is_new = !starting_.empty() && starting_.erase(executor) > 0;
  if (is_new) failing_since_ = next_start_ = never;
  idle_.insert(is_new ? idle_.begin() : idle_.end(), executor);
  if (idle_.size() <= 2 * size_) return std::nullopt;
  const ExecutorId coldest = idle_.front();
  idle_.erase(idle_.begin());
  return coldest;
}

std::optional<ExecutorId> ExecutorPool::take() {
  if (idle_.empty()) return std::nullopt;
  const ExecutorId warmest = idle_.back();
  idle_.pop_back();
  return warmest;
}

bool ExecutorPool::remove(ExecutorId executor, Time now) {
  --count_;
  std::erase(idle_, executor);
  if (starting_.erase(executor) == 0) return false;
  failing_since_ = std::min(failing_since_, now);
  next_start_ = now + std::min((now - failing_since_) / 4, longest_pause);
  return has_given_up(now) && count_ == 0;
}

bool ExecutorPool::has_given_up(Time now) const { return now - give_up_time >= failing_since_; }

}  // namespace sakia::impl
