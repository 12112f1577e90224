#include "net/async/strand.hpp"

#include <sakia/error.hpp>
#include "net/async/turn_queue.hpp"
#include "net/run_on.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace sakia::impl {
namespace {

class StrandTest : public testing::Test {
 protected:
  Async<> fail_on_pool() {
    co_await strand.run(pool, [] { throw Error{"on the pool"}; });
  }

  Async<> work_in_turn(std::string name, TurnQueue* queue) {
    const TurnQueue::Turn held = co_await queue->take();
    steps.push_back(name + " begins");
    co_await strand.run(pool, [&] { EXPECT_FALSE(loop.is_current()); });
    EXPECT_TRUE(loop.is_current());
    steps.push_back(name + " ends");
  }

  std::vector<std::string> steps;
  Loop loop{std::nullopt};
  Strand strand{loop, [this](const std::string& cause) { steps.push_back("threw " + cause); }};
  ThreadPool pool{2};
  TurnQueue turns{strand};
};

TEST_F(StrandTest, ItsSupervisorHearsWhatNothingHandles) {
  run_on(loop, [this] {
    strand.post([] { throw Error{"in a job"}; });
    strand.after(std::chrono::hours{1}, [] { throw Error{"in a timer"}; });
    strand.spawn(fail_on_pool());
  });
  strand.finish();
  std::ranges::sort(steps);
  EXPECT_EQ(steps,
            (std::vector<std::string>{"threw in a job", "threw in a timer", "threw on the pool"}));
}

TEST_F(StrandTest, WhoWaitsGetsTheException) {
  EXPECT_THROW(strand.wait(fail_on_pool()), Error);
  EXPECT_TRUE(steps.empty());
}

TEST_F(StrandTest, ATurnLastsThroughWaits) {
  run_on(loop, [this] {
    for (const char* name : {"a", "b"}) strand.spawn(work_in_turn(name, &turns));
  });
  strand.finish();
  EXPECT_EQ(steps, (std::vector<std::string>{"a begins", "a ends", "b begins", "b ends"}));
}

TEST_F(StrandTest, AWideQueueLetsInOneForEachThatEnds) {
  TurnQueue two{strand, 2};
  run_on(loop, [&] {
    for (const char* name : {"a", "b", "c"}) strand.spawn(work_in_turn(name, &two));
  });
  strand.finish();
  ASSERT_EQ(steps.size(), 6U);
  EXPECT_EQ(steps[1], "b begins");
  EXPECT_TRUE(steps[2].ends_with("ends"));
}

}  // namespace

}  // namespace sakia::impl
