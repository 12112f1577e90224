#pragma once

#include "buckets/checkpoint.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// Decides which partitions of one source hold watermarks back: all but those that are read to
/// their end, and have been silent for `idle`. It has no clock.
class PartitionHolds {
 public:
  explicit PartitionHolds(Duration idle) : idle_{idle} {}

  /// One that may hold since an earlier run. Unless it is reported, it is released.
  void add_stored(const std::string& name) { unreported_.insert(name); }
  void on_report(const std::string& name, bool is_at_end, Duration now);
  void on_records(const std::string& name, Duration now);
  void remove(const std::string& name);
  /// The source has not been asked for a while, so its silence proves nothing.
  void restart_silence(Duration now);

  /// After the source has been asked for records.
  void release_silent(Duration now);
  /// When that would release one, or `Duration::max()`.
  [[nodiscard]] Duration next_release() const;

  /// Adds what has changed to the two lists.
  void take_changes(SourceRead& into);
  [[nodiscard]] bool holds(const std::string& name) const;

 private:
  struct Partition {
    bool holds = false;
    bool is_at_end = false;
    bool is_reported = false;
    std::optional<Duration> silent_since{};  ///< Set while it holds and is at its end.
  };

  void hold(const std::string& name, Partition& partition);
  void set_silence(const std::string& name, Partition& partition, std::optional<Duration> since);

  const Duration idle_;
  std::map<std::string, Partition> partitions_;
  std::set<std::string> unreported_;
  std::set<std::pair<Duration, std::string>> silent_;
  std::map<std::string, bool> changes_;  ///< Whether each holds now.
};

}  // namespace sakia::impl
