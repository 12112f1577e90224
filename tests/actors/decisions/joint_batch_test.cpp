#include "actors/coordinator/joint_batch.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

TEST(JointBatch, ItemsJoinAMessageOnlyWhileItIsOnItsWay) {
  JointBatch<int>::Producer producer;
  std::vector<std::shared_ptr<JointBatch<int>>> sent;
  const auto add = [&](int item) {
    producer.add(item, [&](auto batch) { sent.push_back(batch); });
  };
  add(1);
  add(2);
  EXPECT_THAT(sent.back()->take(), testing::ElementsAre(1, 2));
  add(3);
  producer.start_anew();
  add(4);
  ASSERT_EQ(sent.size(), 3);
  EXPECT_THAT(sent[1]->take(), testing::ElementsAre(3));
  sent.clear();
  add(5);
  EXPECT_THAT(sent.at(0)->take(), testing::ElementsAre(5));
}

}  // namespace
}  // namespace sakia::impl
