#include "actors/deploys/rollout_controller.hpp"

#include "actors/apps/app_reports.hpp"
#include "core/log.hpp"

namespace sakia::impl {

Async<AppSummary> RolloutController::promote(const ServedAppPtr& app, RolloutOptions options) {
  if (!app->current) refuse(app->not_loaded());
  StoredApp record = app->rollout.with_promotion(options, context_.now());
  const std::string hash = app->candidate->stored.hash;
  co_await updater_.store(*app, record);
  updater_.install(app, std::move(record));
  log(LogLevel::info,
      "the version " + hash + " takes " + std::to_string(options.percent) + "% of the traffic",
      {app->name()});
  co_return app_summary(context_, *app);
}

Async<AppSummary> RolloutController::roll_back(const ServedAppPtr& app, std::string reason) {
  StoredApp record = app->rollout.with_rollback(reason, context_.now());
  if (!app->candidate && app->previous) apps_.check_claims(app->name(), *app->previous);
  std::string text = "rolled back from the version " + record.rollout.last_rollback->version.hash +
                     " to " + record.versions.back().hash;
  if (!reason.empty()) text += ": " + reason;
  if (app->current) {
    co_await updater_.store(*app, record);
    updater_.install(app, std::move(record));
  } else {
    co_await starter_.start_stored(app, std::move(record), context_.admin);
  }
  log(reason.empty() ? LogLevel::info : LogLevel::warn, text, {app->name()});
  co_return app_summary(context_, *app);
}

void RolloutController::roll_back_soon(ServedAppPtr app, std::string reason) {
  if (context_.is_stopping()) return;
  const std::uint64_t version = app->rollout.newest();
  context_.strand.spawn(roll_back_failing(std::move(app), version, std::move(reason)));
}

Async<> RolloutController::roll_back_failing(ServedAppPtr app, std::uint64_t version,
                                             std::string reason) {
  const TurnQueue::Turn held = co_await updater_.turn();
  if (context_.is_stopping() || app->is_gone() || app->rollout.newest() != version) co_return;
  try {
    co_await roll_back(app, reason);
    ++app->rollbacks;
  } catch (const std::exception& error) {
    log(LogLevel::error, "cannot roll back, though " + reason + ": " + error.what(), {app->name()});
    app->rollout.reset_watch();
  }
}

}  // namespace sakia::impl
