#include "actors/apps/open_edge_requests.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

TEST(OpenEdgeRequests, KnowsTheOldestThatIsStillOpen) {
  const auto at = [](int second) { return Time{std::chrono::seconds{second}}; };
  const auto edge_requests = std::make_shared<OpenEdgeRequests>();
  auto first = edge_requests->open(at(1));
  edge_requests->open(at(2));
  auto last = edge_requests->open(at(3));
  EXPECT_EQ(edge_requests->count(), 2U);
  EXPECT_EQ(edge_requests->since(), at(1));
  first.reset();
  EXPECT_EQ(edge_requests->since(), at(3));
  last.reset();
  EXPECT_EQ(edge_requests->since(), never);
}

}  // namespace
}  // namespace sakia::impl
