#include "buckets/journal/server_clock.hpp"

#include "buckets/packing.hpp"
#include "core/file.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::uint64_t anchor_format = 1;

bool is_within_tolerance(Duration difference) {
  return std::chrono::abs(difference) < ServerClock::tolerance;
}

}  // namespace

ClockReading ClockReading::now() {
  static const std::string boot_id = read_file("/proc/sys/kernel/random/boot_id");
  return {boot_id, impl::uptime(), std::chrono::system_clock::now()};
}

ClockAnchor ClockAnchor::decode(std::string_view bytes) {
  ClockAnchor anchor;
  if (Unpacker{{}}.unpack(bytes, anchor_format, anchor) == anchor_format) return anchor;
  throw Error{"the stored reading of the server's clock is damaged, or needs a newer Sakia"};
}

std::string ClockAnchor::encode() const { return Packer{}.pack(anchor_format, *this).bytes; }

Time ClockAnchor::time_at(const ClockReading& later) const {
  if (later.boot == machine.boot && later.uptime >= machine.uptime) {
    return time + (later.uptime - machine.uptime);
  }
  return time + std::max(later.system - machine.system, Duration{});
}

bool ClockAnchor::is_outdated_by(const ClockAnchor& later) const {
  return later.machine.boot != machine.boot ||
         !is_within_tolerance((later.machine.system - later.time) - (machine.system - time));
}

ServerClock::ServerClock(const ClockAnchor& stored, const ClockReading& now)
    : clock_{stored.time_at(now) - now.uptime},
      skipped_to_{stored.skipped_to},
      skipped_{stored.skipped} {}

ClockAnchor ServerClock::anchor(const ClockReading& now) const {
  return {now, clock_.at(now.uptime), skipped_to_, skipped_};
}

Duration ServerClock::lag(const ClockReading& now) const {
  const Duration lag = now.system - clock_.at(now.uptime);
  return is_within_tolerance(lag) ? Duration{} : lag;
}

void ServerClock::catch_up(const ClockReading& now) {
  if (const Duration jump = lag(now); jump > Duration{}) {
    skipped_to_ = std::max(skipped_to_, now.system);
    skipped_ = std::min(jump, skipped_to_.time_since_epoch() - skipped_) + skipped_;
  }
  clock_ = Clock{now.system - now.uptime};
}

Time ServerClock::expiry(Time ended_at, Duration retention) const {
  if (ended_at < skipped_to_) ended_at += std::min(skipped_, skipped_to_ - ended_at);
  return later(ended_at, retention);
}

Time ServerClock::cutoff(Time now, Duration retention) const {
  const Time plain = now - retention;
  return plain <= skipped_to_ ? plain - skipped_ : plain;
}

Duration ShownLag::of(const Clock& server) {
  const Duration lag = Clock{}.at({}) - server.at({});
  if (!is_within_tolerance(lag - shown_)) shown_ = is_within_tolerance(lag) ? Duration{} : lag;
  return shown_;
}

}  // namespace sakia::impl
