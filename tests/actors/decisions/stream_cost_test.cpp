// What a server stores for windows by group and sessions is in proportion to their objects.
#include "buckets/workflow/workflow_engine.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Sends each group one event, with a commit batch for every ten, and then fires them all.
class StreamCost {
 public:
  StreamCost(const TriggerSpec& trigger, int groups)
      : engine_{plan_of({{.name = "put", .sends = {"events"}}, {.name = "count"}}, {trigger}),
                store_, 1, Host::server, 100} {
    engine_.advance(now_);
    engine_.apply(event::Adopt{0, nullptr});
    for (int i = 0; i < groups; ++i) {
      put({.group = std::to_string(i), .event_time = Time{i * 1ms}});
      if (i % 10 == 0) run();
    }
    put({.key = SAKIA_ADVANCE_KEY, .event_time = Time{10h}});
    while (engine_.held_objects() > 0 || engine_.has_requests()) run();
    EXPECT_EQ(firings_, groups);
  }

  /// Moves the watermark in each of so many commit batches. Returns what they have stored.
  std::size_t advance(int count) {
    run();
    const std::size_t before = stored;
    for (int i = 1; i <= count; ++i) {
      put({.key = SAKIA_ADVANCE_KEY, .event_time = Time{10h + i * 1ms}});
      run();
    }
    return stored - before;
  }

  std::size_t stored = 0;  ///< Bytes of states, and a hundred for each object or event.

 private:
  void put(ObjectRef ref) {
    engine_.apply(event::StartRequest{std::make_shared<const Checkpoint>(
        Checkpoint{.request = {0, ++request_count_},
                   .sends = {{"events", store_->make_object(std::move(ref), {})}}})});
  }

  void run() {
    engine_.advance(now_ += 1ms);
    engine_.end_turn();
    const EngineOutbox out = std::exchange(engine_.out(), {});
    for (const Order& order : out.orders) {
      const auto* run = std::get_if<order::Run>(&order);
      if (run == nullptr) continue;
      ++firings_;
      engine_.apply(event::Committed{run->invocation->key(), run->invocation->function, {}});
    }
    for (const News& news : out.news) {
      const auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&news);
      if (batch == nullptr) continue;
      for (const auto& [name, image, events] : (*batch)->changes.streams) {
        stored += image ? image->state.size() + 100 * image->held.size() : 100 * events.size();
      }
      engine_.apply(event::Stored{});
    }
  }

  std::shared_ptr<AppStore> store_ = small_store();
  WorkflowEngine engine_;
  Time now_{1000h};
  std::uint64_t request_count_ = 0;
  int firings_ = 0;
};

TEST(StreamCosts, FiveTimesTheGroupsStoreAboutFiveTimesAsMuch) {
  for (const char* kind : {"by_time", "by_session"}) {
    const char* length = kind == std::string{"by_time"} ? "window" : "gap";
    const TriggerSpec trigger{
        "events", kind, "count", {{length, 1h}, {"per_group", true}, {"event_time", true}}};
    EXPECT_LT(StreamCost(trigger, 15'000).stored, 7 * StreamCost(trigger, 3000).stored) << kind;
  }
}

TEST(StreamCosts, SessionsThatHaveFiredAreNotStoredAgainWithEachAdvance) {
  const TriggerSpec trigger{"events", "by_session", "count", {{"gap", 1h}, {"event_time", true}}};
  EXPECT_LT(StreamCost(trigger, 3000).advance(50), 10'000U);
}

}  // namespace
}  // namespace sakia::impl
