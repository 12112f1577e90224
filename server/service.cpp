// The service as a whole: its start, its state and its drain.
#include "server/service.hpp"

#include "core/units.hpp"
#include "server/books.hpp"
#include "server/versions.hpp"

#include <algorithm>
#include <cstdlib>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Whether stopping now would lose or interrupt nothing.
bool is_at_rest(Books& books) {
  const Status status = books.node->status();
  if (status.invocations_queued + status.invocations_running > 0) return false;
  if (books.uploads->count + books.request_puts->count > 0) return false;
  const std::lock_guard lock{books.mutex};
  for (const auto& [tag, depot] : books.depots) {
    if (depot->journal.backlog() > 0) return false;
  }
  return books.retrying.empty() && std::ranges::all_of(books.apps, [](const auto& entry) {
           const ServedApp& app = *entry.second;
           return app.passing.empty() && app.burden->count == app.active_requests;
         });
}

/// Work that is on its way between the node's actors shows in no count, so it looks several times.
void await_rest(Books& books, Time deadline, int quiet_looks, Reply<Done> reply) {
  constexpr int enough_looks = 3;
  quiet_looks = is_at_rest(books) ? quiet_looks + 1 : 0;
  const bool is_late = books.node->now() >= deadline || books.phase >= Books::Phase::stopping;
  if (quiet_looks < enough_looks && !is_late) {
    books.timers.post([=, &books] { await_rest(books, deadline, quiet_looks, reply); }, 5ms);
    return;
  }
  {
    const std::lock_guard lock{books.mutex};
    auto draining = Books::Phase::draining;
    books.phase.compare_exchange_strong(draining, Books::Phase::drained);
  }
  books.tracker.release_all();
  if (quiet_looks > 0) return reply(Done{});
  reply(Refusal{Refusal::Kind::timed_out, "requests still run after " +
                                              format_duration(books.options.drain_time) +
                                              "; the durable ones go on at the next start"});
}

}  // namespace

Service::Service(ServiceOptions options, Ownership* cluster) {
  ::unsetenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): nothing reads it meanwhile
  books_ = std::make_unique<Books>(std::move(options), cluster);
  if (cluster == nullptr) recover_apps(*books_);
}

Service::~Service() = default;

Node& Service::node() { return *books_->node; }

CodeCache& Service::code() { return *books_->code; }

const std::filesystem::path& Service::data_folder() const {
  return books_->options.node.data_folder;
}

std::string Service::ailment() const {
  if (books_->phase != Books::Phase::serving) return server_is_stopping().detail;
  return books_->cluster ? books_->cluster->ailment() : books_->only_depot->journal.ailment();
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
  for (const auto& [tag, depot] : books_->depots) metrics.journal += depot->journal.metrics();
  for (const auto& [name, app] : books_->apps) {
    metrics.apps.push_back(
        {name, app->active_requests, app->overloads, app->counts, app->request_time});
    for (const auto& entry : app->functions) metrics.apps.back().functions.push_back(entry.second);
  }
  return metrics;
}

void Service::drain(Duration time, Reply<Done> reply) {
  Books& books = *books_;
  auto serving = Books::Phase::serving;
  books.phase.compare_exchange_strong(serving, Books::Phase::draining);
  await_rest(books, later(books.node->now(), time), 0, std::move(reply));
}

}  // namespace sakia::impl
