#include "actors/requests/idempotency_keys.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

TEST(IdempotencyKeys, CallsThatComeTogetherShareOneLookUp) {
  using namespace std::chrono_literals;
  IdempotencyKeys keys;
  EXPECT_TRUE(keys.arrive("key", {"body"}));
  EXPECT_FALSE(keys.arrive("key", {"body"}));
  EXPECT_FALSE(keys.arrive("key", {"another body"}));
  EXPECT_FALSE(keys.arrive("key", {"body", 1s}));
  EXPECT_TRUE(keys.arrive("another key", {"body"}));

  const RequestId request{1, 2};
  const auto verdicts = keys.settle("key", StoredKey{request, "body", 0s});
  ASSERT_EQ(verdicts.size(), 4U);
  for (const int i : {0, 1}) EXPECT_EQ(std::get<RequestId>(verdicts[i].request), request);
  for (const int i : {2, 3}) {
    EXPECT_EQ(std::get<Refusal>(verdicts[i].request).kind, Refusal::Kind::mismatch);
  }
}

TEST(IdempotencyKeys, AFailedWriteLeavesTheKeyFree) {
  IdempotencyKeys keys;
  EXPECT_TRUE(keys.arrive("key", {"body"}));
  const auto verdicts = keys.settle("key", server_is_stopping());
  EXPECT_EQ(std::get<Refusal>(verdicts.at(0).request).kind, Refusal::Kind::unavailable);
  EXPECT_TRUE(keys.is_empty());
  EXPECT_TRUE(keys.arrive("key", {"another body"}));
}

}  // namespace

}  // namespace sakia::impl
