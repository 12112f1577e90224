#include "actors/partial_results.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {
namespace {

using testing::ElementsAre;

/// Each attempt has an executor of its own. Events read as "1:text" and "reset 1".
class PartialResultsTest : public testing::Test {
 protected:
  void publish(std::uint32_t attempt, std::string_view text, NodeId node = {}) {
    tell({.attempt = attempt, .node = node, .published = text});
  }
  void end(std::uint32_t attempt, int from, int to, std::string_view error = {}) {
    tell({.attempt = attempt,
          .start = Time{Duration{from}},
          .end = Time{Duration{to}},
          .error = error});
  }
  void tell(Span span) {
    span.executor = ExecutorId{span.attempt};
    results.on(span, [this](std::uint32_t attempt, std::optional<std::string_view> bytes) {
      const std::string number = std::to_string(attempt);
      events.push_back(bytes ? number + ":" + std::string{*bytes} : "reset " + number);
    });
  }

  PartialResults results;
  std::vector<std::string> events;
};

TEST_F(PartialResultsTest, ResetsOnlyAFailedAttemptThatHasPublished) {
  end(1, 0, 1, "failed");
  publish(2, "a");
  end(2, 2, 3, "failed");
  end(3, 4, 5, "failed");
  publish(4, "b");
  end(4, 6, 7);
  EXPECT_THAT(events, ElementsAre("2:a", "reset 2", "4:b"));
}

TEST_F(PartialResultsTest, ResetsAndSilencesTheLoserOfAHedge) {
  publish(1, "slow");
  publish(2, "quick");
  end(2, 5, 6);
  publish(1, "late");
  end(1, 0, 7);
  EXPECT_THAT(events, ElementsAre("1:slow", "2:quick", "reset 1"));
}

TEST_F(PartialResultsTest, ALoserThatReturnsLateDoesNotResetTheWinner) {
  publish(2, "quick");
  end(2, 5, 6);
  end(1, 0, 7);
  EXPECT_THAT(events, ElementsAre("2:quick"));
}

TEST_F(PartialResultsTest, ResetsWorkThatIsDoneAgainAfterItReturned) {
  publish(1, "a");
  end(1, 0, 1);
  publish(1, "b");
  end(1, 2, 3);
  end(1, 4, 5);
  EXPECT_THAT(events, ElementsAre("1:a", "reset 1", "1:b", "reset 1"));
}

TEST_F(PartialResultsTest, ResetsAnAttemptThatWasLostWithItsNode) {
  publish(1, "a", NodeId{7});
  publish(1, "b");
  EXPECT_THAT(events, ElementsAre("1:a", "reset 1", "1:b"));
}

TEST_F(PartialResultsTest, ResetsAnAttemptWhoseOwnerShardWasLostIfItRunsOnTheSameExecutorAgain) {
  tell({.published = "a", .remote_task = 1});
  tell({.published = "a", .remote_task = 2});
  tell({.published = "late", .remote_task = 1});
  tell({.error = "cancelled", .remote_task = 1});
  tell({.published = "b", .remote_task = 2});
  tell({.remote_task = 2});
  EXPECT_THAT(events, ElementsAre("1:a", "reset 1", "1:a", "1:b"));
}

TEST_F(PartialResultsTest, OnlyALaterRunResetsByItsEnd) {
  const auto at = [](int time) { return Time{Duration{time}}; };
  tell({.start = at(5), .published = "a"});
  tell({.start = at(1), .end = at(6), .error = "cancelled", .node = NodeId{7}});
  tell({.start = at(7), .published = "b"});
  tell({.start = at(8), .end = at(9), .remote_task = 3});
  EXPECT_THAT(events, ElementsAre("1:a", "1:b", "reset 1"));
}

}  // namespace
}  // namespace sakia::impl
