#pragma once

#include "actors/partitions/followers.hpp"
#include "actors/partitions/group_router.hpp"
#include "actors/partitions/trigger_feeder.hpp"
#include "actors/requests/admitted_input.hpp"
#include "actors/requests/idempotency_keys.hpp"
#include "actors/requests/key_reader.hpp"
#include "actors/requests/request_events.hpp"

#include <optional>
#include <unordered_map>

namespace sakia::impl {

/// Starts the requests of this node's apps: calls, puts into an app, and retries.
class RequestStarter {
 public:
  RequestStarter(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
                 RequestQueries& queries, RequestEvents& events, Followers& followers,
                 GroupRouter& groups, TriggerFeeder& feeder)
      : context_{context},
        apps_{apps},
        requests_{requests},
        queries_{queries},
        events_{events},
        followers_{followers},
        groups_{groups},
        feeder_{feeder} {}

  /// As `Service::call`.
  std::optional<RequestId> call(AdmittedInput input, Reply<RequestResult> reply,
                                GroupRouter::OnRunning on_running = {});
  /// The same, once it is known that this shard may.
  std::optional<RequestId> call_here(AdmittedInput input, Reply<RequestResult> reply);
  /// Stores an async call in one write with its schedule's new position, and then answers.
  void start_tick(AdmittedInput input, SchedulePosition position, Reply<RequestId> reply);
  void retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply);
  /// As `KeyReader::look_up`.
  void look_up_key(const ServedAppPtr& app, std::string key, Reply<KeyReader::Found> reply) {
    key_reader_.look_up(app, std::move(key), std::move(reply));
  }

 private:
  /// A request that has not been given to the node yet.
  struct Start {
    VersionPtr version;  ///< A pin.
    LivePtr request;
    CheckpointPtr checkpoint;
    std::uint64_t kept_size = 0;  ///< Of a retry: what it took of its app's quota for late objects.
    std::optional<SchedulePosition> schedule{};  ///< Of a tick.
    std::shared_ptr<void> hold{};                ///< From `TriggerFeeder::hold_for`.
  };

  [[nodiscard]] Start start_of(AdmittedInput& input) const;
  /// Returns false if its app has been deleted, or has moved.
  bool launch(Start& start);
  /// Stores a request, and only then launches it, so that one which is refused has not run.
  void store_and_launch(Start start, RequestWrite write, Reply<RequestId> reply);

  void call_with_key(Start start, IdempotencyKeys::Call call);
  /// Another shard has stored the key since it was looked up.
  void settle_lost_key(const ServedAppPtr& app, const std::string& key);
  void settle_key(const ServedApp& app, const std::string& key, Answer<StoredKey> owner);
  /// Has a keyed call that is not async wait for the result of its key's request.
  Reply<RequestId> await_result(AppStoragePtr storage, Reply<RequestResult> reply);

  /// Reads an ended request back, for its app's current version.
  Async<std::pair<Start, RequestWrite>> start_of_retry(AppStoragePtr storage, RequestId id,
                                                       Duration timeout);
  /// Calls `done` once a retry that has been launched stands in the followers' lines too.
  void after_joining_lines(const ServedAppPtr& app, const AppHandle& version, RequestId id,
                           std::function<void()> done);
  /// Throws `Refused` if the request cannot be retried.
  [[nodiscard]] VersionPtr version_for_retry(RequestId id,
                                             const std::optional<RequestHead>& stored) const;

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  RequestQueries& queries_;
  RequestEvents& events_;
  Followers& followers_;
  GroupRouter& groups_;
  TriggerFeeder& feeder_;
  KeyReader key_reader_{context_, requests_};
  std::unordered_map<const ServedApp*, IdempotencyKeys> keys_;  ///< Of apps with an open key.
};

}  // namespace sakia::impl
