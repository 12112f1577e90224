#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/partitions/messages.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// The home's side of partitions. It tells followers how each app stands, keeps the versions that
/// they use, and adds their figures to the app's. An app with no traffic costs nothing.
class Followers {
 public:
  using Reports = std::vector<FollowerReport>;
  /// Counts ends towards the watch on a rollout.
  using OnEnds = std::function<void(const EndKind& kind, const RequestCounts& ends)>;

  Followers(const ServiceContext& context, const AppTable& apps, OnEnds on_ends)
      : context_{context}, apps_{apps}, on_ends_{std::move(on_ends)} {}

  /// A shard of this node, which follows every app. Before the first app is loaded.
  void add_shard(FollowerLink& shard) { shards_.push_back(&shard); }
  [[nodiscard]] bool is_empty() const { return shards_.empty(); }

  /// Calls `done` once all have the app's terms as they are now, and their figures are in the
  /// app's. With no follower, that is at once.
  void exchange(const ServedAppPtr& app, const FollowerQuestion& question,
                std::function<void(Reports)> done);
  Async<Reports> ask(ServedAppPtr app, FollowerQuestion question = {});
  /// The same for every app that has had requests at a follower, or only for the filter's.
  void gather(const FollowerQuestion& question, std::function<void(Reports)> done);

  /// The app's versions or controls have changed.
  void on_change(const std::string& app);
  /// A follower has something to report.
  void on_news(AppNumber app);

 private:
  struct Member {
    struct Held {
      VersionPtr pin;
      std::uint64_t offered = 0;  ///< The last exchange that offered it.
    };
    FollowerLink* link = nullptr;
    std::map<std::uint64_t, Held> versions;
    std::map<std::uint64_t, std::uint64_t> active_requests;  ///< As it last reported them.
  };
  struct Followed {
    std::vector<Member> members;
    std::uint64_t exchanges = 0;
    bool has_had_news = false;
    bool is_due = false;  ///< A timer will begin an exchange.
  };

  std::shared_ptr<Followed> followed(const ServedApp& app);
  void exchange_after(AppNumber app, Duration delay);
  void take(ServedApp& app, Member& member, std::uint64_t exchange, const FollowerReport& report);

  const ServiceContext& context_;
  const AppTable& apps_;
  const OnEnds on_ends_;
  std::vector<FollowerLink*> shards_;
  std::map<AppNumber, std::shared_ptr<Followed>> followed_;
};

}  // namespace sakia::impl
