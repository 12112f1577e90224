#pragma once

#include "actors/deploys/app_updater.hpp"
#include "actors/requests/request_queries.hpp"
#include "actors/requests/stored_requests.hpp"

#include <memory>

namespace sakia::impl {

/// Looks after older versions that cannot be loaded while requests wait for them.
class VersionReloader {
 public:
  VersionReloader(const ServiceContext& context, const AppTable& apps,
                  const LiveRequestTable& requests, const RequestQueries& queries,
                  StoredRequests& stored, VersionLoader& loader, AppUpdater& updater)
      : context_{context},
        apps_{apps},
        requests_{requests},
        queries_{queries},
        stored_{stored},
        loader_{loader},
        updater_{updater} {}

  /// Tries once to load each of them, and resumes the requests of those that load.
  Async<> try_now(ServedAppPtr app);
  /// Does that after `pause`, and then ever more rarely, until none is left.
  void keep_trying(const std::weak_ptr<ServedApp>& app, Duration pause);
  /// Cancels the request, if it waits for its code.
  Async<Done> cancel_if_waiting(AppStoragePtr storage, RequestId id);

 private:
  Async<> try_and_repeat(ServedAppPtr app, Duration pause);
  /// If the current version has the same files, the requests go on with that.
  Async<> reload(const ServedAppPtr& app, const StoredVersion& stored);
  /// Reads the requests that wait for `hash`, for `version`.
  Async<> read_waiting(const ServedAppPtr& app, const std::string& hash,
                       const ServedVersion& version, StoredRequests::Resumable& found);

  const ServiceContext& context_;
  const AppTable& apps_;
  const LiveRequestTable& requests_;
  const RequestQueries& queries_;
  StoredRequests& stored_;
  VersionLoader& loader_;
  AppUpdater& updater_;
};

}  // namespace sakia::impl
