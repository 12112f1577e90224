#include "server/open_edge_requests.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

TEST(OpenVisits, KnowsTheOldestThatIsStillOpen) {
  const auto at = [](int second) { return Time{std::chrono::seconds{second}}; };
  const auto visits = std::make_shared<OpenVisits>();
  auto first = visits->open(at(1));
  visits->open(at(2));
  auto last = visits->open(at(3));
  EXPECT_EQ(visits->count(), 2U);
  EXPECT_EQ(visits->since(), at(1));
  first.reset();
  EXPECT_EQ(visits->since(), at(3));
  last.reset();
  EXPECT_EQ(visits->since(), never);
}

}  // namespace
}  // namespace sakia::impl
