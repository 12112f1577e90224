#pragma once

#include <sakia/source.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

namespace sakia::impl {

/// How far a Kafka source has read one partition. It knows nothing of librdkafka.
struct KafkaPartition {
  /// Whether that message is to be sent. Messages before it may have been compacted or aborted.
  bool take(std::int64_t offset) {
    if (offset < next || is_finished()) return false;
    error.clear();
    has_met_end = false;
    is_fresh = false;
    next = std::min(offset + 1, stop_at.value_or(offset + 1));
    return offset < next;
  }
  /// No committed message is left before that offset, which counts transactions' markers too.
  void on_end(std::int64_t offset) {
    error.clear();
    has_met_end = true;
    is_fresh = false;
    next = std::max(next, std::min(offset, stop_at.value_or(offset)));
  }
  /// After its position has turned out not to be in the partition.
  void restart_at(std::int64_t offset) {
    error.clear();
    has_met_end = false;
    next = end = std::min(offset, stop_at.value_or(offset));
    fetch_at = {};
  }

  [[nodiscard]] bool is_finished() const { return next == stop_at; }
  [[nodiscard]] PartitionStatus status() const {
    // An open transaction keeps `end` ahead, and its messages must not come late.
    const bool is_at_end = has_met_end && next >= end && has_leader && error.empty();
    return {
        .offset = static_cast<std::uint64_t>(next),
        .lag = static_cast<std::uint64_t>(std::max<std::int64_t>(stop_at.value_or(end) - next, 0)),
        .is_at_end = is_at_end || is_finished(),
        .error = error.empty() && !has_leader ? "no leader of it is in reach" : error};
  }

  std::string name;
  std::int64_t next = 0;                  ///< The offset to go on from.
  std::int64_t end = 0;                   ///< The highest that is known.
  std::optional<std::int64_t> stop_at{};  ///< For a bounded source.
  std::int64_t sent_position = -1;
  bool is_fresh = false;  ///< It had no position, and has given nothing yet.
  bool has_met_end = false;
  bool has_leader = true;
  std::string error{};
  Duration failing_since{};              ///< By `uptime`, as is the next.
  Duration fetch_at = Duration::zero();  ///< When to start again, while it is not fetching.
};

}  // namespace sakia::impl
