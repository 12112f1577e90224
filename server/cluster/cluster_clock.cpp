#include "server/cluster/cluster_clock.hpp"

#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration clock_look_pause = std::chrono::seconds{1};
/// While the cluster's time differs from the system's, the anchor is stored anew this often. That
/// bounds the error of a node whose system clock was not stepped in the same way.
constexpr Duration anchor_life = std::chrono::seconds{5};

bool is_stepped(const ClockAnchor& anchor) {
  return std::chrono::abs(anchor.machine.system - anchor.time) >= ServerClock::tolerance;
}

}  // namespace

ClusterClock::ClusterClock(const MembershipSettings& settings, std::string node, Clock own)
    : root_{settings.prefix + '/'}, node_{std::move(node)}, own_{own}, client_{settings.etcd} {}

ClusterClock::~ClusterClock() {
  is_stopping_ = true;
  client_.stop();
  thread_.stop();
}

std::optional<Clock> ClusterClock::correction() {
  const auto entry = client_.get(root_ + "clock");
  if (!entry || !entry->value) return std::nullopt;
  const ClockAnchor anchor = ClockAnchor::decode(*entry->value);
  const bool is_fresh = is_stepped(anchor) && client_.get(root_ + "nodes/" + anchor.node);
  const ClockReading now = ClockReading::now();
  Time time = anchor.time_at(now);
  if (is_fresh && now.boot != anchor.machine.boot) {
    time = std::min(time, anchor.time + anchor_life + clock_look_pause);
  }
  if (std::chrono::abs(time - own_.clock().at(now.uptime)) < ServerClock::tolerance) return {};
  return Clock{time - now.uptime};
}

void ClusterClock::start() {
  thread_.post([this] { look(); });
}

void ClusterClock::look() {
  if (is_stopping_) return;
  try {
    store_if_due();
  } catch (const Error& error) {
    log(LogLevel::debug, std::string{"cannot store the cluster's time: "} + error.what());
  }
  thread_.post_after(clock_look_pause, [this] { look(); });
}

void ClusterClock::store_if_due() {
  const auto entry = client_.get(root_ + "clock");
  ClockAnchor own = own_.anchor(ClockReading::now());
  own.node = node_;
  if (entry && entry->value) {
    const ClockAnchor stored = ClockAnchor::decode(*entry->value);
    const bool is_due = stored.node != node_
                            ? !client_.get(root_ + "nodes/" + stored.node)
                            : stored.is_outdated_by(own) ||
                                  (is_stepped(own) && own.time >= stored.time + anchor_life);
    if (!is_due) return;
  }
  if (const auto self = client_.get(root_ + "nodes/" + node_)) {
    client_.set_if(root_ + "clock", own.encode(), self->key, self->created);
  }
}

}  // namespace sakia::impl
