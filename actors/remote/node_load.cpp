#include "actors/remote/node_load.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// A load that lasts less long than this is not worth acting on.
constexpr Duration load_settling_time = std::chrono::milliseconds{10};
/// Keeps a node's reports to 500 a second, however many hear them.
constexpr Duration pause_per_load_report = std::chrono::milliseconds{2};

}  // namespace

void NodeLoad::add(std::int64_t change) {
  total_ += change;
  has_changed_ = has_changed_ || change != 0;
}

bool NodeLoad::has_been_full_for(Duration time, Time now) const {
  return later(full_since_, std::max(time, load_settling_time)) <= now;
}

std::int64_t NodeLoad::tell(NodeId node) {
  if (const auto found = told_.find(node); found != told_.end()) found->second = total_;
  return total_;
}

std::vector<NodeId> NodeLoad::advance(Time now) {
  full_since_ = total_ >= executors_ ? std::min(full_since_, now) : never;
  if (std::exchange(has_changed_, false) && report_at_ == never && !told_.empty()) {
    report_at_ =
        now + std::max<Duration>(load_settling_time, std::ssize(told_) * pause_per_load_report);
  }
  if (report_at_ > now) return {};
  report_at_ = never;
  std::vector<NodeId> outdated;
  for (const auto& [node, load] : told_) {
    if (load != total_) outdated.push_back(node);
  }
  return outdated;
}

}  // namespace sakia::impl
