#pragma once

#include "core/clock.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// The nodes of a tree that may answer an eventual write before the coordinator has it, by name.
///
/// A tombstone keeps such a write, if it is older, from bringing its key back. Each of these nodes
/// is listed in the durable store before it gets any call, and sends all its writes ahead of each
/// `note::Renew`. So a tombstone may go once every listed node has renewed since it was stored, and
/// at once if no node is listed.
class LocalWriters {
 public:
  [[nodiscard]] bool empty() const { return writers_.empty(); }
  [[nodiscard]] bool contains(const std::string& node) const { return writers_.contains(node); }

  /// The node has sent every write that it had answered by `delivered_until`. Returns whether the
  /// node is new.
  bool hear(const std::string& node, Time delivered_until, Time now) {
    const auto [writer, is_new] = writers_.try_emplace(node);
    writer->second = {now, std::max(writer->second.delivered_until, delivered_until)};
    return is_new;
  }

  /// Removes and returns the nodes that have been silent for too long to come back.
  std::vector<std::string> take_expired(Time now) {
    std::vector<std::string> expired;
    for (const auto& [node, writer] : writers_) {
      if (writer.heard_at + longest_silence < now) expired.push_back(node);
    }
    for (const std::string& node : expired) writers_.erase(node);
    return expired;
  }

  /// Tombstones that were stored before this time are not needed.
  [[nodiscard]] Time horizon() const {
    Time until = never;
    for (const auto& [node, writer] : writers_) {
      until = std::min(until, writer.delivered_until - redelivery_time);
    }
    return until;
  }

 private:
  /// After a crash, a node sends again what it had delivered in so long before.
  static constexpr Duration redelivery_time = std::chrono::seconds{2};
  static constexpr Duration longest_silence = std::chrono::days{7};

  struct Writer {
    Time heard_at;
    Time delivered_until;
  };

  std::map<std::string, Writer> writers_;
};

}  // namespace sakia::impl
