#pragma once

#include "actors/scheduler/group_claims.hpp"
#include "core/clock.hpp"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// What `serial` and `rate` must know of an app's attempts from before this scheduler had it.
struct GateHistory {
  /// Until then, the app's former coordinator or its workers may run attempts.
  Time attempts_until{};
  /// By function, for slow rates. It is `never` if an attempt was about to start.
  std::map<std::string, Time> last_starts{};
};

/// A server's memory for its scheduler, for the apps that it coordinates and that have `serial` or
/// `rate`. Calls come on the node's thread, and must neither block nor throw.
class GateRecorder {
 public:
  /// The scheduler takes up a version. `commander` reaches it, for all apps.
  virtual GateHistory open(const std::string& app, GroupCommander commander) = 0;
  /// It has dropped one, whose attempts on other nodes end by `attempts_until`.
  virtual void close(const std::string& app, Time attempts_until) = 0;
  /// Sets an entry of `last_starts`. `stored` is called on the node's thread, unless the app goes.
  virtual void record_start(const std::string& app, const std::string& function, Time time,
                            std::function<void()> stored) = 0;
  virtual void on_groups(std::vector<GroupNews> news) = 0;

 protected:
  ~GateRecorder() = default;
};

}  // namespace sakia::impl
