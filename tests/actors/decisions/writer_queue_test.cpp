#include "buckets/collections/writer_queue.hpp"

#include <gmock/gmock.h>

#include <vector>

namespace sakia::impl {
namespace {

TEST(WriterQueue, RequestsTakeTurnsAndRepeatsGoFirst) {
  WriterQueue queue;
  for (const std::uint64_t serial : {11, 12, 13, 14, 21, 22, 31}) {
    queue.push_back({{0, serial / 10}, serial});
  }
  std::vector<std::uint64_t> order;
  while (!queue.empty()) {
    const InvocationKey first = queue.front();
    order.push_back(first.serial);
    queue.pop_front();
    if (order.size() == 1) queue.push_front(first);
    if (first.serial == 22) queue.push_back({{0, 3}, 32});
  }
  EXPECT_THAT(order, testing::ElementsAre(11, 11, 21, 31, 12, 22, 13, 32, 14));
}

TEST(WriterQueue, ErasedWritersLeaveNoTraceAndTheOthersKeepTheirTurn) {
  WriterQueue queue;
  for (const std::uint64_t serial : {11, 12, 13, 21, 22, 31}) {
    queue.push_back({{0, serial / 10}, serial});
  }
  for (const std::uint64_t serial : {10, 20, 30}) queue.push_front({{0, serial / 10}, serial});
  queue.erase_if({0, 1}, [](InvocationKey key) { return key.serial < 13; });
  queue.erase_if({0, 2}, [](InvocationKey) { return true; });
  queue.push_back({{0, 2}, 21});
  std::vector<std::uint64_t> order;
  for (; !queue.empty(); queue.pop_front()) order.push_back(queue.front().serial);
  EXPECT_THAT(order, testing::ElementsAre(30, 13, 31, 21));
}

}  // namespace
}  // namespace sakia::impl
