#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/requests/live_request.hpp"

#include <deque>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

namespace sakia::impl {

/// The requests in memory: those that run, those that have ended lately, and who waits for them.
class LiveRequestTable {
 public:
  /// The requests of one app that its store may not have.
  struct OfApp {
    std::vector<LiveRequest*> non_durable;  ///< Those that run and are not durable.
    std::deque<LivePtr> recent;             ///< In the order of their ends.
    std::uint64_t recent_size = 0;
    const AppStorage* storage = nullptr;
  };

  LiveRequestTable(const ServiceContext& context, const AppTable& apps)
      : context_{context}, apps_{apps} {}

  /// Null if it is not in memory, or has expired.
  [[nodiscard]] LivePtr find(RequestId id) const;
  /// As `find`, but it does not look at the clock.
  [[nodiscard]] LiveRequest* peek(RequestId id) const;
  /// Whether it is in memory, and cannot have been retried by another node unheard.
  [[nodiscard]] bool holds(RequestId id) const;
  [[nodiscard]] const OfApp& of(const ServedApp& app) const;
  [[nodiscard]] std::set<RequestId> ids_of(const ServedApp& app) const;
  /// The start of the app's oldest visit or running request that is not durable, or `never`.
  [[nodiscard]] Time oldest_call(const ServedApp& app) const;
  [[nodiscard]] std::uint64_t active() const { return active_; }
  /// Adds the app's name and the time of expiry. None if it has expired or the app has gone.
  [[nodiscard]] std::optional<RequestSummary> summary_of(const RequestHead& head) const;

  /// Adds a request that is about to be given to the node, under the version that its head names.
  /// Returns false if its app has been deleted, or has moved.
  bool add(const LivePtr& request);
  /// Moves a request that has ended among the recent ones, and returns its version.
  VersionPtr finish(const LivePtr& request, const std::vector<ObjectPtr>& replies);
  /// For a request that has ended.
  void erase(RequestId id) { requests_.erase(id); }
  /// Forgets the ended requests of an app that is being deleted.
  void forget_ended(const ServedApp& app);
  /// Closes a claimed app's storage, forgets its requests, and answers those who wait for them.
  void close(AppStorage& storage);

  /// Has `wake` called at the end of a running request, or with null after `wait`, which may be
  /// `Duration::max()`. If too many wait, `reply` is refused. Returns false, and calls neither, if
  /// nobody may wait any more.
  template <class T>
  bool watch(const LivePtr& request, Duration wait, LiveRequest::Wake wake, const Reply<T>& reply) {
    if (context_.phase >= ServicePhase::drained) return false;
    if (auto refusal = add_waiter(request, wait, std::move(wake))) reply(std::move(*refusal));
    return true;
  }
  /// Answers all who wait.
  void release_all();

  /// One retry or deletion at a time may rewrite an ended request. False if another is under way.
  bool begin_rewrite(RequestId id) { return rewrites_.insert(id).second; }
  void end_rewrite(RequestId id) { rewrites_.erase(id); }
  [[nodiscard]] const std::set<RequestId>& rewrites() const { return rewrites_; }

 private:
  std::optional<Refusal> add_waiter(const LivePtr& request, Duration wait, LiveRequest::Wake wake);
  /// None while it runs or is kept.
  [[nodiscard]] std::optional<Time> expiry_of(const RequestSummary& request) const;
  void forget_oldest(OfApp& app);

  const ServiceContext& context_;
  const AppTable& apps_;
  std::unordered_map<RequestId, LivePtr, RequestIdHash> requests_;
  std::unordered_map<AppNumber, OfApp> by_app_;
  const OfApp none_{};
  std::uint64_t active_ = 0;
  std::uint64_t waiter_count_ = 0;
  std::set<RequestId> rewrites_;
};

}  // namespace sakia::impl
