#include "actors/service/owned_app.hpp"

#include "actors/partitions/app_groups.hpp"
#include "buckets/collections/collection_catalog.hpp"
#include "buckets/journal/copy/cluster_records.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration unload_poll_time = std::chrono::milliseconds{1};

}  // namespace

Async<> OwnedApp::take_over(std::string app, std::uint64_t epoch,
                            std::unique_ptr<DurableStore> writer, std::set<PartitionId> others,
                            ThreadPool& pool) {
  storage_ =
      std::make_shared<AppStorage>(app, new_partition(context_.cluster->salted_name_of(app)),
                                   std::bind_front(&Ownership::open_reader, context_.cluster, app),
                                   std::move(writer), context_.options.retention, context_.clock);
  storage_->last_deployment = epoch << cluster_records::bits_for_deploys;
  storage_->epoch = epoch;
  storage_->others = std::move(others);
  apps_.add_storage(storage_);
  std::exception_ptr failure;
  try {
    co_await starter_.take_over(storage_, pool);
    co_return;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  co_await leave(pool);
  std::rethrow_exception(failure);
}

void OwnedApp::follow(const std::string& app, AppNumber number, PartitionId partition,
                      std::uint64_t least_epoch, std::unique_ptr<DurableStore> writer) {
  storage_ = std::make_shared<AppStorage>(
      app, partition, std::bind_front(&Ownership::open_reader, context_.cluster, app),
      std::move(writer), context_.options.retention, context_.clock, AppStorage::Role::follower);
  storage_->epoch = least_epoch;
  apps_.add_storage(storage_);
  terms_.open(storage_, number);
}

OwnedAppState OwnedApp::state() const {
  const bool is_deploying = !storage_->is_follower && deployer_.is_deploying(storage_->app);
  const ServedAppPtr app = apps_.find(storage_->app);
  OwnedAppState state{.is_empty = !app && !is_deploying, .calls = is_deploying ? 1U : 0U};
  state.can_store = !storage_->journal.is_failing();
  state.is_deleted = storage_->is_deleted;
  state.started = storage_->durable_count + storage_->non_durable_count;
  state.terms_end = storage_->terms_end;
  if (!app) return state;
  state.is_spread = followers_may_take_calls(*app);
  if (app->follower) {
    state.has_news = app->follower->has_news;
    state.started += app->follower->news_of_shards;
  }
  for (const StoredVersion& stored : app->record().versions) {
    state.versions[stored.number] = stored.hash;
  }
  state.has_side_effects = std::ranges::any_of(app->versions, [&](const VersionPtr& version) {
    return version->has_side_effects && !app->is_idle(*version);
  });
  state.is_broken = !app->current;
  state.claims = app->claims();
  state.repeats_by_method = std::ranges::none_of(app->versions, [](const VersionPtr& version) {
    return std::ranges::count(version->handle.plan->spec.routes, false, &RouteSpec::idempotent) > 0;
  });
  state.requests = app->admitted->count;
  state.calls += app->admitted->unstored + app->puts->count + app->visits->count;
  if (const auto& groups = app->groups) {
    // Otherwise the home, or the next one, would have those groups wait as after a death.
    state.has_news = state.has_news || (groups->held && groups->held->owes_slots());
    if (groups->ledger && groups->ledger->awaits_adoption()) ++state.requests;
  }
  // Other nodes stop serving its calls once it is leaving, and a hand-over must not cut those off.
  if (app->catalog && storage_->is_leaving) state.calls += app->catalog->delegates;
  return state;
}

Duration OwnedApp::longest_call() const {
  if (deployer_.is_deploying(storage_->app)) return Duration::max();
  const ServedAppPtr app = apps_.find(storage_->app);
  if (!app) return {};
  const Time now = context_.now();
  return now - std::min({now, requests_.oldest_call(*app), shards_.oldest_call_of_shards(*app)});
}

void OwnedApp::confirm(std::function<void(bool)> done) {
  JournalEntry entry = storage_->bare_entry();
  entry.done = context_.strand.on_loop(
      [done = std::move(done)](const std::string& error) { done(error.empty()); });
  storage_->journal.add(std::move(entry));
}

void OwnedApp::close(bool is_hand_over) {
  if (storage_->is_closed) return;
  const ServedAppPtr app = apps_.find(storage_->app);
  hands_gates_over_ = is_hand_over && app && GateRecords::can_hand_over(*app);
  storage_->sure_until = Duration::min();
  requests_.close(*storage_);
  followers_.forget(*storage_);
  terms_.close(*storage_);
  // The shards first, since they would store the end of the versions as that of their requests.
  shards_.close_shards(storage_, [&context = context_, app = storage_->app, state = closing_] {
    state->have_shards_closed = true;
    if (context.is_stopping()) return;
    context.node.remove(app, [state] { state->is_unloaded = true; });
  });
}

Async<> OwnedApp::leave(ThreadPool& pool) {
  close();
  while (!closing_->have_shards_closed) co_await context_.strand.sleep(unload_poll_time);
  if (hands_gates_over_) co_await hand_gates_over();
  co_await context_.strand.run(pool, [&] { storage_->journal.stop(); });
  co_await await_unloaded();

  const TurnQueue::Turn held = co_await updater_.turn();
  // A deploy that was under way may have installed a version.
  closing_ = std::make_shared<Closing>();
  context_.node.remove(storage_->app, [state = closing_] { state->is_unloaded = true; });
  co_await await_unloaded();
  if (const ServedAppPtr app = apps_.find(storage_->app)) {
    apps_.remove(*app);
    apps_.remove_versions(*app);
  }
  apps_.remove_storage(*storage_);
}

Async<> OwnedApp::hand_gates_over() {
  co_await await_unloaded();
  const ServedAppPtr app = apps_.find(storage_->app);
  if (app && closing_->is_unloaded && gates_.is_closed(app->name())) gates_.hand_over(*app);
}

Async<> OwnedApp::await_unloaded() {
  const Duration deadline = uptime() + limits::unload_time;
  while (!closing_->is_unloaded && uptime() < deadline) {
    co_await context_.strand.sleep(unload_poll_time);
  }
}

}  // namespace sakia::impl
