#include "actors/service/service.hpp"

#include "actors/apps/app_reports.hpp"
#include "actors/apps/rollout_checks.hpp"
#include "actors/divisible.hpp"
#include "actors/requests/request_listing.hpp"
#include "actors/service/owned_app.hpp"
#include "actors/service/shard_parts.hpp"
#include "core/log.hpp"
#include "core/units.hpp"
#include "net/run_on.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace sakia::impl {
namespace {

/// Holds an answer back until no shard lets in a call under the app's former terms.
template <class T>
Reply<T> once_followed(ShardParts& parts, std::string_view name, Reply<T> reply) {
  return [&parts, name = std::string{name}, reply = std::move(reply)](Answer<T> answer) {
    const ServedAppPtr app = parts.apps.find(name);
    const auto finish = [&parts, app, reply, answer](const Followers::Reports& /*reports*/) {
      // A home that has given the app up no longer hears from its followers.
      const bool has_left = app ? app->storage->is_closed && !app->storage->others.empty()
                                : parts.context.cluster != nullptr;
      if (!has_left || std::holds_alternative<Refusal>(answer)) return reply(answer);
      parts.strand.after(GrantedLease::longest, [reply, answer] { reply(answer); });
    };
    app ? parts.followers.exchange(app, {}, finish) : finish({});
  };
}

}  // namespace

/// Makes a server's shards, and stops them together.
struct Service::Shards {
  Shards(ServiceOptions options, Ownership* cluster) : common{std::move(options), cluster} {}
  Shards(const Shards&) = delete;

  ~Shards() {
    if (parts.empty()) return;
    for (const auto& shard : parts) shard->enter(ServicePhase::stopping);
    // The home's coroutines may wait for the others.
    for (const auto& shard : parts) shard->strand.finish();
    for (const auto& shard : parts) {
      run_on(shard->node->loop(), [&] { shard->phase = ServicePhase::stopped; });
    }
    for (const auto& [name, storage] : parts.front()->apps.storages()) storage->journal.stop();
    // After the answers to the journal's last writes.
    for (const auto& shard : parts) shard->enter(ServicePhase::stopped);
    for (const auto& shard : parts) shard->strand.close();
    for (auto shard = parts.rbegin(); shard != parts.rend(); ++shard) (*shard)->node.reset();
    while (!parts.empty()) parts.pop_back();
  }

  ShardParts& add() {
    ShardParts* first = parts.empty() ? nullptr : parts.front().get();
    return *parts.emplace_back(std::make_unique<ShardParts>(common, pools, addresses, first));
  }

  CommonParts common;
  ServicePools pools{common.options.shards};
  std::vector<ShardAddress> addresses;
  std::vector<std::unique_ptr<ShardParts>> parts;
  std::vector<std::unique_ptr<Service>> followers;
};

Service::Service(ServiceOptions options, Ownership* cluster) {
  ::unsetenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): nothing reads it meanwhile
  shards_ = std::make_unique<Shards>(std::move(options), cluster);
  parts_ = &shards_->add();
  while (shards_->parts.size() < shard_count()) {
    shards_->followers.push_back(std::make_unique<Service>(shards_->add()));
  }
  if (cluster != nullptr) return;
  parts_->strand.wait(parts_->app_starter.recover_all());
  // They have then heard of every app.
  for (const auto& follower : shards_->followers) {
    follower->strand().wait(follower->strand().sleep({}));
  }
}

Service::Service(ShardParts& parts) : parts_{&parts} {}

Service::~Service() = default;

Node& Service::node() { return *parts_->node; }
Strand& Service::strand() { return parts_->strand; }
CodeCache& Service::code() { return parts_->common.code.cache(); }
const std::filesystem::path& Service::data_folder() const { return parts_->common.folder; }

std::size_t Service::shard_count() const { return parts_->common.options.shards; }
std::size_t Service::shard_index() const { return parts_->index; }
Service& Service::shard(std::size_t index) {
  return index == 0 ? *this : *shards_->followers.at(index - 1);
}

bool Service::takes_calls(std::string_view app) const { return parts_->takes_calls(app); }

bool Service::is_spread(std::string_view app) {
  const ServedAppPtr found = parts_->apps.find(app);
  if (!found) return false;
  return parts_->home == nullptr ? parts_->followers.spreads_over_shards(found)
                                 : found->takes_calls();
}

bool Service::keeps_puts(std::string_view app, std::string_view bucket) const {
  const ServedAppPtr found = parts_->apps.find(app);
  return found && std::ranges::any_of(found->versions, [&](const VersionPtr& version) {
           const Plan& plan = *version->handle.plan;
           return std::ranges::any_of(plan.triggers, [&](const TriggerPlan& trigger) {
             return is_across_requests(trigger) && plan.buckets[trigger.bucket].name == bucket;
           });
         });
}

std::size_t Service::shard_of(RequestId id) const { return parts_->shard_of(id); }
bool Service::holds(RequestId id) const { return parts_->holds(id); }

bool Service::holds_events(RequestId id) const {
  // Another node may have retried the request unheard.
  return holds(id) || (parts_->events.has(id) && !parts_->apps.follows_app_of(id));
}

bool Service::holds_for_retry(RequestId id) const {
  const LivePtr request = parts_->requests.find(id);
  return parts_->home == nullptr || (request && !request->head.summary.is_retryable);
}

void Service::refresh(std::function<void()> done) {
  parts_->followers.gather({.patience = limits::figures_time},
                           [done = std::move(done)](const auto&) { done(); });
}

void Service::drain_until(Duration deadline) {
  // Work that is on its way between the node's actors shows in no count, so it looks several times.
  constexpr int enough_looks = 3;
  int quiet_looks = 0;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds{5})) {
    ++quiet_looks;
    for (const auto& parts : shards_->parts) {
      run_on(parts->node->loop(), [&] {
        parts->phase = ServicePhase::draining;
        if (!parts->is_at_rest()) quiet_looks = 0;
      });
    }
    if (quiet_looks == enough_looks || uptime() >= deadline) break;
  }
  for (const auto& parts : shards_->parts) parts->enter(ServicePhase::drained);
  if (quiet_looks > 0) return;
  log(LogLevel::warn, "requests still run after " +
                          format_duration(parts_->common.options.drain_time) +
                          "; the durable ones go on at the next start");
}

std::string Service::unhealthy_reason() const {
  if (parts_->phase != ServicePhase::serving) return server_is_stopping().detail;
  if (parts_->common.cluster != nullptr) return parts_->common.cluster->unhealthy_reason();
  return parts_->apps.storages().begin()->second->journal.unhealthy_reason();
}

ServerStatus Service::status() const {
  ServerStatus status{parts_->common.started_at, parts_->node->status(), apps()};
  status.node.active_requests = 0;
  for (const AppSummary& app : status.apps) status.node.active_requests += app.active_requests;
  if (parts_->common.options.node.cluster) status.cluster = parts_->node->cluster_counts();
  status.clock_lag = clock_lag();
  return status;
}

Metrics Service::metrics() const {
  Metrics metrics{.journal = parts_->apps.journal_metrics()};
  for (const auto& [name, app] : parts_->apps.all()) {
    if (!app->storage->is_follower) metrics.apps.push_back(app_metrics(*app));
  }
  return metrics;
}

Duration Service::clock_lag() const { return parts_->shown_lag.of(parts_->common.clock.clock()); }

std::shared_ptr<const RoutingTable> Service::routing_table(std::string_view app) const {
  return parts_->endpoints.routing_table(app);
}

bool Service::has_routing_table(std::string_view app) const {
  return parts_->common.options.node.cluster->routing_tables->find(app) != nullptr;
}

bool Service::has_foreign_edge_requests() const { return parts_->endpoints.has_edge_requests(); }

LocalChildHost& Service::child_host() { return parts_->child_host; }

void Service::reach_children_with(ChildHost* remote) { parts_->children.reach_with(remote); }

void Service::reach_followers_with(TermsCarrier* carrier) {
  parts_->node_followers.reach_with(carrier);
}

void Service::take_terms(std::string_view terms, Reply<std::string> reply) {
  parts_->terms_receiver.on_terms(terms, std::move(reply));
}

bool Service::follows(std::string_view app) const {
  const ServedAppPtr found = parts_->apps.find(app);
  return found && found->follower && found->takes_calls() && !found->storage->is_leaving;
}

TrafficMeter& Service::traffic() { return parts_->common.traffic; }

std::unique_ptr<OwnedApp> Service::new_owned_app() {
  ShardParts& parts = *parts_;
  return std::make_unique<OwnedApp>(parts.context, parts.apps, parts.requests, parts.updater,
                                    parts.app_starter, parts.deployer, parts.gates, parts.followers,
                                    parts.node_followers, parts.terms_receiver);
}

Answer<AdmittedInput> Service::admit_upload(std::string_view app) {
  return parts_->deployer.admit(app);
}

void Service::deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply) {
  reply = once_followed(*parts_, upload.terms().app, std::move(reply));
  parts_->deployer.deploy(std::move(upload), options, std::move(reply));
}

void Service::promote(std::string_view name, RolloutOptions options, Reply<AppSummary> reply) {
  parts_->updater.change(
      name, once_followed(*parts_, name, std::move(reply)),
      [this, options](const ServedAppPtr& app) { return parts_->rollouts.promote(app, options); });
}

void Service::roll_back(std::string_view name, Reply<AppSummary> reply) {
  parts_->updater.change(
      name, once_followed(*parts_, name, std::move(reply)),
      [this](const ServedAppPtr& app) { return parts_->rollouts.roll_back(app, {}); });
}

std::vector<AppSummary> Service::apps() const {
  std::vector<AppSummary> summaries;
  for (const auto& [name, app] : parts_->apps.all()) {
    if (!parts_->apps.misdirection(name)) summaries.push_back(app_summary(parts_->context, *app));
  }
  return summaries;
}

void Service::describe_app(std::string_view name, Reply<AppDetails> reply) {
  parts_->app_admin.describe(name, std::move(reply));
}

void Service::pause_app(std::string_view name, bool is_paused, Reply<AppSummary> reply) {
  parts_->app_admin.pause(name, is_paused, once_followed(*parts_, name, std::move(reply)));
}

void Service::delete_app(std::string_view name, Reply<Done> reply) {
  parts_->app_admin.remove(name, std::move(reply));
}

void Service::pause_trigger(std::string_view name, std::string_view trigger_name, bool is_paused,
                            Reply<TriggerSummary> reply) {
  parts_->app_admin.pause_trigger(name, trigger_name, is_paused,
                                  once_followed(*parts_, name, std::move(reply)));
}

void Service::delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply) {
  parts_->app_admin.delete_trigger(name, trigger, once_followed(*parts_, name, std::move(reply)));
}

void Service::drain_app(std::string_view name, std::optional<Duration> timeout, Reply<Done> reply) {
  parts_->app_admin.drain(name, timeout, std::move(reply));
}

void Service::set_secret(SecretName secret, std::string value, Reply<Done> reply) {
  parts_->secret_admin.set(std::move(secret), std::move(value), std::move(reply));
}

void Service::delete_secret(SecretName secret, Reply<Done> reply) {
  parts_->secret_admin.remove(std::move(secret), std::move(reply));
}

std::vector<SecretName> Service::secrets(const std::optional<std::string>& app) const {
  return parts_->common.secrets.names(app);
}

const SecretKey* Service::secret_key() const { return parts_->common.options.secret_key.get(); }

void Service::see_secrets(const SealedSecrets& stored) {
  for (const std::string& app : parts_->common.secrets.see(stored))
    node().renew_secrets(app, [] {});
}

void Service::list_rows(std::string_view app, std::string_view collection, RowQuery query,
                        Reply<std::string> reply) {
  parts_->context.answer(
      parts_->rows.list(std::string{app}, std::string{collection}, std::move(query), clock_lag()),
      std::move(reply));
}

void Service::get_value(std::string_view app, std::string_view collection, std::string key,
                        Reply<std::string> reply) {
  parts_->context.answer(
      parts_->rows.get(std::string{app}, std::string{collection}, std::move(key)),
      std::move(reply));
}

void Service::export_rows(std::string_view app, std::string_view collection, std::string prefix,
                          Reply<std::shared_ptr<RowSnapshot>> reply) {
  parts_->context.answer(
      parts_->rows.snapshot(std::string{app}, std::string{collection}, std::move(prefix)),
      std::move(reply));
}

Answer<AdmittedInput> Service::admit_import(std::string_view app, std::string_view collection) {
  return parts_->rows.admit_import(app, collection);
}

void Service::import_rows(std::string_view collection, AdmittedInput lines, Reply<Done> reply) {
  parts_->rows.import(collection, std::move(lines), clock_lag(), std::move(reply));
}

std::optional<std::string> Service::app_at(const std::string& host, std::string_view method,
                                           const PathSegments& path) const {
  return parts_->apps.app_at(host, method, path);
}

Answer<RouteBinding> Service::binding(std::string_view name) {
  return parts_->admission.bind(name);
}

RolloutCheck Service::check_rollout(RouteBinding& binding, const std::string& host,
                                    std::string_view method, const PathSegments& path,
                                    bool apps_may_write_files) {
  return plan_rollout_check(binding, host, method, path,
                            parts_->common.options.node.sandbox && !apps_may_write_files);
}

Answer<AdmittedInput> Service::admit(std::string_view name, CallOptions options,
                                     std::optional<std::uint64_t> size) {
  return parts_->admission.admit(name, std::move(options), size);
}

std::optional<RequestId> Service::call(AdmittedInput call, Reply<RequestResult> reply,
                                       std::function<void(RequestId)> on_running) {
  if (call.terms().version->endpoint) {
    return parts_->endpoints.call(std::move(call), std::move(reply));
  }
  return parts_->starter.call(std::move(call), std::move(reply), std::move(on_running));
}

void Service::abandon(RequestId id) {
  parts_->shard_child_host.cancel({}, id, [](auto) {});
}

void Service::admit_put(RequestId id, std::string_view bucket, std::string idempotency_key,
                        std::optional<std::uint64_t> size, Reply<AdmittedInput> reply) {
  parts_->puts.admit(id, bucket, std::move(idempotency_key), size, std::move(reply));
}

void Service::put(AdmittedInput put, Reply<Done> reply) {
  parts_->puts.put(std::move(put), std::move(reply));
}

void Service::list(RequestFilter filter, Reply<RequestPage> reply) {
  ShardParts& parts = *parts_;
  const auto read = [&parts, filter, reply = std::move(reply)](Followers::Reports reports) {
    std::vector<RequestHead> others;
    for (FollowerReport& report : reports) {
      std::ranges::move(report.listed, std::back_inserter(others));
    }
    parts.context.answer(
        list_requests(parts.context, parts.apps, parts.requests, filter, std::move(others)), reply);
  };
  parts.followers.gather({.list = std::move(filter)}, read);
}

void Service::describe(RequestId id, Duration wait, Reply<RequestDetails> reply) {
  parts_->queries.describe(id, wait, std::move(reply));
}

void Service::result(RequestId id, Duration wait, Reply<RequestResult> reply) {
  parts_->queries.result(id, wait, std::move(reply));
}

void Service::follow(RequestId id, Reply<std::shared_ptr<EventLog>> reply) {
  parts_->events.follow(id, std::move(reply));
}

void Service::cancel(RequestId id, Reply<RequestSummary> reply) {
  parts_->canceller.cancel(id, std::move(reply));
}

void Service::retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply) {
  parts_->starter.retry(id, timeout, std::move(reply));
}

}  // namespace sakia::impl
