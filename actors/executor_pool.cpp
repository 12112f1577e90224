#include "actors/executor_pool.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::size_t kept_ready = 4;  ///< The others start when there is work for them.
constexpr std::size_t most_starting = 8;
constexpr std::size_t most_per_place = 4;  ///< Executors for each of `size`, stand-ins included.
constexpr int most_failed_starts = 8;
constexpr Duration first_pause = std::chrono::milliseconds{4};

}  // namespace

std::vector<ExecutorId> ExecutorPool::grow(std::size_t wanted, Time now) {
  if (next_start_ != never && now < next_start_) return {};
  next_start_ = never;
  // Once starts keep failing, only work makes it try again.
  const std::size_t least = failed_starts_ < most_failed_starts ? std::min(size_, kept_ready) : 0;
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
  if (is_new) failed_starts_ = 0;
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
  failed_starts_ = std::min(failed_starts_ + 1, most_failed_starts);
  next_start_ = now + first_pause * (1 << failed_starts_);
  return failed_starts_ == most_failed_starts && count_ == 0;
}

}  // namespace sakia::impl
