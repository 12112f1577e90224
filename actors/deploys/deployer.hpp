#pragma once

#include "actors/deploys/rollout_controller.hpp"
#include "actors/partitions/followers.hpp"
#include "actors/requests/admitted_input.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Takes uploads, and makes each a version that has traffic. Deploys of one name take turns.
class Deployer {
 public:
  Deployer(const ServiceContext& context, const AppTable& apps, VersionCode& code,
           VersionLoader& loader, AppUpdater& updater, VersionReloader& reloader,
           AppStarter& starter, RolloutController& rollouts, Followers& followers)
      : context_{context},
        apps_{apps},
        code_{code},
        loader_{loader},
        updater_{updater},
        reloader_{reloader},
        starter_{starter},
        rollouts_{rollouts},
        followers_{followers} {}

  /// As `Service::admit_upload` and `Service::deploy`.
  [[nodiscard]] Answer<AdmittedInput> admit(std::string_view app);
  void deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply);

  [[nodiscard]] bool is_deploying(const std::string& app) const { return turns_.contains(app); }
  /// Whether no upload is admitted and unanswered.
  [[nodiscard]] bool is_idle() const { return uploads_->count == 0; }

 private:
  /// One deploy, as it goes on.
  struct Deploy {
    /// Freeing a large upload takes system calls, so it is not done on the loop.
    ~Deploy() {
      pool.post([files = std::move(files)] {});
    }

    ThreadPool& pool;
    std::string app;
    RolloutOptions options;
    std::vector<ObjectPtr> files;  ///< In a cluster, until they are stored with the app's record.
    AppStoragePtr storage;
    StoredVersion version;
  };

  Async<AppSummary> run(AdmittedInput upload, RolloutOptions options);
  /// Waits until this node serves that name, which it claims if nobody has.
  Async<AppStoragePtr> await_claim(const std::string& app);
  /// If a version with these files has traffic already, this gives it its share and describes the
  /// app. The current one gets its deleted triggers back.
  Async<std::optional<AppSummary>> deploy_again(const Deploy& deploy);
  Async<AppSummary> deploy_new(Deploy& deploy);
  Async<> check_sinks_of(const ServedVersion& version);
  Async<> check_fit(const Deploy& deploy, const ServedVersion& version);
  Async<AppSummary> put_in_service(Deploy& deploy, const std::vector<VersionPtr>& added);
  Async<> store_beside_current(const ServedAppPtr& app, const StoredApp& record, Deploy& deploy,
                               const ServedVersion& version);
  /// Gateways learn of routes from etcd. If that is away, they do so later.
  Async<> await_publication(const std::string& app, const ServedVersion& version);

  const ServiceContext& context_;
  const AppTable& apps_;
  VersionCode& code_;
  VersionLoader& loader_;
  AppUpdater& updater_;
  VersionReloader& reloader_;
  AppStarter& starter_;
  RolloutController& rollouts_;
  Followers& followers_;
  const std::shared_ptr<AdmissionCounter> uploads_ = std::make_shared<AdmissionCounter>();
  TurnQueue builds_{context_.strand, 4};    ///< Each may compile, and warm executors.
  std::map<std::string, TurnQueue> turns_;  ///< Of the names that are being deployed.
};

}  // namespace sakia::impl
