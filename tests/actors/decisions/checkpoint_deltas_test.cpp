// A request's deltas add up to its whole checkpoint, and cost what has changed.
#include "buckets/workflow/checkpoint_log.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// A user's trigger whose state depends on every event, and grows.
class Diarist final : public Trigger {
 public:
  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    note(object.key + object.group + std::to_string(object.size), ctx);
    diary_.size() % 2 == 0 ? ctx.drop(object.id) : ctx.set_timer(ctx.now() + 3ms);
  }
  void on_expect(const Expectation& expectation, TriggerContext& ctx) override {
    note(fmt::format("{}{}", expectation.count, fmt::join(expectation.keys, "")), ctx);
  }
  void on_source_started(const Source& source, TriggerContext& ctx) override {
    note("<", source, ctx);
  }
  void on_source_finished(const Source& source, TriggerContext& ctx) override {
    note(">", source, ctx);
  }
  bool on_source_failed(const Source& source, TriggerContext& ctx) override {
    note("!", source, ctx);
    return true;
  }
  void on_timer(TriggerContext& ctx) override { note("timer", ctx); }
  void on_close(TriggerContext& ctx) override { note("close", ctx); }

  [[nodiscard]] std::string save() const override { return diary_; }
  void restore(std::string_view saved) override { diary_ = saved; }

 private:
  void note(const std::string& text, const TriggerContext& ctx) {
    diary_ += text + std::to_string(ctx.now().time_since_epoch() / 1ms % 10);
  }
  void note(const char* sign, const Source& source, const TriggerContext& ctx) {
    note(fmt::format("{}{}{}", sign, source.function, static_cast<std::uint64_t>(source.id)), ctx);
  }

  std::string diary_;
};

/// A user's trigger that saves nothing.
class Unsaving final : public Trigger {
  void on_object(const ObjectRef& /*object*/, TriggerContext& /*ctx*/) override {}
};

std::shared_ptr<const Plan> plan_with_all_parts() {
  const std::vector<std::string> all{"next",  "bills",    "group", "join", "set",
                                     "diary", "unsaving", "notes", "race"};
  AppSpec spec{.name = "test", .entry = "work", .max_invocations = 1'000'000};
  spec.functions = {{.name = "work", .sends = all},
                    {.name = "pay", .sends = all, .side_effects = true},
                    {.name = "racer", .sends = {"quorum"}},
                    {.name = "sink"}};
  spec.triggers = {{"next", "immediate", "work"},
                   {"bills", "immediate", "pay"},
                   {"race", "immediate", "racer"},
                   {"quorum", "redundant", "sink", {{"k", 3}, {"n", 9}}},
                   {"group", "dynamic_group", "sink"},
                   {"join", "dynamic_join", "sink"},
                   {"set", "by_set", "sink", {{"keys", std::vector<std::string>{"0", "1", "2"}}}},
                   {"diary", "custom", "sink", {{"type", "diarist"}}},
                   {"unsaving", "custom", "sink", {{"type", "unsaving"}}}};
  spec.buckets = {{"set", true}};
  TriggerRegistry registry;
  registry.add(Extensions{}.add_trigger<Diarist>("diarist").add_trigger<Unsaving>("unsaving"));
  return std::make_shared<const Plan>(make_plan(std::move(spec), registry));
}

/// Plays the coordinator, the disk and the scheduler for one request.
class OneRequest {
 public:
  static constexpr RequestId id{0, 1};

  explicit OneRequest(CheckpointPolicy policy = {}, const char* entry = "work") : policy_{policy} {
    start({.request = id, .params = {{"a", "b"}}, .calls = {{entry, {object("first")}}}});
  }

  void start(Checkpoint from) {
    running.clear();
    is_storing_ = false;
    const auto first = std::make_shared<const Checkpoint>(std::move(from));
    log.add(first);
    engine.emplace(plan, store, 2, Host::server, limits::active_firings, policy_);
    engine->advance(now);
    apply(event::StartRequest{first});
  }

  void apply(Event event) {
    engine->apply(std::move(event));
    collect();
  }
  void pass(Duration time) {
    engine->advance(now += time);
    collect();
  }
  void finish_storing() {
    if (std::exchange(is_storing_, false)) apply(event::Stored{});
  }
  void commit(std::uint64_t serial, Commit commit = {}) {
    const InvocationPtr done = running.extract(serial).mapped();
    apply(event::Committed{done->key(), done->function, std::move(commit)});
  }
  /// The oldest invocation commits, and all that follows is stored.
  void step(Commit made = {}) {
    commit(running.begin()->first, std::move(made));
    finish_storing();
  }

  std::shared_ptr<StoredObject> object(const std::string& key, Payload payload = Payload{"x"}) {
    return store->make_object({.key = key}, std::move(payload));
  }
  [[nodiscard]] BucketIndex bucket(const std::string& name) const {
    return std::ranges::find(plan->buckets, name, &BucketPlan::name) - plan->buckets.begin();
  }
  Commit::Send send(const std::string& to, const std::string& key, Payload payload = Payload{"x"}) {
    return {bucket(to), object(key, std::move(payload))};
  }

  std::shared_ptr<const Plan> plan = plan_with_all_parts();
  std::shared_ptr<AppStore> store = std::make_shared<AppStore>(StoreBudget{8 * limits::mib, 0, {}});
  std::optional<WorkflowEngine> engine;
  Time now{1000h};
  std::map<std::uint64_t, InvocationPtr> running;
  CheckpointLog log;
  std::optional<Ended> end;
  std::uint64_t wholes = 0;
  std::uint64_t deltas = 0;
  std::uint64_t size = 0;  ///< Of all its checkpoints.

 private:
  void collect() {
    engine->end_turn();
    const EngineOutbox out = std::exchange(engine->out(), {});
    for (const Order& order : out.orders) {
      if (const auto* run = std::get_if<order::Run>(&order)) {
        running[run->invocation->serial] = run->invocation;
      }
    }
    for (const News& news : out.news) {
      if (const auto* ended = std::get_if<Ended>(&news)) end = *ended;
      if (const auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&news)) {
        write((*batch)->changes);
      }
    }
  }

  void write(const Changes& changes) {
    is_storing_ = true;
    for (const Ended& ended : changes.ended) end = ended;
    for (const CheckpointPtr& checkpoint : changes.checkpoints) {
      ++(checkpoint->delta ? deltas : wholes);
      size += metadata_size(*checkpoint);
      log.add(checkpoint);
    }
  }

  CheckpointPolicy policy_;
  bool is_storing_ = false;
};

std::string text_of_objects(const std::vector<ObjectPtr>& objects) {
  std::string text;
  for (const ObjectPtr& object : objects) {
    const ObjectRef& ref = object->ref();
    text += fmt::format("({} {} {})", static_cast<std::uint64_t>(ref.id), ref.key, ref.size);
  }
  return text;
}

/// Without the orders that mean nothing, and with the same IDs to come.
Checkpoint normalised(Checkpoint checkpoint, std::uint64_t last_object) {
  std::ranges::sort(checkpoint.triggers, {}, &TriggerImage::name);
  std::ranges::sort(checkpoint.put_keys);
  std::ranges::stable_sort(checkpoint.kept, {}, [](auto& one) { return one.object->ref().key; });
  for (TriggerImage& image : checkpoint.triggers) {
    for (const ObjectPtr& held : image.held) EXPECT_LE(held->ref().id, ObjectId{image.last_object});
    image.last_object = last_object;
  }
  return checkpoint;
}

/// The state that a trigger has once it is restored.
std::string restored_state(const Plan& plan, const TriggerImage& image) {
  if (image.log.empty()) return image.state;
  const TriggerPlan& planned = *std::ranges::find(plan.triggers, image.name, &TriggerPlan::name);
  TriggerEffects effects;
  TriggerHost host{0, planned.type.make(), effects};
  EXPECT_TRUE(host.restore(planned, image));
  EXPECT_TRUE(effects.firings.empty());
  return host.image(planned, 0).state;
}

std::vector<std::string> lines_of(const Plan& plan, const Checkpoint& given) {
  const Checkpoint c = normalised(given, 0);
  std::vector<std::string> lines{fmt::format(
      "{} {} {} {} {} {} {} {} {} {}", to_string(c.request), c.params.size(), c.last_serial,
      c.invocation_count, c.last_child, c.tolerated_error, c.begun_at.time_since_epoch().count(),
      fmt::join(c.awaited, ","), fmt::join(c.put_keys, ","), text_of_objects(c.replies))};
  for (const Checkpoint::Call& call : c.calls) {
    lines.push_back(fmt::format("call {} {} {} {} {}", call.function, call.serial, call.hop,
                                call.trigger, text_of_objects(call.inputs)));
  }
  for (const auto* sends : {&c.sends, &c.kept}) {
    for (const auto& [bucket, object, due] : *sends) {
      lines.push_back(fmt::format("send {} {} {}", bucket, due.time_since_epoch().count(),
                                  text_of_objects({object})));
    }
  }
  for (const ChildCall& child : c.children) {
    lines.push_back(fmt::format("child {} {}", child.number, text_of_objects({child.input})));
  }
  for (const TriggerImage& image : c.triggers) {
    lines.push_back(fmt::format("{} {} {} {} {} {}", image.name, image.signature,
                                image.timer.time_since_epoch().count(), image.has_finished,
                                image.is_closed, text_of_objects(image.held)));
    lines.push_back(restored_state(plan, image));
  }
  return lines;
}

/// Does random things to a request. Two with one seed do the same, whatever their policies.
class RandomRequest : public OneRequest {
 public:
  RandomRequest(unsigned seed, CheckpointPolicy policy) : OneRequest{policy}, random_{seed} {}

  void act() {
    const auto dice = below(100);
    if (dice < 25) return finish_storing();
    if (dice < 33) return pass(1ms * below(4));
    if (dice < 37) return put();
    if (dice < 45)
      return apply(event::ChildResult{id, 1 + random_() % (children_ + 1), {}, {}, any()});
    if (dice < 46) return start(normalised(*log.whole(), ++starts_ * 1'000'000));
    if (running.empty()) return;
    const auto chosen = std::next(running.begin(), below(running.size()));
    if (dice < 52) return apply(event::Started{chosen->second->key(), chosen->second->function});
    if (chosen->second->function >= 2) return commit(chosen->first, last_commit(*chosen->second));
    if (dice < 58) return chain(chosen->second);
    if (dice < 61) return give_up(running.extract(chosen).mapped());
    commit(chosen->first, any_commit());
  }

 private:
  std::int64_t below(std::uint64_t end) { return static_cast<std::int64_t>(random_() % end); }
  std::shared_ptr<StoredObject> any() {
    const std::string key = std::to_string(below(4));
    return object(key, store->copy(std::string(below(8) == 0 ? 300 : below(9), 'x')));
  }

  void put() {
    const Put put{id, bucket("set"), {any()}, std::to_string(below(30))};
    apply(event::PutInto{std::make_shared<const Put>(put), std::make_shared<PutResult>()});
  }
  void chain(InvocationPtr& from) {
    const FunctionIndex function = from->function;
    from = std::make_shared<const Invocation>(
        Invocation{from->request, from->serial, from->hop + 1, 0, 0, {any()}});
    apply(event::Continued{function, from, 1});
  }
  void give_up(const InvocationPtr& invocation) {
    apply(event::GaveUp{invocation, "failed " + std::to_string(below(3))});
  }
  Commit last_commit(const Invocation& invocation) {
    if (invocation.function == 2) return {{Commit::Send{bucket("quorum"), any()}}};
    return {{Commit::Reply{any()}}};
  }
  Commit any_commit() {
    Commit made{{Commit::Send{bucket(below(2) == 0 ? "next" : "bills"), any()}}};
    const std::vector<BucketIndex>& buckets = plan->functions[0].sends;
    for (auto left = below(6); left > 0; --left) {
      Commit::Send sent{buckets[below(buckets.size())], any()};
      if (below(5) == 0) sent.delay = 1ms * below(20);
      made.calls.emplace_back(std::move(sent));
    }
    if (below(4) == 0) {
      const auto count = static_cast<std::size_t>(1 + below(3));
      made.calls.emplace_back(
          Commit::Expect{bucket(below(2) == 0 ? "join" : "diary"),
                         std::make_shared<const Expectation>(Expectation{count})});
    }
    if (below(4) == 0) {
      made.children.push_back({.entry = "work", .input = any(), .reply_to = "group"});
      ++children_;
    }
    return made;
  }

  std::mt19937 random_;
  std::uint64_t children_ = 0;
  std::uint64_t starts_ = 0;
};

TEST(CheckpointDeltas, AddUpToTheWholeCheckpointAtEveryBatch) {
  constexpr CheckpointPolicy only_whole{UINT64_MAX, UINT32_MAX};
  std::uint64_t deltas = 0;
  std::uint64_t compactions = 0;
  std::uint64_t logs = 0;
  for (unsigned seed = 0; seed < 30; ++seed) {
    RandomRequest plain{seed, only_whole};
    RandomRequest lean{seed, {0, 0, seed % 3 * 20U, 1, seed % 2 * 20'000U}};
    for (int step = 0; step < 300 && !plain.end; ++step) {
      const std::uint64_t before = plain.wholes;
      plain.act();
      lean.act();
      ASSERT_EQ(lean.wholes + lean.deltas, plain.wholes) << seed;
      if (plain.wholes == before) continue;
      const CheckpointPtr merged = lean.log.whole();
      ASSERT_EQ(lines_of(*lean.plan, *merged), lines_of(*plain.plan, *plain.log.whole()))
          << "seed " << seed << ", step " << step;
      logs += std::ranges::any_of(merged->triggers, [](auto& one) { return !one.log.empty(); });
    }
    ASSERT_EQ(plain.deltas, 0U);
    deltas += lean.deltas;
    compactions += lean.wholes;

    plain.apply(event::Cancel{OneRequest::id});
    lean.apply(event::Cancel{OneRequest::id});
    plain.finish_storing();
    lean.finish_storing();
    ASSERT_TRUE(plain.end && lean.end) << seed;
    if (!plain.end->last) continue;
    ASSERT_FALSE(lean.end->last->delta);
    ASSERT_EQ(lines_of(*lean.plan, *lean.end->last), lines_of(*plain.plan, *plain.end->last));
  }
  EXPECT_GT(deltas, 500U);
  EXPECT_GT(compactions, 150U);
  EXPECT_GT(logs, 200U);
}

TEST(CheckpointDeltas, OneThatIsMissingLeavesNoCheckpoint) {
  const auto delta = [](std::uint64_t number) {
    return std::make_shared<const Checkpoint>(
        Checkpoint{.delta = std::make_shared<const Checkpoint::Delta>(Checkpoint::Delta{number})});
  };
  CheckpointLog log;
  log.add(std::make_shared<const Checkpoint>());
  log.add(delta(1));
  ASSERT_NE(log.whole(), nullptr);
  log.add(delta(3));
  log.add(delta(4));
  EXPECT_EQ(log.whole(), nullptr);
}

/// What each step of a chain adds to its request.
using Growth = std::function<void(OneRequest&, Commit&, const std::string& key)>;

std::uint64_t size_of_chain(int steps, const Growth& grow) {
  OneRequest request;
  for (int i = 0; i < steps; ++i) {
    Commit commit{{request.send("bills", "step")}};
    grow(request, commit, std::to_string(10'000 + i));
    request.step(std::move(commit));
  }
  EXPECT_FALSE(request.end);
  return request.size;
}

TEST(CheckpointDeltas, TenTimesTheStepsCostTenTimesTheSizeWhateverGrows) {
  std::map<std::string, Growth> growths;
  for (const char* to : {"group", "join", "diary", "unsaving", "notes", "next"}) {
    growths[to] = [to](OneRequest& request, Commit& commit, const std::string& key) {
      commit.calls.emplace_back(request.send(to, key));
    };
  }
  growths["delays"] = [](OneRequest& request, Commit& commit, const std::string& key) {
    commit.calls.emplace_back(Commit::Send{request.bucket("next"), request.object(key), false, 1h});
  };
  growths["replies"] = [](OneRequest& request, Commit& commit, const std::string& key) {
    commit.calls.emplace_back(Commit::Reply{request.object(key)});
  };
  growths["children"] = [](OneRequest& request, Commit& commit, const std::string& key) {
    commit.children.push_back({.entry = "work", .input = request.object(key), .reply_to = "group"});
  };
  growths["puts"] = [](OneRequest& request, Commit& /*commit*/, const std::string& key) {
    const Put put{OneRequest::id, request.bucket("set"), {request.object("0")}, key};
    request.apply(event::PutInto{std::make_shared<const Put>(put), std::make_shared<PutResult>()});
    request.finish_storing();
  };
  for (const auto& [name, grow] : growths) {
    EXPECT_LE(size_of_chain(2500, grow), 12 * size_of_chain(250, grow)) << name;
  }
}

/// Each invocation has the same large input, and its own checkpoint.
std::uint64_t size_of_fan_out(int width) {
  OneRequest request;
  const Payload shared = request.store->copy(std::string(limits::mib, 'x'));
  Commit fan;
  for (int i = 0; i < width; ++i) fan.calls.emplace_back(request.send("bills", "bill", shared));
  request.step(std::move(fan));
  for (int i = 0; i < width; ++i) request.step();
  EXPECT_TRUE(request.end && request.end->outcome.error.empty());
  return request.size;
}

TEST(CheckpointDeltas, TenTimesTheWidthCostsTenTimesTheSize) {
  EXPECT_LE(size_of_fan_out(5000), 12 * size_of_fan_out(500));
}

TEST(CheckpointDeltas, KeepNoLargePayloadThatTheRequestHasLetGo) {
  OneRequest request;
  Commit first{{request.send("bills", "step")}};
  for (int i = 0; i < 200; ++i) first.calls.emplace_back(request.send("group", "held"));
  request.step(std::move(first));
  std::weak_ptr<const Block> block;
  {
    const Payload large = request.store->copy(std::string(limits::mib, 'x'));
    block = large.block();
    for (int i = 0; i < 5; ++i) request.step({{request.send("bills", "step", large)}});
  }
  EXPECT_EQ(request.wholes, 1U);
  EXPECT_FALSE(block.expired());
  request.step({{request.send("bills", "step")}});
  EXPECT_TRUE(block.expired());
}

/// How many deltas in a row a chain takes at most, if its steps pass one payload on.
std::uint64_t most_deltas_of_forwarding(std::uint64_t payload_size, std::uint64_t copied_size) {
  OneRequest request{{.copied_size = copied_size}};
  const Payload passed = request.store->copy(std::string(payload_size, 'x'));
  std::uint64_t most = 0;
  for (std::uint64_t step = 0, in_a_row = 0; step < 100; ++step) {
    const std::uint64_t wholes = request.wholes;
    request.step({{request.send("bills", "step", passed)}});
    in_a_row = request.wholes == wholes ? in_a_row + 1 : 0;
    most = std::max(most, in_a_row);
  }
  return most;
}

TEST(CheckpointDeltas, APayloadThatIsCopiedIntoEachDiesWithEach) {
  constexpr std::uint64_t size = 32 * limits::kib;
  EXPECT_LE(most_deltas_of_forwarding(size, size), 4U);
  EXPECT_GT(most_deltas_of_forwarding(size + 1, size), 80U);
  EXPECT_GT(most_deltas_of_forwarding(size, 0), 80U);
}

TEST(CheckpointDeltas, ThreeSmallStepsTakeTwoWholeCheckpoints) {
  OneRequest request{{}, "pay"};
  ASSERT_EQ(request.running.size(), 1U) << "the first call is stored already";
  request.commit(1, {{request.send("bills", "second")}});
  ASSERT_TRUE(request.running.empty()) << "the second waits for its checkpoint";
  request.finish_storing();
  request.step({{request.send("bills", "third")}});
  request.step();
  EXPECT_TRUE(request.end);
  EXPECT_EQ(request.wholes, 2U);
  EXPECT_EQ(request.deltas, 0U);
}

}  // namespace
}  // namespace sakia::impl
