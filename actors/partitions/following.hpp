#pragma once

#include "actors/deploys/app_updater.hpp"
#include "actors/partitions/followers.hpp"
#include "actors/requests/request_events.hpp"

#include <functional>
#include <utility>

namespace sakia::impl {

/// A follower's side of partitions. It makes the home's terms true in this shard, and reports back.
/// The first shard of a node that follows an app passes them on to the others, and reports for all.
class Following {
 public:
  using Answer = std::function<void(FollowerReport)>;

  /// `on_news` must have the home begin an exchange about that app soon.
  Following(const ServiceContext& context, AppTable& apps, LiveRequestTable& requests,
            RequestEvents& events, AppUpdater& updater, Followers& shards, SlotExchange& slots,
            std::function<void(AppNumber)> on_news)
      : context_{context},
        apps_{apps},
        requests_{requests},
        events_{events},
        updater_{updater},
        shards_{shards},
        slots_{slots},
        on_news_{std::move(on_news)} {}

  /// As `FollowerLink::exchange`, but `answer` is called on this shard's loop.
  void on_terms(FollowerTerms terms, Answer answer);
  /// The same with no report, for an app that it has.
  void adopt(const ServedAppPtr& app, FollowerTerms& terms);

 private:
  /// Adds this shard's activity and figures to what it has.
  void report(const ServedAppPtr& app, bool wants_activity, FollowerReport so_far, Answer answer);
  /// Keeps the app's versions paused while it has no terms.
  void watch_terms(const ServedAppPtr& app);
  [[nodiscard]] VersionPtr join(const OfferedVersion& offered) const;
  void warm(const ServedAppPtr& app, const OfferedVersion& offered, Answer answer);
  void remove(const ServedAppPtr& app, Answer answer);
  /// Drops the app's requests as they are, their events, and its storage.
  void close(const std::string& name);
  /// Forgets a request that the home retries, once it has ended here.
  void release(RequestId id);
  /// The same for all that the home could retry.
  void release_all(const ServedApp& app);

  const ServiceContext& context_;
  AppTable& apps_;
  LiveRequestTable& requests_;
  RequestEvents& events_;
  AppUpdater& updater_;
  Followers& shards_;
  SlotExchange& slots_;
  const std::function<void(AppNumber)> on_news_;
};

}  // namespace sakia::impl
