// When a server's engine makes a commit batch, and in which order its windows hear objects.
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

/// Plays the checkpoint coordinator, a disk that takes no time, and the functions. An invocation
/// goes by the keys of its inputs.
class CommitBatches : public testing::Test {
 protected:
  /// The trigger is held until `end_resuming`, if it has been stored.
  void start() {
    running.clear();
    engine.emplace(plan, store, ++origins_, Host::server);
    engine->advance(now);
    const auto from = stream ? std::make_shared<const Stream>(*stream) : nullptr;
    apply(event::Adopt{0, from, from ? InputQueue::hold_all : never});
    for (const auto& [id, outbox_entry] : std::map{outbox_entries})
      apply(event::Deliver{0, id, outbox_entry});
  }

  void end_resuming() { apply(event::Hold{0, never}); }

  void apply(Event event) {
    engine->apply(std::move(event));
    collect();
  }

  void pass(Duration duration) {
    engine->advance(now += duration);
    collect();
  }

  /// A put into the bucket "raw".
  CheckpointPtr put(const std::string& key) {
    pass(1ms);
    auto first = std::make_shared<const Checkpoint>(Checkpoint{
        .request = {0, ++request_count_}, .sends = {{"raw", object(key)}}, .begun_at = now});
    apply(event::StartRequest{first});
    return first;
  }

  void commit(const std::string& keys, Commit commit = {}) {
    const InvocationPtr done = running.at(keys);
    running.erase(keys);
    apply(event::Committed{done->key(), done->function, std::move(commit)});
  }

  Commit::Send send(const std::string& bucket, const std::string& key, Duration event_time = {}) {
    const auto index = std::ranges::find(plan->buckets, bucket, &BucketPlan::name);
    return {static_cast<BucketIndex>(index - plan->buckets.begin()), object(key, Time{event_time})};
  }

  /// Commits with an event of that time.
  void stamp(const std::string& key, Duration time) { commit(key, {{send("stamps", key, time)}}); }

  void fan_out(int width) {
    put("fan");
    Commit bills;
    for (int i = 0; i < width; ++i) bills.calls.emplace_back(send("bills", std::to_string(i)));
    commit("fan", std::move(bills));
  }

  std::shared_ptr<const Plan> plan = plan_of(
      {{.name = "parse", .sends = {"stamps", "bills", "notes"}},
       {.name = "window"},
       {.name = "pay", .sends = {"notes", "bills"}, .side_effects = true}},
      {{"stamps", "by_time", "window", {{"window", 10s}, {"event_time", true}, {"idle", 1s}}},
       {"raw", "immediate", "parse"},
       {"bills", "immediate", "pay"}},
      1500, {{"raw"}});
  std::shared_ptr<AppStore> store = small_store();
  std::optional<WorkflowEngine> engine;
  Time now{1000h};
  std::map<std::string, InvocationPtr> running;
  std::vector<std::string> windows;
  std::optional<Stream> stream;
  std::map<OutboxEntryId, OutboxEntry> outbox_entries;
  bool is_disk_stalled = false;
  std::size_t persisted = 0;
  std::size_t waiting_objects = 0;
  std::vector<std::string> ends;  ///< The error, and how many objects were persisted before.

 private:
  std::shared_ptr<StoredObject> object(const std::string& key, Time event_time = {}) {
    return store->make_object({.key = key, .event_time = event_time}, {});
  }

  void note(const Ended& end) { ends.push_back(end.outcome.error + std::to_string(persisted)); }

  void write(const Changes& changes) {
    persisted += changes.persisted.size();
    waiting_objects = changes.waiting_objects.value_or(waiting_objects);
    for (const Ended& end : changes.ended) note(end);
    for (const auto& change : changes.streams) {
      Stream next = change.image ? Stream{1, *change.image} : stream.value_or(Stream{});
      next.log.insert(next.log.end(), change.events.begin(), change.events.end());
      stream = std::move(next);
    }
    outbox_entries.insert(changes.new_outbox_entries.begin(), changes.new_outbox_entries.end());
    for (const OutboxEntryId& id : changes.delivered_outbox_entries)
      EXPECT_EQ(outbox_entries.erase(id), 1U);
    if (!is_disk_stalled) engine->apply(event::Stored{});
  }

  void launch(const InvocationPtr& invocation) {
    std::string keys;
    for (const ObjectPtr& input : invocation->inputs) keys += input->ref().key;
    if (invocation->function == 1) {
      windows.push_back(keys);
    } else {
      running[keys] = invocation;
    }
  }

  void collect() {
    for (bool has_more = true; has_more;) {
      engine->end_turn();
      const EngineOutbox out = std::exchange(engine->out(), {});
      has_more = !out.news.empty();
      for (const Order& order : out.orders) {
        if (const auto* run = std::get_if<order::Run>(&order)) launch(run->invocation);
      }
      for (const News& news : out.news) {
        if (const auto* end = std::get_if<Ended>(&news)) note(*end);
        if (const auto* commit_batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&news))
          write((*commit_batch)->changes);
      }
    }
  }

  std::uint64_t origins_ = 0;
  std::uint64_t request_count_ = 0;
};

TEST_F(CommitBatches, PutsThatOvertakeEachOtherMakeNoEventLate) {
  start();
  put("a");
  put("b");
  stamp("b", 25s);
  stamp("a", 1s);
  EXPECT_THAT(windows, ElementsAre("a"));
}

TEST_F(CommitBatches, AnObjectStillWaitsForAnOlderRequestAfterARestart) {
  start();
  const CheckpointPtr older = put("a");
  put("b");
  stamp("b", 25s);
  start();
  pass(1h);
  apply(event::StartRequest{older});
  end_resuming();
  pass(1h);
  stamp("a", 1s);
  EXPECT_THAT(windows, ElementsAre("a"));
  EXPECT_TRUE(outbox_entries.empty());
}

TEST_F(CommitBatches, AWindowThatEndedWhileTheServerWasAwayWaitsForResumedRequests) {
  start();
  put("a");
  stamp("a", 1s);
  const CheckpointPtr unfinished = put("b");
  now += 1h;
  start();
  pass(1h);
  apply(event::StartRequest{unfinished});
  end_resuming();
  stamp("b", 2s);
  pass(8s);
  EXPECT_THAT(windows, ElementsAre("ab"));
}

TEST_F(CommitBatches, ObjectsThatWaitMoveToTheNextVersionInOrder) {
  start();
  put("a");
  put("b");
  stamp("b", 25s);
  apply(event::Yield{0});
  stamp("a", 1s);
  EXPECT_EQ(outbox_entries.size(), 2U);
  start();
  end_resuming();
  EXPECT_THAT(windows, ElementsAre("a"));
}

TEST_F(CommitBatches, AWindowKeepsItsWatermarkWhenOtherSettingsOfItsTriggerChange) {
  start();
  put("a");
  stamp("a", 1s);
  put("b");
  stamp("b", 25s);
  apply(event::Yield{0});
  AppSpec spec = plan->spec;
  spec.triggers[0].settings.values["max_ahead"] = 2h;
  plan = std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
  start();
  end_resuming();
  put("c");
  stamp("c", 2s);
  apply(event::Drain{});
  EXPECT_THAT(windows, ElementsAre("a", "b"));
  EXPECT_THAT(ends, testing::Contains(testing::HasSubstr("a late object")));
}

TEST_F(CommitBatches, AStepOfAWideRequestWaitsOnlyForItsOwnCheckpoint) {
  start();
  fan_out(1000);
  commit("0", {{send("bills", "early")}});
  EXPECT_TRUE(running.contains("early"));
}

TEST_F(CommitBatches, ARequestThatHasLoadedAnObjectEndsAfterThatIsStored) {
  start();
  fan_out(1000);
  put("reader");
  Commit::Send note = send("notes", "n");
  note.persist = true;
  is_disk_stalled = true;
  commit("1");
  commit("0", {{note}});
  ASSERT_EQ(persisted, 0U);
  ASSERT_NE(engine->find_persisted("notes", "n"), nullptr);
  commit("reader");
  EXPECT_THAT(ends, ElementsAre());
  is_disk_stalled = false;
  apply(event::Stored{});
  EXPECT_THAT(ends, ElementsAre("1"));
}

TEST_F(CommitBatches, FiringsDoNotShareALimitWhileADrainWaitsForRequests) {
  start();
  put("slow");
  commit("slow", {{send("bills", "unpaid")}});
  apply(event::Flush{1h, std::make_shared<bool>()});
  for (int i = 0; i <= 2000; ++i) {
    put("e");
    stamp("e", i * 10s);
  }
  EXPECT_EQ(windows.size(), 2000U);
}

TEST_F(CommitBatches, TellOfObjectsFromOtherEnginesThatPileUp) {
  start();
  apply(event::Hold{0, now - 1s});
  for (std::uint64_t serial = 1; serial <= 3000; ++serial) {
    const OutboxEntry entry{"stamps:window", send("stamps", "a").object, now};
    apply(event::Deliver{0, {now, 99, serial}, entry});
  }
  EXPECT_GT(waiting_objects, 2000U);
}

}  // namespace
}  // namespace sakia::impl
