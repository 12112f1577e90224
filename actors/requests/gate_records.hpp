#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/partitions/slot_exchange.hpp"
#include "actors/scheduler/gate_recorder.hpp"

#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace sakia::impl {

/// Keeps `serial` and `rate` through restarts, takeovers and hand-overs, by storing what the next
/// scheduler must know of an app's attempts.
///
/// After a takeover, the former coordinator's attempts may run for `limits::time_to_stop`. One that
/// hands the app over knows better, and says so in its last write. The next one erases that before
/// it runs anything.
class GateRecords final : public GateRecorder {
 public:
  GateRecords(const ServiceContext& context, const AppTable& apps, SlotExchange& slots)
      : context_{context}, apps_{apps}, slots_{slots} {}

  GateHistory open(const std::string& app, GroupCommander commander) override;
  void close(const std::string& app, Time attempts_until) override;
  void record_start(const std::string& app, const std::string& function, Time time,
                    std::function<void()> stored) override;
  void on_groups(std::vector<GroupNews> news) override;

  /// For an app that comes from the store, before any version is loaded. Throws `Error`.
  Async<> restore(const ServedAppPtr& app, ThreadPool& pool);
  /// Until then, attempts from before the app came to this node may run. It is now at the earliest.
  [[nodiscard]] Time former_attempts_until(const std::string& app) const;

  /// Whether the next coordinator can be told when the app's attempts end. That is so if the app
  /// has `serial` or `rate`, and all its `side_effects` functions are scheduled by this node.
  /// Nor may a follower have gone with groups just now.
  static bool can_hand_over(const ServedApp& app);
  /// Whether the scheduler has dropped all versions of the app.
  [[nodiscard]] bool is_closed(const std::string& app) const;
  /// Once it has, and the app's processes are gone.
  void hand_over(const ServedApp& app);

 private:
  struct App {
    GateHistory history;
    Time own_attempts_until;  ///< Of the versions that the scheduler has dropped.
    std::size_t open_versions = 0;
  };

  const ServiceContext& context_;
  const AppTable& apps_;
  SlotExchange& slots_;
  std::map<std::string, App> known_;
};

}  // namespace sakia::impl
