#include "triggers/watermark_inputs.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

using Upstream = WatermarkInputs::Upstream;

void raise_to(std::optional<Time>& highest, Time time) {
  highest = std::max(time, highest.value_or(time));
}

/// Its later results are expected to have this event time or a higher one.
std::optional<Time> time_of(const Upstream& upstream) {
  if (upstream.stamps == Upstream::at_end) return upstream.end;
  if (upstream.stamps == Upstream::within_window && upstream.start) return upstream.start;
  return std::min(upstream.end, upstream.highest);
}

template <class Input>
void keep_only(std::map<std::string, Input>& inputs, const std::vector<std::string>& names) {
  std::map<std::string, Input> kept;
  for (const std::string& name : names) kept[name] = std::move(inputs[name]);
  inputs = std::move(kept);
}

}  // namespace

void WatermarkInputs::connect(const TriggerWiring& wiring) {
  state_.name = wiring.name;
  state_.feeds_itself = wiring.feeds_itself;
  state_.hears_calls = wiring.hears_calls;
  keep_only(state_.upstream, wiring.upstream);
  keep_only(state_.sources, wiring.sources);
  index_partitions();
}

WatermarkInputs::Role WatermarkInputs::role_of(const Provenance* from) const {
  if (from == nullptr || from->kind == Provenance::Kind::partition) return Role::event;
  if (from->kind == Provenance::Kind::replay) {
    // Nothing tells which of several inputs had sent it.
    const bool has_one = !state_.feeds_itself && state_.upstream.empty() && state_.sources.empty();
    return has_one ? Role::event : Role::inert;
  }
  if (from->name == state_.name) return Role::inert;
  return state_.upstream.contains(from->name) ? Role::result : Role::event;
}

void WatermarkInputs::add(Time time, const Provenance* from) {
  if (role_of(from) == Role::result) return raise_to(state_.upstream.at(from->name).highest, time);
  raise_to(state_.highest_event, time);
  if (from == nullptr || from->kind != Provenance::Kind::partition) {
    return raise_to(state_.highest_call, time);
  }
  const auto source = state_.sources.find(from->name);
  if (source == state_.sources.end()) return;
  source->second.has_started = true;
  const auto partition = source->second.holding.find(from->part);
  if (partition == source->second.holding.end() || partition->second >= time) return;
  auto entry = partition_times_.extract(partition->second);
  entry.value() = partition->second = time;
  partition_times_.insert(std::move(entry));
}

void WatermarkInputs::note_stamp(Time time, const Provenance& from) {
  Upstream& upstream = state_.upstream.at(from.name);
  const Time last = last_moment_before(from.end);
  if (time < last) {
    const auto stamps = time >= from.start ? Upstream::within_window : Upstream::elsewhere;
    upstream.stamps = std::max<int>(upstream.stamps, stamps);
  }
  // The trigger has gone back, or the firing is being retried.
  if (upstream.end <= last) return;
  upstream.end = last;
  upstream.start = std::min(upstream.start, from.start);
}

void WatermarkInputs::on_notice(const Provenance& notice) {
  if (notice.kind == Provenance::Kind::progress) {
    const auto found = state_.upstream.find(notice.name);
    if (found == state_.upstream.end()) return;
    Upstream& upstream = found->second;
    upstream.has_gone = notice.end == Time::max();
    if (upstream.has_gone) return;
    upstream.end = notice.end;
    upstream.start = notice.start;
    return;
  }
  const auto source = state_.sources.find(notice.name);
  if (source == state_.sources.end()) return;
  source->second.has_started = true;
  auto& holding = source->second.holding;
  if (notice.kind == Provenance::Kind::known) {
    const std::set<std::string> known{notice.partitions.begin(), notice.partitions.end()};
    std::erase_if(holding, [&](const auto& entry) { return !known.contains(entry.first); });
    return index_partitions();
  }
  for (const std::string& name : notice.partitions) {
    if (notice.kind == Provenance::Kind::holding) {
      if (holding.try_emplace(name).second) partition_times_.emplace();
    } else if (const auto released = holding.extract(name)) {
      partition_times_.erase(partition_times_.find(released.mapped()));
    }
  }
}

void WatermarkInputs::reset(bool is_drained) {
  state_.highest_event = state_.highest_call = std::nullopt;
  for (auto& [name, upstream] : state_.upstream) {
    upstream.end = upstream.start = upstream.highest = std::nullopt;
    if (is_drained) upstream.stamps = Upstream::at_end;
  }
  for (auto& [name, source] : state_.sources) {
    for (auto& [partition, time] : source.holding) time.reset();
  }
  index_partitions();
}

std::optional<Time> WatermarkInputs::lowest() const {
  std::optional<Time> lowest = Time::max();  // None is lower than any time.
  for (const auto& [name, upstream] : state_.upstream) {
    if (!upstream.has_gone) lowest = std::min(lowest, time_of(upstream));
  }
  for (const auto& [name, source] : state_.sources) {
    // It is about to name its partitions, unless the app gets calls in place of its sources.
    if (!source.has_started && !state_.highest_call) return std::nullopt;
  }
  if (!partition_times_.empty()) return std::min(lowest, *partition_times_.begin());
  if (lowest == Time::max()) return highest();
  return state_.hears_calls && state_.highest_call ? std::min(lowest, state_.highest_call) : lowest;
}

std::optional<Time> WatermarkInputs::highest() const {
  std::optional<Time> highest = state_.highest_event;
  for (const auto& [name, upstream] : state_.upstream) {
    highest = std::max({highest, upstream.highest, time_of(upstream)});
  }
  return highest;
}

std::optional<Time> WatermarkInputs::progress_of(const std::string& upstream) const {
  const Upstream& found = state_.upstream.at(upstream);
  return found.has_gone ? Time::max() : found.end;
}

void WatermarkInputs::restore(State state) {
  state_ = std::move(state);
  index_partitions();
}

void WatermarkInputs::index_partitions() {
  partition_times_.clear();
  for (const auto& [name, source] : state_.sources) {
    for (const auto& [partition, time] : source.holding) partition_times_.insert(time);
  }
}

}  // namespace sakia::impl
