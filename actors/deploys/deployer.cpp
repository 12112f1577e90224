#include "actors/deploys/deployer.hpp"

#include "actors/apps/app_reports.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl {
namespace {

/// Between two looks at what the cluster knows.
constexpr Duration cluster_poll_time = std::chrono::milliseconds{5};

}  // namespace

Answer<AdmittedInput> Deployer::admit(std::string_view app) {
  if (context_.phase != ServicePhase::serving) return server_is_stopping();
  const AppStoragePtr storage = apps_.find_storage(app);
  if (storage && (storage->is_leaving || storage->is_follower)) return app_has_moved(app);
  if (storage && storage->is_sure()) {
    if (auto refusal = storage->write_refusal()) return std::move(*refusal);
  } else if (!context_.cluster->would_own(std::string{app})) {
    return app_has_moved(app);
  }
  if (uploads_->count >= limits::uploads) {
    return at_limit(std::to_string(limits::uploads) + " deploys are under way");
  }
  return AdmittedInput{{.app = std::string{app},
                        .store = context_.scratch,
                        .permit = Permit{uploads_},
                        .most_objects = limits::app_files,
                        .most_bytes = limits::app_size}};
}

void Deployer::deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply) {
  options.watch = options.watch.value_or(limits::watch_time);
  auto finish = [this, app = upload.terms().app, reply = std::move(reply)](auto answer) {
    if (const auto turns = turns_.find(app); turns != turns_.end() && turns->second.is_empty()) {
      turns_.erase(turns);
      if (context_.cluster != nullptr) context_.cluster->on_change();
    }
    reply(std::move(answer));
  };
  context_.answer(run(std::move(upload), options), std::move(finish));
}

Async<AppSummary> Deployer::run(AdmittedInput upload, RolloutOptions options) {
  Deploy deploy{context_.readers, upload.terms().app, options, upload.take_objects()};
  TurnQueue& turns = turns_.try_emplace(deploy.app, context_.strand).first->second;
  const TurnQueue::Turn held = co_await turns.take();
  const TurnQueue::Turn building = co_await builds_.take();
  if (context_.phase >= ServicePhase::drained) refuse(server_is_stopping());
  co_await context_.strand.run(context_.builders,
                               [&] { deploy.version.hash = check_upload(deploy.files); });
  deploy.storage = co_await await_claim(deploy.app);
  std::optional<AppSummary> summary = co_await deploy_again(deploy);
  if (summary) co_return std::move(*summary);

  deploy.version.number = ++deploy.storage->last_deployment;
  Refusal refusal;
  try {
    summary = co_await deploy_new(deploy);
    co_return std::move(*summary);
  } catch (const std::exception&) {
    refusal = current_refusal();
  }
  co_await context_.strand.run(context_.readers, [&] { code_.remove(deploy.version.number); });
  refuse(deploy.storage->unless_moved(refusal));
}

Async<AppStoragePtr> Deployer::await_claim(const std::string& app) {
  const Duration deadline = uptime() + limits::claim_time;
  for (;;) {
    const AppStoragePtr storage = apps_.find_storage(app);
    if (storage && storage->is_sure() && !storage->is_follower) co_return storage;
    if (context_.phase >= ServicePhase::drained) refuse(server_is_stopping());
    if (uptime() >= deadline) {
      throw Refused{Refusal::Kind::unavailable, "this node has not got the app " + quote(app) +
                                                    " in " + format_duration(limits::claim_time) +
                                                    "; try again"};
    }
    context_.cluster->want(app);
    co_await context_.strand.sleep(cluster_poll_time);
  }
}

Async<std::optional<AppSummary>> Deployer::deploy_again(const Deploy& deploy) {
  const TurnQueue::Turn held = co_await updater_.turn();
  const ServedAppPtr app = apps_.find(deploy.app);
  if (!app || !app->current) co_return std::nullopt;
  const std::string& hash = deploy.version.hash;
  const bool is_candidate = app->candidate && app->candidate->stored.hash == hash;
  if (!is_candidate && app->current->stored.hash != hash) co_return std::nullopt;
  if (const auto refusal = apps_.misdirection(deploy.app)) refuse(*refusal);
  if (is_candidate) {
    co_await rollouts_.promote(app, deploy.options);
  } else {
    if (app->candidate && deploy.options.percent == 100) co_await rollouts_.roll_back(app, "");
    Controls controls = app->record().controls;
    if (!controls.deleted_triggers.empty()) {
      controls.deleted_triggers.clear();
      co_await updater_.set_controls(*app, std::move(controls));
    }
  }
  co_return app_summary(context_, *app);
}

Async<AppSummary> Deployer::deploy_new(Deploy& deploy) {
  const CodeName name{deploy.app, deploy.version.number, deploy.version.hash};
  std::shared_ptr<void> cached;
  std::vector<VersionPtr> added;
  co_await context_.strand.run(context_.builders, [&] {
    cached = code_.add(name, deploy.files);
    if (context_.cluster == nullptr) deploy.files.clear();
    added.push_back(code_.load(context_.node, deploy.app, deploy.version));
  });
  const ServedVersion& version = *added.front();
  co_await loader_.unload_on_failure(check_sinks_of(version), added);
  VersionPtr old;
  if (const ServedAppPtr app = apps_.find(deploy.app)) old = app->current;
  co_await loader_.unload_on_failure(loader_.warm_up(version, std::move(old)), added);
  co_await followers_.warm_shards(deploy.app, version);
  AppSummary summary = co_await put_in_service(deploy, added);
  if (!summary.unloaded.empty()) context_.strand.spawn(reloader_.try_now(version.app));
  co_await await_publication(deploy.app, version);
  co_return summary;
}

Async<> Deployer::check_sinks_of(const ServedVersion& version) {
  if (version.handle.plan->sinks.empty()) co_return;
  co_await context_.strand.run(context_.builders,
                               [&] { context_.node.check_sinks(version.handle.plan); });
}

Async<> Deployer::check_fit(const Deploy& deploy, const ServedVersion& version) {
  if (deploy.storage->is_closed) refuse(app_has_moved(deploy.app));
  apps_.check_claims(deploy.app, version);
  co_return;
}

Async<AppSummary> Deployer::put_in_service(Deploy& deploy, const std::vector<VersionPtr>& added) {
  const VersionPtr& version = added.front();
  const TurnQueue::Turn held = co_await updater_.turn();
  co_await loader_.unload_on_failure(check_fit(deploy, *version), added);
  ServedAppPtr app = apps_.find(deploy.app);
  if (!app) {
    StoredApp first{AppNumber{deploy.version.number}, deploy.app};
    app = std::make_shared<ServedApp>(deploy.storage, std::move(first));
  }
  version->stored.deployed_at = context_.now();
  StoredApp record = app->rollout.with_version(version->stored, deploy.options);
  if (app->current) {
    co_await loader_.unload_on_failure(store_beside_current(app, record, deploy, *version), added);
    updater_.install(app, std::move(record), added);
  } else {
    co_await starter_.start(app, std::move(record), version, std::move(deploy.files),
                            context_.admin);
  }
  std::string text = "deployed the version " + deploy.version.hash;
  if (app->candidate) text += " to " + std::to_string(deploy.options.percent) + "% of the traffic";
  log(LogLevel::info, text, {deploy.app});
  co_return app_summary(context_, *app);
}

Async<> Deployer::store_beside_current(const ServedAppPtr& app, const StoredApp& record,
                                       Deploy& deploy, const ServedVersion& version) {
  co_await loader_.open_collections(app, version, context_.admin);
  co_await updater_.store(*app, record, std::move(deploy.files));
}

Async<> Deployer::await_publication(const std::string& app, const ServedVersion& version) {
  const Duration deadline = uptime() + limits::publication_time;
  while (context_.cluster != nullptr && !context_.is_stopping() && uptime() < deadline &&
         !context_.cluster->shows(app, version.routes->claims())) {
    co_await context_.strand.sleep(cluster_poll_time);
  }
}

}  // namespace sakia::impl
