#pragma once

#include "actors/deploys/version_reloader.hpp"
#include "actors/requests/child_expiry.hpp"

#include <set>
#include <vector>

namespace sakia::impl {

/// Starts apps that have no version in the node, with all that they have in the store: at a
/// server's start, a take-over, a first deploy, and a deploy or rollback of an app that could not
/// be loaded.
class AppStarter {
 public:
  AppStarter(const ServiceContext& context, AppTable& apps, StoredRequests& stored,
             VersionCode& code, VersionLoader& loader, AppUpdater& updater,
             VersionReloader& reloader, GateRecords& gates, ChildOutbox& outbox,
             ChildExpiry& expiry)
      : context_{context},
        apps_{apps},
        stored_{stored},
        code_{code},
        loader_{loader},
        updater_{updater},
        reloader_{reloader},
        gates_{gates},
        outbox_{outbox},
        expiry_{expiry} {}

  /// On a server alone: starts the apps of the data folder. One that cannot be loaded shows why.
  Async<> recover_all();
  /// The same for the app of a claim. After `Outage` it may be in the table, and is not loaded.
  Async<> take_over(const AppStoragePtr& storage, ThreadPool& pool);

  // These need the updater's turn, unless nothing else can change the app yet.

  /// Loads the last version of `record`, and starts the app with it.
  Async<> start_stored(const ServedAppPtr& app, StoredApp record, ThreadPool& pool);
  /// `current` is the last version of `record`, and is unloaded if this throws. `new_files` are its
  /// files, if they are yet to be stored.
  Async<> start(const ServedAppPtr& app, StoredApp record, VersionPtr current,
                std::vector<ObjectPtr> new_files, ThreadPool& pool);

 private:
  struct Startup;

  /// Adds the storage's apps to the table, unloaded, and takes up what it has beside their
  /// requests.
  Async<std::vector<ServedAppPtr>> add_stored_apps(const AppStoragePtr& storage, ThreadPool& pool);
  Async<> recover(ServedAppPtr app, ThreadPool& pool);
  /// All that can fail, before anything is installed.
  Async<> prepare(const ServedAppPtr& app, Startup& startup, ThreadPool& pool);
  /// Fails the requests on which a plug-in has crashed the server.
  Async<> fail_crashed_requests(ServedApp& app, ThreadPool& pool);

  const ServiceContext& context_;
  AppTable& apps_;
  StoredRequests& stored_;
  VersionCode& code_;
  VersionLoader& loader_;
  AppUpdater& updater_;
  VersionReloader& reloader_;
  GateRecords& gates_;
  ChildOutbox& outbox_;
  ChildExpiry& expiry_;
};

}  // namespace sakia::impl
