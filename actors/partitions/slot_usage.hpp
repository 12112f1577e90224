#pragma once

#include "actors/scheduler/group_claims.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

namespace sakia::impl {

/// The slots in which one shard has requests of an app. It has no clock.
class SlotUsage {
 public:
  [[nodiscard]] bool is_used(std::size_t slot, Time now) const {
    return all_ > 0 || slots_[slot].requests > 0 || slots_[slot].lingers_until > now;
  }
  /// Whether a request has its place in line there, and has not been given to the node yet.
  [[nodiscard]] bool has_starting(std::size_t slot) const { return slots_[slot].starting > 0; }
  void linger(std::size_t slot, Time until) {
    slots_[slot].lingers_until = std::max(slots_[slot].lingers_until, until);
  }

 private:
  friend class SlotUse;

  struct Slot {
    std::int32_t requests = 0;
    std::int32_t starting = 0;
    Time lingers_until{};
  };

  void add(const SlotSet& slots, std::int32_t requests, std::int32_t starting) {
    if (slots.all()) {
      all_ += requests;
      return;
    }
    for (std::size_t slot = 0; slot < group_slots; ++slot) {
      if (!slots[slot]) continue;
      slots_[slot].requests += requests;
      slots_[slot].starting += starting;
    }
  }

  std::array<Slot, group_slots> slots_{};
  std::int32_t all_ = 0;  ///< Requests that may use any slot. Only the home has them.
};

/// One request's part of that. Its destructor releases it.
class SlotUse {
 public:
  SlotUse(std::shared_ptr<SlotUsage> usage, const SlotSet& slots)
      : usage_{std::move(usage)}, slots_{slots} {
    usage_->add(slots_, 1, 1);
  }
  SlotUse(const SlotUse&) = delete;
  ~SlotUse() { usage_->add(slots_, -1, is_starting_ ? -1 : 0); }

  void on_started() {
    if (std::exchange(is_starting_, false)) usage_->add(slots_, 0, -1);
  }

 private:
  const std::shared_ptr<SlotUsage> usage_;
  const SlotSet slots_;
  bool is_starting_ = true;
};

}  // namespace sakia::impl
