#include "actors/scheduler/held_places.hpp"

namespace sakia::impl {

void HeldPlaces::apply(const PlaceGrant& grant) {
  held_ += grant.gained;
  kept_ = grant.kept;
  is_short_ = grant.is_short;
}

void HeldPlaces::note_need(std::size_t needed, Time now) {
  const std::size_t until_now = std::max(needed, last_needed_);
  last_needed_ = needed;
  needed_since_ = std::max(needed_since_, until_now);
  if (until_now >= wanted_ || now >= wanted_at_ + 2 * need_time) {
    wanted_ = until_now;
  } else if (now >= wanted_at_ + need_time) {
    wanted_ = needed_since_;
  } else {
    return;
  }
  wanted_at_ = now;
  needed_since_ = 0;
}

std::optional<PlaceClaim> HeldPlaces::claim(std::size_t busy, std::size_t needed, Time now) {
  note_need(needed, now);
  const std::size_t released = held_ - std::min(held_, std::max(kept_, busy));
  held_ -= released;
  const bool is_news = wanted_ != claimed_ && (is_short_ || wanted_ > held_);
  if (released == 0 && !is_news) return std::nullopt;
  claimed_ = wanted_;
  return PlaceClaim{wanted_, released};
}

Time HeldPlaces::next_timer() const {
  return is_short_ && last_needed_ < wanted_ ? wanted_at_ + need_time : never;
}

}  // namespace sakia::impl
