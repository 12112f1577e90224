// A server's checkpoint coordinator and engines, driven through deploys, crashes of actors and
// losses of power.
#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <iterator>
#include <random>
#include <set>
#include <sstream>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// `take` fans out to `work`, which also feeds two cross-request triggers. `total` draws a token,
/// which reaches `charge` after a delay. `ship` needs that and an approval from outside.
std::shared_ptr<const Plan> shop(std::int64_t batch_size) {
  AppSpec spec{.name = "shop", .entry = "take"};
  spec.functions = {{.name = "take", .sends = {"parts"}},
                    {.name = "work", .sends = {"sums", "events", "stamps"}},
                    {.name = "total", .sends = {"bills"}},
                    {.name = "charge", .sends = {"gate"}, .side_effects = true},
                    {.name = "ship"},
                    {.name = "count"},
                    {.name = "window", .max_concurrency = 1}};
  spec.triggers = {
      {"parts", "immediate", "work"},
      {"sums", "dynamic_group", "total"},
      {"bills", "immediate", "charge"},
      {"gate", "by_set", "ship", {{"keys", std::vector<std::string>{"paid", "approved"}}}},
      {"events", "by_batch_size", "count", {{"size", batch_size}}},
      {"stamps", "by_time", "window", {{"window", 50ms}, {"event_time", true}}}};
  spec.buckets = {{"gate", true}};
  return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
}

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
      if (end.outcome.request.origin != 0 && result.starts_with('s')) windows += result;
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
  std::string windows;  ///< Their results, as they were stored.
  Streams streams;
};

class Simulation {
 public:
  explicit Simulation(unsigned seed) : random_{seed} {
    disk.versions[1] = shop(7);
    start();
  }

  void step(bool is_calm) {
    const auto dice = random_() % 1000;
    if (dice < 300) return run_some_invocation();
    if (dice < 600) return exchange(pick());
    if (dice < 800) return disk.pending.empty() ? void() : disk.write_next();
    if (dice < 860) return void(now_ += dice < 810 ? 500ms : 5ms);
    if (dice < 940) return approve();
    if (is_calm) return;
    if (dice < 975) return submit();
    if (dice < 985) return crash_actors(pick());
    return dice < 992 ? start() : deploy();
  }

  void flush() { tell(current(), event::Flush{1s, std::make_shared<bool>()}); }

  [[nodiscard]] bool is_idle() const {
    return disk.running.empty() && disk.pending.empty() && disk.streams.outbox_entries.empty() &&
           versions_.size() == 1 && store->budget().census->objects == 0;
  }

  std::shared_ptr<AppStore> store = small_store();
  Disk disk;
  std::vector<RequestId> accepted;
  std::map<RequestId, std::map<std::string, std::string>> charges;  ///< Tokens, by invocation.
  int starts = 0;
  int crashes = 0;

 private:
  struct Version {
    std::optional<WorkflowEngine> engine;
    std::vector<InvocationPtr> unfinished;
    std::vector<std::vector<News>> unheard;
  };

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
                                     limits::active_firings, CheckpointPolicy{0, 0, 0, 1, 2000});
  }

  void retire(std::uint64_t number) {
    checkpoint_coordinator_->apply(to_coordinator::Retire{id_of(number)}, now_);
  }

  void deploy() {
    const std::uint64_t old = current();
    disk.versions[old + 1] = shop(random_() % 2 == 0 ? 7 : 4);
    checkpoint_coordinator_->apply(
        to_coordinator::Install{{load(old + 1)}, std::make_shared<Streams>()}, now_);
    retire(old);
  }

  void crash_actors(std::uint64_t number) {
    ++crashes;
    start_engine(number);
    checkpoint_coordinator_->lose(id_of(number), "it crashed", now_);
  }

  void submit() {
    const RequestId id{0, ++request_count_};
    auto first = std::make_shared<const Checkpoint>(Checkpoint{
        .request = id, .calls = {{"take", {object(to_string(id))}}}, .begun_at = now_ += 1us});
    disk.record({.deployment = current(), .checkpoints = {first}},
                [this, id] { accepted.push_back(id); });
    start_request(current(), first);
  }

  /// Over and over, as a webhook that gets no answer would.
  void approve() {
    if (disk.running.empty()) return;
    const auto& [id, request] =
        *std::next(disk.running.begin(), static_cast<int>(random_() % disk.running.size()));
    if (id.origin != 0) return;
    const Put put{id, bucket("gate"), {object("approved")}, "once"};
    tell(request.first, event::PutInto{std::make_shared<Put>(put), std::make_shared<PutResult>()});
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

  Commit run(const Invocation& invocation) {
    const std::string& name = names_->functions[invocation.function].spec.name;
    std::string keys;
    for (const ObjectPtr& input : invocation.inputs) keys += input->ref().key + " ";
    const std::string& key = invocation.inputs.at(0)->ref().key;
    const std::string text{invocation.inputs[0]->payload().bytes()};
    Commit commit;
    const auto send = [&](const char* to, auto made, Duration delay = {}) {
      commit.calls.emplace_back(Commit::Send{bucket(to), std::move(made), false, delay});
    };
    if (name == "take") {
      for (const char* part : {"a", "b", "c"}) send("parts", object(key + part));
    } else if (name == "work") {
      send("sums", object(key));
      send("events", object("e" + key));
      // In the order of the requests and of their parts, so that none may be late.
      const Time time{invocation.request->id.serial * 90ms + (key.back() - 'a') * 30ms};
      send("stamps", store->make_object({.key = "s" + key, .event_time = time}, {}));
    } else if (name == "total") {
      send("bills", object("", keys + std::to_string(random_())), 20ms);
    } else if (name == "charge") {
      auto& seen = charges[invocation.request->id];
      EXPECT_EQ(seen.emplace(std::to_string(invocation.serial), text).first->second, text);
      send("gate", object("paid", text));
    } else {
      commit.calls.emplace_back(Commit::Reply{object("", name == "ship" ? text : keys)});
    }
    return commit;
  }

  std::shared_ptr<StoredObject> object(std::string key, const std::string& text = "") {
    return store->make_object({.key = std::move(key)}, store->copy(text));
  }

  [[nodiscard]] BucketIndex bucket(const std::string& name) const {
    return std::ranges::find(names_->buckets, name, &BucketPlan::name) - names_->buckets.begin();
  }

  std::shared_ptr<const Plan> names_ = shop(1);
  std::minstd_rand random_;
  Time now_{1000h};
  std::optional<CheckpointCoordinator> checkpoint_coordinator_;
  std::map<std::uint64_t, Version> versions_;
  std::uint64_t origins_ = 0;
  std::uint64_t request_count_ = 0;
};

/// Each accepted order was charged under one invocation, and the firings have each event once.
void expect_all_once(const Simulation& simulation) {
  std::multiset<std::string> expected;
  for (const RequestId id : simulation.accepted) {
    const auto& charges = simulation.charges.at(id);
    ASSERT_EQ(charges.size(), 1U);
    const std::string name = to_string(id);
    EXPECT_THAT(charges.begin()->second, testing::StartsWith(fmt::format("{0}a {0}b {0}c ", name)));
    EXPECT_EQ(simulation.disk.results.at(id), charges.begin()->second);
    for (const char* part : {"a", "b", "c"})
      expected.insert({"e" + name + part, "s" + name + part});
  }
  EXPECT_EQ(simulation.charges.size(), simulation.accepted.size());
  std::multiset<std::string> counted;
  for (const auto& [id, result] : simulation.disk.results) {
    std::istringstream words{id.origin == 0 ? "" : result};
    counted.insert(std::istream_iterator<std::string>{words}, {});
  }
  EXPECT_EQ(counted, expected);

  std::string in_order;
  for (const RequestId id : simulation.accepted)
    in_order += fmt::format("s{0}a s{0}b s{0}c ", to_string(id));
  EXPECT_EQ(simulation.disk.windows, in_order);
}

TEST(Recovery, EveryAcceptedRequestAndEventCountsOnce) {
  int starts = 0;
  int crashes = 0;
  std::size_t accepted = 0;
  for (unsigned seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation{seed};
    for (int i = 0; i < 1500; ++i) simulation.step(false);
    for (int round = 0; round < 200 && !simulation.is_idle(); ++round) {
      simulation.flush();
      for (int i = 0; i < 500; ++i) simulation.step(true);
    }
    ASSERT_TRUE(simulation.is_idle());
    expect_all_once(simulation);
    starts += simulation.starts;
    crashes += simulation.crashes;
    accepted += simulation.accepted.size();
  }
  EXPECT_GT(starts, 150);
  EXPECT_GT(crashes, 150);
  EXPECT_GT(accepted, 750U);
}

}  // namespace
}  // namespace sakia::impl
