#pragma once

#include "actors/deploys/app_updater.hpp"
#include "actors/partitions/messages.hpp"
#include "actors/requests/request_events.hpp"

#include <functional>
#include <utility>

namespace sakia::impl {

/// A follower's side of partitions. It makes the home's terms true in this shard, and reports back.
class Following {
 public:
  using Answer = std::function<void(FollowerReport)>;

  /// `on_news` must have the home begin an exchange about that app soon.
  Following(const ServiceContext& context, AppTable& apps, LiveRequestTable& requests,
            RequestEvents& events, AppUpdater& updater, std::function<void(AppNumber)> on_news)
      : context_{context},
        apps_{apps},
        requests_{requests},
        events_{events},
        updater_{updater},
        on_news_{std::move(on_news)} {}

  /// As `FollowerLink::exchange`, but `answer` is called on this shard's loop.
  void on_terms(FollowerTerms terms, Answer answer);
  /// The same with no report, for an app that it has.
  void adopt(const ServedAppPtr& app, FollowerTerms& terms);
  /// Forgets a request that the home retries, once it has ended here.
  void release(RequestId id);
  /// The same for all that the home could retry.
  void release_all(AppNumber number);

 private:
  void remove(const ServedAppPtr& app, Answer answer);

  const ServiceContext& context_;
  AppTable& apps_;
  LiveRequestTable& requests_;
  RequestEvents& events_;
  AppUpdater& updater_;
  const std::function<void(AppNumber)> on_news_;
};

}  // namespace sakia::impl
