#include "actors/connectors/partition_holds.hpp"

namespace sakia::impl {

void PartitionHolds::on_report(const std::string& name, bool is_at_end, Duration now) {
  // A source reports all its partitions together, so those that it leaves out have gone.
  for (const std::string& stored : std::exchange(unreported_, {})) {
    set_silence(stored, partitions_[stored] = {true, true}, now);
  }
  Partition& partition = partitions_[name];
  const bool is_new = !std::exchange(partition.is_reported, true);
  if (is_new) partition.holds = false;
  if (is_new || !is_at_end) hold(name, partition);
  partition.is_at_end = is_at_end;
  const bool is_silent = is_at_end && partition.holds;
  set_silence(name, partition,
              is_silent ? std::optional{partition.silent_since.value_or(now)} : std::nullopt);
}

void PartitionHolds::on_records(const std::string& name, Duration now) {
  const auto found = partitions_.find(name);
  if (found == partitions_.end() || !found->second.is_reported) return on_report(name, false, now);
  hold(name, found->second);
  if (found->second.is_at_end) set_silence(name, found->second, now);
}

void PartitionHolds::remove(const std::string& name) {
  unreported_.erase(name);
  set_silence(name, partitions_[name], std::nullopt);
  partitions_.erase(name);
  changes_[name] = false;
}

void PartitionHolds::restart_silence(Duration now) {
  for (auto& [name, partition] : partitions_) {
    if (partition.silent_since) set_silence(name, partition, now);
  }
}

void PartitionHolds::release_silent(Duration now) {
  while (next_release() <= now) {
    const std::string name = silent_.begin()->second;
    Partition& partition = partitions_.at(name);
    set_silence(name, partition, std::nullopt);
    changes_[name] = partition.holds = false;
  }
}

Duration PartitionHolds::next_release() const {
  return silent_.empty() ? Duration::max() : silent_.begin()->first + idle_;
}

void PartitionHolds::take_changes(SourceRead& into) {
  for (const auto& [name, holds] : std::exchange(changes_, {})) {
    (holds ? into.holding : into.released).push_back(name);
  }
}

bool PartitionHolds::holds(const std::string& name) const {
  const auto found = partitions_.find(name);
  return found != partitions_.end() && found->second.holds;
}

void PartitionHolds::hold(const std::string& name, Partition& partition) {
  if (!std::exchange(partition.holds, true)) changes_[name] = true;
}

void PartitionHolds::set_silence(const std::string& name, Partition& partition,
                                 std::optional<Duration> since) {
  if (partition.silent_since) silent_.erase({*partition.silent_since, name});
  partition.silent_since = since;
  if (since) silent_.emplace(*since, name);
}

}  // namespace sakia::impl
