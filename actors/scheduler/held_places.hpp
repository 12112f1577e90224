#pragma once

#include "actors/scheduler/places.hpp"
#include "core/clock.hpp"

#include <algorithm>
#include <chrono>
#include <optional>

namespace sakia::impl {

/// The places that one shard holds of a version's. It is silent while it has enough and no other
/// shard lacks any. It has no clock.
class HeldPlaces {
 public:
  /// A need counts for so long after it has passed, so places do not move between two calls.
  static constexpr Duration need_time = std::chrono::milliseconds{5};

  /// The `PlaceTable` takes it to hold and to want so many.
  explicit HeldPlaces(std::size_t held) : held_{held}, kept_{held}, claimed_{held} {}

  void apply(const PlaceGrant& grant);
  /// After each dispatch. `busy` places are taken, and it has use for `needed`.
  std::optional<PlaceClaim> claim(std::size_t busy, std::size_t needed, Time now);

  [[nodiscard]] std::size_t held() const { return held_; }
  /// Those in which new work may begin.
  [[nodiscard]] std::size_t usable() const { return std::min(held_, kept_); }
  [[nodiscard]] Time next_timer() const;

 private:
  void note_need(std::size_t needed, Time now);

  std::size_t held_;
  std::size_t kept_;
  std::size_t claimed_;  ///< What the table takes it to want.
  bool is_short_ = false;

  std::size_t wanted_ = 0;  ///< The greatest need lately.
  Time wanted_at_{};
  std::size_t needed_since_ = 0;  ///< The greatest after `wanted_at_`.
  std::size_t last_needed_ = 0;
};

}  // namespace sakia::impl
