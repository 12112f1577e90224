#include "core/recycled.hpp"

#include <gtest/gtest.h>
#include <malloc.h>

#include <array>
#include <thread>
#include <vector>

namespace sakia::impl {
namespace {

using Kilobyte = std::array<std::size_t, 128>;

TEST(Recycler, AThreadKeepsOneListUntilItEndsAndLeavesOneForOthers) {
  const auto in_use = [] { return ::mallinfo2().uordblks; };
  const std::size_t before = in_use();
  std::thread{[&] {
    // It is older than the allocator's own variables, and so frees after they have gone.
    thread_local std::vector<std::shared_ptr<Kilobyte>> late;
    late.reserve(500);
    std::vector<std::shared_ptr<Kilobyte>> all(10'000);
    for (int round = 0; round < 2; ++round) {
      for (std::size_t i = 0; i < all.size(); ++i) all[i] = make_recycled<Kilobyte>(Kilobyte{i});
      for (std::size_t i = 0; i < all.size(); ++i) ASSERT_EQ(all[i]->front(), i);
    }
    late.assign(all.begin(), all.begin() + 500);
    all.clear();
    EXPECT_LT(in_use(), before + 3'000'000);
  }}.join();
  EXPECT_LT(in_use(), before + 1'200'000);

  std::thread{[] { EXPECT_EQ(make_recycled<Kilobyte>(Kilobyte{7})->front(), 7U); }}.join();
  EXPECT_LT(in_use(), before + 100'000);
}

}  // namespace
}  // namespace sakia::impl
