#pragma once

#include "actors/apps/app_reports.hpp"
#include "actors/apps/app_table.hpp"
#include "actors/partitions/messages.hpp"
#include "actors/partitions/slot_exchange.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// Whether the app's versions and its rollout let other partitions start requests now.
bool followers_may_take_calls(const ServedApp& app);

/// The home's side of partitions. It tells followers how each app stands, keeps the versions that
/// they use, and adds their figures to the app's. An app with no traffic costs nothing. On a node
/// that follows an app, it does the same for the node's further shards.
class Followers {
 public:
  using Reports = std::vector<FollowerReport>;
  /// Counts ends towards the watch on a rollout.
  using OnEnds = std::function<void(const EndKind& kind, const RequestCounts& ends)>;

  Followers(const ServiceContext& context, const AppTable& apps, SlotExchange& slots,
            OnEnds on_ends)
      : context_{context}, apps_{apps}, slots_{slots}, on_ends_{std::move(on_ends)} {}

  /// A shard of this node. Before the first app is loaded. It follows every app or, in a cluster,
  /// each from the time at which its calls are first short.
  void add_shard(FollowerLink& shard) { shards_.push_back(&shard); }
  /// A follower of one app, on another node. `link` must live until `remove`, which forgets its
  /// counts and lets go of its versions.
  void add(const ServedApp& app, FollowerLink& link);
  void remove(ServedApp& app, const FollowerLink& link);
  [[nodiscard]] bool is_empty() const { return shards_.empty() && followed_.empty(); }

  /// For each new call at the first shard: whether the others take such calls too.
  bool spreads_over_shards(const ServedAppPtr& app);
  /// Has each shard with an executor for that app start one for its next version.
  Async<> warm_shards(const std::string& app, const ServedVersion& version);
  /// The earliest `oldest_call` that the shards have reported. If there is one, it asks them anew.
  Time oldest_call_of_shards(const ServedApp& app);
  /// For a storage that is closed. Calls `done` once no shard stores anything in it.
  void close_shards(const AppStoragePtr& storage, std::function<void()> done);

  /// Calls `done` once all have the app's terms as they are now, and their figures are in the
  /// app's. With no follower, that is at once. For a node that does not answer, it is when its
  /// former terms have ended.
  void exchange(const ServedAppPtr& app, const FollowerQuestion& question,
                std::function<void(Reports)> done);
  Async<Reports> ask(ServedAppPtr app, FollowerQuestion question = {});
  /// The same for every app that has had requests at a follower, or only for the filter's.
  void gather(const FollowerQuestion& question, std::function<void(Reports)> done);

  /// Tells `done` whether the app has a previous version that no request or admitted call uses.
  void check_previous(const ServedAppPtr& app, std::function<void(bool)> done);

  /// The sum of the reports.
  static VersionsActivity activity_in(const Reports& reports);

  /// The app's versions or controls have changed.
  void on_change(const std::string& app);
  /// A follower has something to report.
  void on_news(AppNumber app);
  /// As `SlotExchange::on_lost`.
  void on_lost(const ServedAppPtr& app, PartitionId partition, Time back_at) {
    slots_.on_lost(app, partition, back_at);
  }

 private:
  struct Member {
    struct Held {
      VersionPtr pin;
      std::uint64_t offered = 0;  ///< The last exchange that offered it.
    };
    FollowerLink* link = nullptr;  ///< Null once it is removed.
    bool is_shard = false;
    std::map<std::uint64_t, Held> versions;
    std::map<std::uint64_t, std::uint64_t> active_requests;  ///< As it last reported them.
    AdmittedLoad admitted;                                   ///< The same.
    Time oldest_call = never;                                ///< The same.
    bool has_reported = false;
    std::map<std::uint64_t, std::function<void(Reports)>> waiting;  ///< By exchange.
  };
  using MemberPtr = std::shared_ptr<Member>;
  struct Followed {
    std::vector<MemberPtr> members;
    bool has_shards = false;
    bool has_had_news = false;
    bool is_due = false;  ///< A timer will begin an exchange.
  };

  [[nodiscard]] bool uses_shards(const ServedApp& app) const;
  /// Returns whether that has changed.
  bool judge_calls(ServedApp& app) const;
  std::shared_ptr<Followed> followed(const ServedApp& app);
  void exchange(const ServedAppPtr& app, const FollowerQuestion& question, bool only_with_shards,
                std::function<void(Reports)> done);
  /// Other nodes get theirs at every `limits::exchange_pause`, so they join in only if the app has
  /// slots, which must move sooner.
  void exchange_after(AppNumber app, Duration delay);
  /// Has the end of an exchange confirm the slots that its terms have closed.
  std::function<void(Reports)> confirming(const ServedAppPtr& app, const Followed& state,
                                          std::uint64_t exchange,
                                          std::function<void(Reports)> done);
  /// `member` must have the exchange among those that are `waiting`.
  void send(const ServedAppPtr& app, const MemberPtr& member, std::uint64_t exchange,
            FollowerTerms terms);
  /// Replaces what the app has counted of the member.
  void recount(ServedApp& app, Member& member, const FollowerReport& report) const;
  /// Once all have reported, each keeps only the app's `inherited` versions that it uses.
  void share_out_inherited(ServedApp& app);
  void take(ServedApp& app, Member& member, std::uint64_t exchange, const FollowerReport& report);

  const ServiceContext& context_;
  const AppTable& apps_;
  SlotExchange& slots_;
  const OnEnds on_ends_;
  std::uint64_t exchanges_ = 0;
  std::vector<FollowerLink*> shards_;
  std::map<AppNumber, std::shared_ptr<Followed>> followed_;
};

}  // namespace sakia::impl
