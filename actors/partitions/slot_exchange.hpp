#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/partitions/app_groups.hpp"

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// Carries out what each app's `SlotLedger` or `HeldSlots` decides. It stands between the shard's
/// scheduler and the exchanges of home and followers.
class SlotExchange {
 public:
  struct Hooks {
    /// Has the home begin an exchange about the app, now or within a few milliseconds.
    std::function<void(const ServedAppPtr& app)> exchange_now;
    std::function<void(const ServedAppPtr& app)> exchange_soon;
    /// More of the app's slots may be closed.
    std::function<void(const ServedAppPtr& app)> on_closed;
    /// As `GateRecords::former_attempts_until`.
    std::function<Time(const std::string& app)> former_attempts_until;
  };

  SlotExchange(const ServiceContext& context, const AppTable& apps, std::uint32_t shard,
               Hooks hooks)
      : context_{context}, apps_{apps}, shard_{shard}, hooks_{std::move(hooks)} {}

  /// After the app has got versions, and before any of their requests starts.
  void prepare(ServedApp& app);

  // From the scheduler.

  /// It has taken up a version of the app.
  void on_open(const std::string& app, GroupCommander commander);
  /// It has dropped the last.
  void on_close(const std::string& app) const;
  void on_news(std::vector<GroupNews> news);

  // At the home.

  /// Null for an app with no `groups`.
  std::shared_ptr<const SlotTerms> next_terms(ServedApp& app, std::uint64_t exchange,
                                              bool followers_take_calls);
  void on_report(const ServedAppPtr& app, std::uint64_t exchange, const SlotReport& report);
  /// Each follower has reported, or its terms have ended. Their clocks showed at most `clock`.
  void on_exchanged(const ServedAppPtr& app, std::uint64_t exchange, Time clock);
  /// As `SlotLedger::on_lost`.
  void on_lost(const ServedAppPtr& app, PartitionId partition, Time back_at);
  /// Begins an exchange in a later job, which serves all who ask until then.
  void request_exchange(const ServedAppPtr& app);
  void exchange_soon(const ServedAppPtr& app) const { hooks_.exchange_soon(app); }

  // At a follower.

  /// `terms` may be null.
  void on_terms(const ServedAppPtr& app, std::shared_ptr<const SlotTerms> terms) const;
  /// Lets guests in, and calls `done` once those that can have their turn have it.
  void after_guests(const ServedAppPtr& app, std::function<void()> done) const;
  SlotReport report(const ServedApp& app) const;

 private:
  void tell(GroupCommand command) const;
  void tell_away(const ServedApp& app) const;
  void tell_guests(const ServedApp& app, Time free_from = {}) const;
  [[nodiscard]] SlotHolder self_in(const ServedApp& app) const;
  /// Calls `done` once each of the app's engines has heard all that the node has been given.
  void after_engines(const ServedApp& app, std::function<void()> done) const;

  const ServiceContext& context_;
  const AppTable& apps_;
  const std::uint32_t shard_;
  const Hooks hooks_;
  GroupCommander commander_;
};

}  // namespace sakia::impl
