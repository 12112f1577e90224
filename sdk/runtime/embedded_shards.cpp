#include "sdk/runtime/embedded_shards.hpp"

#include "core/log.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {

// A child request starts on its parent's shard, and other apps are sure to be only on the first.
EmbeddedApp::EmbeddedApp(AppHandle loaded, std::size_t shards)
    : loaded_{std::move(loaded)},
      is_spread_{loaded_.may_span_shards() && loaded_.plan->spec.calls.empty()},
      handles_(shards) {
  handles_.front() = &loaded_;
}

EmbeddedShards::EmbeddedShards(NodeOptions options, std::size_t most)
    : options_{std::move(options)},
      chooser_{most},
      nodes_(most),
      usable_{std::min<std::size_t>(most, 2)} {
  nodes_.front().emplace(options_);
}

EmbeddedShards::~EmbeddedShards() {
  while (started_ > 0) nodes_[--started_].reset();
}

std::size_t EmbeddedShards::place(EmbeddedApp& app) {
  if (most() == 1) return 0;
  std::size_t shard = app.is_spread_ ? chooser_.choose(usable_) : 0;
  if (app.handles_[shard] == nullptr && !join(app, shard)) shard = 0;
  chooser_.on_start(shard);
  if (app.is_spread_) ++app.placed_;
  return shard;
}

bool EmbeddedShards::join(EmbeddedApp& app, std::size_t shard) {
  const std::lock_guard lock{joining_};
  if (shard >= usable_) return false;
  if (shard == started_) {
    try {
      nodes_[shard].emplace(first(), options_);
    } catch (const Error& error) {
      log(LogLevel::warn, std::string{"the runtime goes on with fewer shards: "} + error.what());
      usable_ = started_;
      return false;
    }
    usable_ = std::min(++started_ + 1, most());
  }
  if (app.handles_[shard] == nullptr) {
    app.handles_[shard] = &app.joined_.emplace_back(nodes_[shard]->join(app.loaded_));
  }
  return true;
}

void EmbeddedShards::start_request(const EmbeddedApp& app, std::size_t shard, RequestStart start) {
  nodes_[shard]->start_request(*app.handles_[shard], std::move(start));
}

void EmbeddedShards::cancel(const EmbeddedApp& app, std::size_t shard, RequestId request) {
  nodes_[shard]->cancel(*app.handles_[shard], request);
}

void EmbeddedShards::drain(const EmbeddedApp& app, std::optional<Duration> timeout) {
  const Duration begun = uptime();
  // A handler on one shard may start a call on another, which has drained already.
  for (bool is_done = false; !is_done;) {
    const std::uint64_t placed = app.placed_;
    std::optional<Duration> left;
    for (std::size_t shard = 0; shard < most(); ++shard) {
      const AppHandle* handle = app.handles_[shard];
      if (timeout) left = std::max(*timeout - (uptime() - begun), Duration{});
      if (handle != nullptr) nodes_[shard]->drain(*handle, left);
    }
    is_done = app.placed_ == placed || left == Duration{};
  }
}

}  // namespace sakia::impl
