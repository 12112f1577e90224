#pragma once

#include "actors/deploys/app_starter.hpp"

#include <string>

namespace sakia::impl {

/// Carries out the promotions and rollbacks that an app's `Rollout` decides on.
class RolloutController {
 public:
  RolloutController(const ServiceContext& context, const AppTable& apps, AppUpdater& updater,
                    AppStarter& starter)
      : context_{context}, apps_{apps}, updater_{updater}, starter_{starter} {}

  // These two need the updater's turn.

  Async<AppSummary> promote(const ServedAppPtr& app, RolloutOptions options);
  /// `reason` is empty for a user's.
  Async<AppSummary> roll_back(const ServedAppPtr& app, std::string reason);

  /// Rolls the newest version back, if it is still the newest when the turn comes.
  void roll_back_soon(ServedAppPtr app, std::string reason);

 private:
  Async<> roll_back_failing(ServedAppPtr app, std::uint64_t version, std::string reason);

  const ServiceContext& context_;
  const AppTable& apps_;
  AppUpdater& updater_;
  AppStarter& starter_;
};

}  // namespace sakia::impl
