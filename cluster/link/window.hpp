#pragma once

#include "cluster/link/link.hpp"

#include <cstdint>
#include <utility>

namespace sakia::impl {

/// One side's count of a session's bytes, in both directions.
class SessionWindow {
 public:
  /// Counts a message as sent, unless there is no room for it.
  bool try_send(std::size_t size) {
    if (sent_ + cost(size) - acknowledged_ > link_limits::unacknowledged) {
      is_blocked_ = true;
      return false;
    }
    sent_ += cost(size);
    return true;
  }

  /// False if the peer cannot have heard so much.
  [[nodiscard]] bool on_acknowledged(std::uint64_t total) {
    if (total < acknowledged_ || total > sent_) return false;
    acknowledged_ = total;
    return true;
  }

  /// True once after a refusal, when half of the window is free.
  bool take_room() {
    return sent_ - acknowledged_ <= link_limits::unacknowledged / 2 &&
           std::exchange(is_blocked_, false);
  }

  void on_heard(std::size_t size) { heard_ += cost(size); }
  /// Whether it should not wait for the next message or heartbeat to acknowledge.
  [[nodiscard]] bool owes_much() const { return heard_ - told_ >= link_limits::unacknowledged / 8; }
  std::uint64_t acknowledge() { return told_ = heard_; }

 private:
  static_assert(link_limits::message_size + link_limits::message_overhead <=
                link_limits::unacknowledged / 2);

  static std::uint64_t cost(std::size_t size) { return size + link_limits::message_overhead; }

  std::uint64_t sent_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t heard_ = 0;
  std::uint64_t told_ = 0;
  bool is_blocked_ = false;
};

}  // namespace sakia::impl
