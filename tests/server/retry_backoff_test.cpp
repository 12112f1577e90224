#include "server/gateway/retry_backoff.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

TEST(RetryBackoff, TriesEverMoreRarelyAndLastAtItsLimit) {
  RetryBackoff hold;
  Duration now = 1h;
  Duration longest{};
  int tries = 0;
  for (; const auto next = hold.next_try(now, now); ++tries) {
    longest = std::max(longest, *next - now);
    now = *next;
  }
  EXPECT_EQ(now, 1h + 10s);
  EXPECT_EQ(longest, 250ms);
  EXPECT_LT(tries, 50);
}

TEST(RetryBackoff, SlowTriesUseItUpButOneThatWasLongServedStartsItAnew) {
  RetryBackoff hold;
  EXPECT_TRUE(hold.next_try(0s, 1s));
  EXPECT_TRUE(hold.next_try(2s, 8s));
  EXPECT_FALSE(RetryBackoff{hold}.next_try(9s, 12s));
  EXPECT_EQ(hold.next_try(9s, 1h), 1h + 10ms);
}

TEST(RetryBackoff, OnlyWhatMayHaveBegunAndCannotBeRepeatedIsInDoubt) {
  using enum CallFailure::Sent;
  EXPECT_FALSE(is_in_doubt(Repeat::is_harmless, all));
  EXPECT_FALSE(is_in_doubt(Repeat::starts_another, part));
  EXPECT_TRUE(is_in_doubt(Repeat::starts_another, all));
  EXPECT_FALSE(is_in_doubt(Repeat::may_do_harm, nothing));
  EXPECT_TRUE(is_in_doubt(Repeat::may_do_harm, part));
}

}  // namespace
}  // namespace sakia::impl
