#include "actors/service/service.hpp"

#include "actors/apps/app_reports.hpp"
#include "actors/apps/rollout_checks.hpp"
#include "actors/deploys/app_admin.hpp"
#include "actors/requests/local_child_host.hpp"
#include "actors/requests/request_canceller.hpp"
#include "actors/requests/request_listing.hpp"
#include "actors/requests/request_puts.hpp"
#include "actors/schedules/schedule_runner.hpp"
#include "actors/service/collection_rows.hpp"
#include "actors/service/owned_app.hpp"
#include "actors/service/resumed_clock.hpp"
#include "core/folder_lock.hpp"
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/units.hpp"
#include "net/run_on.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace sakia::impl {
namespace {

/// Checks the options, and makes the data folder.
ServiceOptions checked(ServiceOptions options, bool is_alone) {
  namespace fs = std::filesystem;
  if (options.retention <= Duration{} || options.default_timeout <= Duration{}) {
    throw UsageError{"the retention and the default timeout must be longer than zero"};
  }
  if (options.app_requests == 0 || options.app_input_bytes == 0) {
    throw UsageError{"an app's limits on requests and input bytes must be above zero"};
  }
  fs::path& folder = options.node.data_folder;
  if (folder.empty()) folder = default_data_folder();
  if (is_alone) {
    open_sqlite_store(folder);  // Makes the folder, or says what is wrong with it.
    std::error_code of_another_user;
    fs::permissions(folder / "objects.sqlite", fs::perms::others_all, fs::perm_options::remove,
                    of_another_user);
  } else {
    make_data_folder(folder);
  }
  folder = fs::canonical(folder);
  return options;
}

}  // namespace

/// Makes the service's parts, each after those that it calls, and stops them.
struct Service::Parts {
  Parts(ServiceOptions given, Ownership* ownership)
      : cluster{ownership}, options{checked(std::move(given), cluster == nullptr)} {}

  ~Parts() {
    enter(ServicePhase::stopping);
    strand.finish();
    run_on(node->loop(), [this] { phase = ServicePhase::stopped; });
    for (const auto& [tag, storage] : apps.storages()) storage->journal.stop();
    enter(ServicePhase::stopped);  // After the answers to the journal's last writes.
    strand.close();
    node.reset();
  }

  NodeOptions node_options() {
    NodeOptions own = options.node;
    own.clock = clock.clock();
    own.most_firings = options.app_requests;
    // The node calls these only once it has a version, and so after all parts are made.
    own.recorder = &recorder;
    own.gates = &gates;
    own.secrets = std::bind_front(&SecretTable::values_for, &secrets);
    own.on_span = std::bind_front(&RequestRecorder::on_span, &recorder);
    own.on_start = std::bind_front(&RequestRecorder::on_start, &recorder);
    return own;
  }

  /// From another thread: enters a phase in which nobody may wait, and answers those who do.
  void enter(ServicePhase next) {
    run_on(node->loop(), [this, next] {
      phase = next;
      requests.release_all();
    });
  }

  /// Whether stopping now would lose or interrupt nothing.
  [[nodiscard]] bool is_at_rest() const {
    const Status status = node->status();
    const auto has_no_backlog = [](const auto& entry) {
      return entry.second->journal.backlog() == 0;
    };
    const auto has_no_calls = [this](const auto& entry) {
      const ServedApp& app = *entry.second;
      return requests.of(app).non_durable.empty() && app.edge_requests->count() == 0 &&
             app.admitted->count == app.active_requests;
    };
    return status.invocations_queued + status.invocations_running == 0 && deployer.is_idle() &&
           puts.is_idle() && requests.rewrites().empty() &&
           std::ranges::all_of(apps.storages(), has_no_backlog) &&
           std::ranges::all_of(apps.all(), has_no_calls);
  }

  Ownership* const cluster;
  const ServiceOptions options;
  const std::filesystem::path& folder = options.node.data_folder;
  const Fd folder_lock = lock_data_folder(folder);
  const std::shared_ptr<AppStore> scratch = std::make_shared<AppStore>(
      StoreBudget{limits::scratch_size, NodeOptions{}.spill_quota, folder});
  const ServerClock clock =
      cluster != nullptr ? ServerClock{options.node.clock} : resume_clock(folder, *scratch);
  const Time started_at = clock.now();
  ShownLag shown_lag;
  ServicePhase phase = ServicePhase::serving;
  SecretTable secrets{options.secret_key, cluster != nullptr
                                              ? SealedSecrets{}
                                              : read_secrets(*open_sqlite_store(folder))};
  VersionCode code{options, *scratch, cluster};

  std::optional<Node> node{node_options()};
  Strand strand{node->loop(),
                [this](const std::string& cause) { node->fail("the service: " + cause); }};
  ThreadPool readers{3};
  ThreadPool builders{4};
  ThreadPool admin{1};
  const ServiceContext context{options, cluster, clock,   phase,    scratch, secrets,
                               *node,   strand,  readers, builders, admin};

  AppTable apps{context};
  LiveRequestTable requests{context, apps};
  RequestRecorder recorder{context,
                           apps,
                           requests,
                           children,
                           outbox,
                           events,
                           std::bind_front(&RolloutController::roll_back_soon, &rollouts)};
  RequestQueries queries{context, apps, requests};
  RequestStarter starter{context, apps, requests, queries};
  RequestPuts puts{context, apps, requests, queries};
  RequestEvents events{context, requests, queries};
  GateRecords gates{context, apps};
  ChildOutbox outbox{context, apps, children};
  ChildExpiry child_expiry{context, children};
  StoredRequests stored{context, requests, children, outbox, gates};
  EndpointCalls endpoints{context, apps};
  Admission admission{context, apps, requests, endpoints};
  CallDelegation delegation{context, admission, starter, recorder};
  ScheduleRunner schedules{context, apps, admission, starter};

  VersionLoader loader{context, code, delegation};
  AppUpdater updater{context, apps, loader,
                     std::bind_front(&ScheduleRunner::on_change, &schedules)};
  VersionReloader reloader{context, apps, requests, queries, stored, loader, updater};
  AppStarter app_starter{context, apps,     stored, code,   loader,
                         updater, reloader, gates,  outbox, child_expiry};
  RolloutController rollouts{context, apps, updater, app_starter};
  Deployer deployer{context, apps, code, loader, updater, reloader, app_starter, rollouts};
  SecretAdmin secret_admin{context};
  AppAdmin app_admin{context, apps, requests, loader, updater, secret_admin};
  RequestCanceller canceller{context, apps, requests, queries,
                             std::bind_front(&VersionReloader::cancel_if_waiting, &reloader)};
  CollectionRows rows{context, apps};
  LocalChildHost child_host{
      context, apps,    requests,  admission,
      starter, queries, canceller, std::bind_front(&ChildCalls::on_awaited, &children)};
  ChildCalls children{context, apps, requests, child_host};
};

Service::Service(ServiceOptions options, Ownership* cluster) {
  ::unsetenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): nothing reads it meanwhile
  parts_ = std::make_unique<Parts>(std::move(options), cluster);
  if (cluster == nullptr) parts_->strand.wait(parts_->app_starter.recover_all());
}

Service::~Service() = default;

Node& Service::node() { return *parts_->node; }
Strand& Service::strand() { return parts_->strand; }
CodeCache& Service::code() { return parts_->code.cache(); }
const std::filesystem::path& Service::data_folder() const { return parts_->folder; }

void Service::drain_until(Duration deadline) {
  Parts& parts = *parts_;
  // Work that is on its way between the node's actors shows in no count, so it looks several times.
  constexpr int enough_looks = 3;
  int quiet_looks = 0;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds{5})) {
    run_on(node().loop(), [&] {
      parts.phase = ServicePhase::draining;
      quiet_looks = parts.is_at_rest() ? quiet_looks + 1 : 0;
    });
    if (quiet_looks == enough_looks || uptime() >= deadline) break;
  }
  parts.enter(ServicePhase::drained);
  if (quiet_looks > 0) return;
  log(LogLevel::warn, "requests still run after " + format_duration(parts.options.drain_time) +
                          "; the durable ones go on at the next start");
}

std::string Service::unhealthy_reason() const {
  if (parts_->phase != ServicePhase::serving) return server_is_stopping().detail;
  if (parts_->cluster != nullptr) return parts_->cluster->unhealthy_reason();
  return parts_->apps.storages().begin()->second->journal.unhealthy_reason();
}

ServerStatus Service::status() const {
  ServerStatus status{parts_->started_at, parts_->node->status(), apps()};
  status.node.active_requests = 0;
  for (const AppSummary& app : status.apps) status.node.active_requests += app.active_requests;
  if (parts_->options.node.cluster) status.cluster = parts_->node->cluster_counts();
  status.clock_lag = clock_lag();
  return status;
}

Metrics Service::metrics() const {
  Metrics metrics{.journal = parts_->apps.journal_metrics()};
  for (const auto& [name, app] : parts_->apps.all()) metrics.apps.push_back(app_metrics(*app));
  return metrics;
}

Duration Service::clock_lag() const { return parts_->shown_lag.of(parts_->clock.clock()); }

std::shared_ptr<const RoutingTable> Service::routing_table(std::string_view app) const {
  return parts_->endpoints.routing_table(app);
}

bool Service::has_foreign_edge_requests() const { return parts_->endpoints.has_edge_requests(); }

LocalChildHost& Service::child_host() { return parts_->child_host; }

void Service::reach_children_with(ChildHost* remote) { parts_->children.reach_with(remote); }

std::unique_ptr<OwnedApp> Service::new_owned_app() {
  Parts& parts = *parts_;
  return std::make_unique<OwnedApp>(parts.context, parts.apps, parts.requests, parts.updater,
                                    parts.app_starter, parts.deployer, parts.gates);
}

Answer<AdmittedInput> Service::admit_upload(std::string_view app) {
  return parts_->deployer.admit(app);
}

void Service::deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply) {
  parts_->deployer.deploy(std::move(upload), options, std::move(reply));
}

void Service::promote(std::string_view name, RolloutOptions options, Reply<AppSummary> reply) {
  parts_->updater.change(name, std::move(reply), [this, options](const ServedAppPtr& app) {
    return parts_->rollouts.promote(app, options);
  });
}

void Service::roll_back(std::string_view name, Reply<AppSummary> reply) {
  parts_->updater.change(name, std::move(reply), [this](const ServedAppPtr& app) {
    return parts_->rollouts.roll_back(app, {});
  });
}

std::vector<AppSummary> Service::apps() const {
  std::vector<AppSummary> summaries;
  for (const auto& [name, app] : parts_->apps.all()) {
    if (app->storage->is_sure()) summaries.push_back(app_summary(parts_->context, *app));
  }
  return summaries;
}

void Service::describe_app(std::string_view name, Reply<AppDetails> reply) {
  parts_->app_admin.describe(name, std::move(reply));
}

void Service::pause_app(std::string_view name, bool is_paused, Reply<AppSummary> reply) {
  parts_->app_admin.pause(name, is_paused, std::move(reply));
}

void Service::delete_app(std::string_view name, Reply<Done> reply) {
  parts_->app_admin.remove(name, std::move(reply));
}

void Service::pause_trigger(std::string_view name, std::string_view trigger_name, bool is_paused,
                            Reply<TriggerSummary> reply) {
  parts_->app_admin.pause_trigger(name, trigger_name, is_paused, std::move(reply));
}

void Service::delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply) {
  parts_->app_admin.delete_trigger(name, trigger, std::move(reply));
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
  return parts_->secrets.names(app);
}

const SecretKey* Service::secret_key() const { return parts_->options.secret_key.get(); }

void Service::see_secrets(const SealedSecrets& stored) {
  for (const std::string& app : parts_->secrets.see(stored)) node().renew_secrets(app, [] {});
}

void Service::list_rows(std::string_view app, std::string_view collection, RowQuery query,
                        Reply<std::string> reply) {
  parts_->context.answer(
      parts_->rows.list(std::string{app}, std::string{collection}, std::move(query)),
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
  parts_->rows.import(collection, std::move(lines), std::move(reply));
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
                            parts_->options.node.sandbox && !apps_may_write_files);
}

Answer<AdmittedInput> Service::admit(std::string_view name, CallOptions options,
                                     std::optional<std::uint64_t> size) {
  return parts_->admission.admit(name, std::move(options), size);
}

std::optional<RequestId> Service::call(AdmittedInput call, Reply<RequestResult> reply) {
  if (call.terms().version->endpoint) {
    return parts_->endpoints.call(std::move(call), std::move(reply));
  }
  return parts_->starter.call(std::move(call), std::move(reply));
}

void Service::admit_put(RequestId id, std::string_view bucket, std::string idempotency_key,
                        std::optional<std::uint64_t> size, Reply<AdmittedInput> reply) {
  parts_->puts.admit(id, bucket, std::move(idempotency_key), size, std::move(reply));
}

void Service::put(AdmittedInput put, Reply<Done> reply) {
  parts_->puts.put(std::move(put), std::move(reply));
}

void Service::list(RequestFilter filter, Reply<RequestPage> reply) {
  Parts& parts = *parts_;
  parts.context.answer(list_requests(parts.context, parts.apps, parts.requests, std::move(filter)),
                       std::move(reply));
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
