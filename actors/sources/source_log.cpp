#include "actors/sources/source_log.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

void add_later_changes(PositionChanges& to, PositionChanges later) {
  for (auto& [partition, text] : later) to[partition] = std::move(text);
}

}  // namespace

void SourceLog::add(CheckpointPtr first, PositionChanges positions) {
  apply_changes(positions, positions_);
  steps_.push_back({std::move(first), std::move(positions)});
  merge(steps_.size() - 1);
}

void SourceLog::settle(RequestId request, bool is_due) {
  const auto step = std::ranges::find_if(
      steps_, [&](const Step& one) { return one.first && one.first->request == request; });
  if (step == steps_.end()) return;
  step->first.reset();
  step->is_due = is_due;
  const auto index = static_cast<std::size_t>(step - steps_.begin());
  merge(index + 1);
  merge(index);
}

void SourceLog::merge(std::size_t index) {
  if (index == 0 || index >= steps_.size() || steps_[index].first || steps_[index - 1].first)
    return;
  Step& earlier = steps_[index - 1];
  add_later_changes(earlier.positions, std::move(steps_[index].positions));
  earlier.is_due = earlier.is_due || steps_[index].is_due;
  steps_.erase(steps_.begin() + static_cast<std::ptrdiff_t>(index));
}

bool SourceLog::has_write() const {
  return !steps_.empty() && (!steps_.front().first || std::ranges::any_of(steps_, &Step::is_due));
}

SourceLog::Write SourceLog::take_write() {
  Write write;
  while (has_write()) {
    Step& step = steps_.front();
    if (step.first) write.batches.push_back(std::move(step.first));
    add_later_changes(write.positions, std::move(step.positions));
    steps_.pop_front();
  }
  return write;
}

}  // namespace sakia::impl
