// A server's checkpoint coordinator and engines, for tests that drive them through deploys, crashes
// of actors and losses of power.
#pragma once

#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <iterator>
#include <random>

namespace sakia::impl {

/// Writes reach it in order, some time after they were made.
class Disk final : public Recorder {
 public:
  void on_ended(std::vector<Ended> ended) override {
    record({.ended = std::move(ended)}, [] {});
  }
  void record(Changes changes, std::function<void()> stored) override {
    pending.emplace_back(std::move(changes), std::move(stored));
  }

  void write_next() {
    auto [changes, stored] = std::move(pending.front());
    pending.pop_front();
    for (auto& fired : changes.fired) changes.checkpoints.push_back(fired.checkpoint);
    for (auto& checkpoint : changes.checkpoints) {
      auto& [deployment, last] = running[checkpoint->request];
      deployment = changes.deployment;
      logs[checkpoint->request].add(checkpoint);
      last = logs[checkpoint->request].whole();
    }
    for (const Ended& end : changes.ended) {
      EXPECT_EQ(running.erase(end.outcome.request), 1U);
      logs.erase(end.outcome.request);
      std::string& result = results[end.outcome.request] = end.outcome.error;
      for (const ObjectPtr& reply : end.outcome.replies) result += reply->payload().bytes();
      if (end.outcome.request.origin != 0) firings.push_back(result);
    }
    for (auto& change : changes.streams) {
      Stream& stream = streams.triggers[change.trigger];
      if (change.image) stream = {changes.deployment, *change.image};
      stream.log.insert(stream.log.end(), change.events.begin(), change.events.end());
    }
    streams.outbox_entries.insert(changes.new_outbox_entries.begin(),
                                  changes.new_outbox_entries.end());
    for (const OutboxEntryId& id : changes.delivered_outbox_entries)
      EXPECT_EQ(streams.outbox_entries.erase(id), 1U);
    stored();
  }

  std::deque<std::pair<Changes, std::function<void()>>> pending;
  std::map<std::uint64_t, std::shared_ptr<const Plan>> versions;
  std::map<RequestId, std::pair<std::uint64_t, CheckpointPtr>> running;
  std::map<RequestId, CheckpointLog> logs;
  std::map<RequestId, std::string> results;
  std::vector<std::string> firings;  ///< Their results, as they were stored.
  Streams streams;
};

class SimulatedServer {
 public:
  SimulatedServer(unsigned seed, std::shared_ptr<const Plan> first,
                  std::size_t most_firings = limits::active_firings)
      : random_{seed}, names_{first}, most_firings_{most_firings} {
    disk.versions[1] = std::move(first);
    start();
  }
  SimulatedServer(const SimulatedServer&) = delete;
  virtual ~SimulatedServer() = default;

  void flush() { tell(current(), event::Flush{std::chrono::seconds{1}, std::make_shared<bool>()}); }

  [[nodiscard]] bool is_idle() const {
    return disk.running.empty() && disk.pending.empty() && disk.streams.outbox_entries.empty() &&
           versions_.size() == 1 && store->budget().census->objects == 0;
  }

  std::shared_ptr<AppStore> store = small_store();
  Disk disk;
  std::vector<RequestId> accepted;
  int starts = 0;
  int crashes = 0;

 protected:
  struct Version {
    std::optional<WorkflowEngine> engine;
    std::vector<InvocationPtr> unfinished;
    std::vector<std::vector<News>> unheard;
  };

  /// Plays a function.
  virtual Commit run(const Invocation& invocation) = 0;

  [[nodiscard]] std::uint64_t current() const { return versions_.rbegin()->first; }
  std::uint64_t pick() {
    return std::next(versions_.begin(), static_cast<int>(random_() % versions_.size()))->first;
  }
  static AppId id_of(std::uint64_t version) { return AppId{static_cast<std::uint32_t>(version)}; }
  void tell(std::uint64_t to, Event event) {
    checkpoint_coordinator_->apply(to_coordinator::Tell{id_of(to), std::move(event)}, now_);
  }

  void start_request(std::uint64_t in, CheckpointPtr from) {
    checkpoint_coordinator_->apply(to_coordinator::StartRequest{id_of(in), {std::move(from)}},
                                   now_);
  }

  void start() {
    ++starts;
    disk.pending.clear();
    versions_.clear();
    checkpoint_coordinator_.emplace(
        &disk,
        [this](CoordinatorCall call) { checkpoint_coordinator_->apply(std::move(call), now_); },
        [this] { return now_; }, 0);
    to_coordinator::Install install{{}, std::make_shared<Streams>(disk.streams)};
    install.stored->resuming = disk.running.size();
    for (const auto& [number, plan] : disk.versions) install.versions.push_back(load(number));
    checkpoint_coordinator_->apply(std::move(install), now_);
    // Origins rise, so this is the order in which they were fired.
    for (const auto& [id, request] : disk.running) start_request(request.first, request.second);
    for (const auto& [number, plan] : disk.versions) {
      if (number != current()) retire(number);
    }
  }

  Deployment load(std::uint64_t number) {
    checkpoint_coordinator_->load(id_of(number), disk.versions.at(number));
    start_engine(number);
    return {id_of(number), number};
  }

  void start_engine(std::uint64_t number) {
    versions_.erase(number);
    versions_[number].engine.emplace(disk.versions.at(number), store, ++origins_, Host::server,
                                     most_firings_, CheckpointPolicy{0, 0, 0, 1, 2000});
  }

  void retire(std::uint64_t number) {
    checkpoint_coordinator_->apply(to_coordinator::Retire{id_of(number)}, now_);
  }

  /// All versions have the same functions and buckets.
  void deploy(std::shared_ptr<const Plan> plan) {
    const std::uint64_t old = current();
    disk.versions[old + 1] = std::move(plan);
    checkpoint_coordinator_->apply(
        to_coordinator::Install{{load(old + 1)}, std::make_shared<Streams>()}, now_);
    retire(old);
  }

  void crash_actors(std::uint64_t number) {
    ++crashes;
    start_engine(number);
    checkpoint_coordinator_->lose(id_of(number), "it crashed", now_);
  }

  RequestId new_request() { return {0, ++request_count_}; }
  void submit(Checkpoint made) {
    made.begun_at = now_ += std::chrono::microseconds{1};
    auto first = std::make_shared<const Checkpoint>(std::move(made));
    disk.record({.deployment = current(), .checkpoints = {first}},
                [this, id = first->request] { accepted.push_back(id); });
    start_request(current(), first);
  }

  /// One turn of the buckets' actor, and perhaps one of the coordinator.
  void exchange(std::uint64_t number) {
    Version& version = versions_.at(number);
    version.engine->advance(now_);
    for (Event& event : checkpoint_coordinator_->take_events(id_of(number), now_)) {
      version.engine->apply(std::move(event));
    }
    version.engine->end_turn();
    EngineOutbox out = std::exchange(version.engine->out(), {});
    for (const Order& order : out.orders) {
      if (const auto* run = std::get_if<order::Run>(&order)) {
        version.unfinished.push_back(run->invocation);
      }
    }
    version.unheard.push_back(std::move(out.news));
    if (random_() % 4 == 0) return;
    for (auto& news : std::exchange(version.unheard, {})) {
      checkpoint_coordinator_->hear(id_of(number), std::move(news), now_);
    }
    for (const auto& [app, done] : std::exchange(checkpoint_coordinator_->unloads, {})) {
      const auto gone = static_cast<std::uint64_t>(app);
      versions_.erase(gone);
      disk.record({}, [this, gone] { disk.versions.erase(gone); });
    }
  }

  void run_some_invocation() {
    Version& version = versions_.at(pick());
    if (version.unfinished.empty()) return;
    std::swap(version.unfinished[random_() % version.unfinished.size()], version.unfinished.back());
    const InvocationPtr invocation = version.unfinished.back();
    version.unfinished.pop_back();
    version.engine->advance(now_);
    version.engine->apply(
        event::Committed{invocation->key(), invocation->function, run(*invocation)});
  }

  std::shared_ptr<StoredObject> object(std::string key, const std::string& text = "") {
    return store->make_object({.key = std::move(key)}, store->copy(text));
  }

  [[nodiscard]] BucketIndex bucket(const std::string& name) const {
    return std::ranges::find(names_->buckets, name, &BucketPlan::name) - names_->buckets.begin();
  }

  std::minstd_rand random_;
  std::shared_ptr<const Plan> names_;
  Time now_{std::chrono::hours{1000}};
  std::map<std::uint64_t, Version> versions_;

 private:
  std::size_t most_firings_;
  std::optional<CheckpointCoordinator> checkpoint_coordinator_;
  std::uint64_t origins_ = 0;
  std::uint64_t request_count_ = 0;
};

}  // namespace sakia::impl
