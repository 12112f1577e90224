// The service as a whole: its start, its state and its drain.
#include "server/service.hpp"

#include "core/log.hpp"
#include "core/units.hpp"
#include "server/books.hpp"
#include "server/versions.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Whether stopping now would lose or interrupt nothing.
bool is_at_rest(Books& books) {
  const Status status = books.node->status();
  if (status.invocations_queued + status.invocations_running > 0) return false;
  if (books.uploads->count + books.request_puts->count > 0) return false;
  const std::lock_guard lock{books.mutex};
  for (const auto& [tag, storage] : books.storages) {
    if (storage->journal.backlog() > 0) return false;
  }
  return books.retrying.empty() && std::ranges::all_of(books.apps, [](const auto& entry) {
           const ServedApp& app = *entry.second;
           return app.non_durable.empty() && app.edge_requests->count() == 0 &&
                  app.admitted->count == app.active_requests;
         });
}

}  // namespace

Service::Service(ServiceOptions options, Ownership* cluster) {
  ::unsetenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): nothing reads it meanwhile
  books_ = std::make_unique<Books>(std::move(options), cluster);
  books_->service = this;
  if (cluster == nullptr) recover_apps(*books_);
}

Service::~Service() = default;

Node& Service::node() { return *books_->node; }

std::shared_ptr<const RoutingTable> Service::routing_table(std::string_view app) const {
  return books_->options.node.cluster->routing_tables->find(app);
}

CodeCache& Service::code() { return *books_->code; }

const std::filesystem::path& Service::data_folder() const {
  return books_->options.node.data_folder;
}

std::string Service::unhealthy_reason() const {
  if (books_->phase != Books::Phase::serving) return server_is_stopping().detail;
  return books_->cluster ? books_->cluster->unhealthy_reason()
                         : books_->only_storage->journal.unhealthy_reason();
}

ServerStatus Service::status() const {
  ServerStatus status{books_->started_at, books_->node->status(), apps()};
  status.node.active_requests = 0;
  if (books_->options.node.cluster) status.cluster = books_->node->cluster_counts();
  for (const AppSummary& app : status.apps) status.node.active_requests += app.active_requests;
  return status;
}

Metrics Service::metrics() const {
  const std::lock_guard lock{books_->mutex};
  Metrics metrics{.journal = books_->closed_journals};
  for (const auto& [tag, storage] : books_->storages) metrics.journal += storage->journal.metrics();
  for (const auto& [name, app] : books_->apps) {
    metrics.apps.push_back(
        {name, app->active_requests, app->overloads, app->counts, app->request_time});
    metrics.apps.back().rollbacks = app->rollbacks;
    metrics.apps.back().starts = app->starts;
    metrics.apps.back().watermarks = app->live_watermarks();
    metrics.apps.back().late_size = app->late_size;
    for (const auto& entry : app->functions) metrics.apps.back().functions.push_back(entry.second);
  }
  return metrics;
}

bool Service::has_foreign_edge_requests() const { return books_->open_at_endpoints->count() > 0; }

void Service::drain_until(Duration deadline) {
  Books& books = *books_;
  books.phase = Books::Phase::draining;
  // Work that is on its way between the node's actors shows in no count, so it looks several times.
  constexpr int enough_looks = 3;
  int quiet_looks = 0;
  for (;; std::this_thread::sleep_for(5ms)) {
    quiet_looks = is_at_rest(books) ? quiet_looks + 1 : 0;
    if (quiet_looks == enough_looks || uptime() >= deadline) break;
  }
  {
    const std::lock_guard lock{books.mutex};
    books.phase = Books::Phase::drained;
  }
  books.tracker.release_all();
  if (quiet_looks > 0) return;
  log(LogLevel::warn, "requests still run after " + format_duration(books.options.drain_time) +
                          "; the durable ones go on at the next start");
}

}  // namespace sakia::impl
