#include "server/cluster/ownership_policy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// One node that has taken one app.
class OwnedAtRest : public testing::Test, protected OwnershipPolicy::Apps {
 protected:
  OwnedAtRest() {
    view.revision = 1;
    view.members[self.name] = self;
    view.apps["app"] = own.versions = {{1, "hash"}};
    view.facts["app"] = {};
    lease.renew(now, 2s);
    step();
    view.owners["app"] = {self.name, self.incarnation, 1};
    policy.on_taken("app", 1, now);
  }

  [[nodiscard]] OwnedAppState state(const std::string& /*app*/) const override { return own; }
  [[nodiscard]] Duration longest_call(const std::string& /*app*/) const override { return {}; }

  std::vector<OwnershipPolicy::Action> step() {
    policy.step({now, view, lease, {}, {}});
    return policy.take_actions();
  }
  bool rests_after(Duration time) {
    lease.renew(now += time, 2s);
    step();
    return policy.is_at_rest(now, lease);
  }

  const Member self{"a", 1};
  ClusterView view;
  LeaseTerm lease;
  OwnedAppState own;
  OwnershipPolicy policy{self, *this};
  Duration now = 1h;
};

TEST_F(OwnedAtRest, RestsOnceItsAppIsServedAndListed) {
  EXPECT_FALSE(rests_after(0s));
  EXPECT_TRUE(rests_after(1s));
  own.is_spread = true;
  EXPECT_FALSE(rests_after(0s));
  view.facts["app"].is_spread = true;
  EXPECT_TRUE(rests_after(0s));
  EXPECT_FALSE(policy.is_at_rest(now + 1s, lease));
  policy.on_store_lost("app");
  EXPECT_FALSE(policy.is_at_rest(now, lease));
}

TEST_F(OwnedAtRest, AStepAtRestWouldOnlyVouchUntilTheLeasesEnd) {
  std::mt19937 random{1};
  const auto is_needless = [this](const OwnershipPolicy::Action& action) {
    const auto* vouch = std::get_if<OwnershipPolicy::Vouch>(&action.what);
    const auto* set = std::get_if<OwnershipPolicy::SetLeaving>(&action.what);
    return vouch != nullptr ? vouch->until == lease.valid_until()
                            : set != nullptr && !set->is_leaving;
  };
  int rests = 0;
  for (int turn = 0; turn < 2000; ++turn) {
    now += std::chrono::milliseconds{random() % 400};
    if (random() % 3 == 0) lease.renew(now, 2s);
    const bool is_at_rest = policy.is_at_rest(now, lease);
    const auto actions = step();
    if (random() % 2 == 0) policy.on_confirmed("app", now, true);
    rests += is_at_rest ? 1 : 0;
    ASSERT_TRUE(!is_at_rest || std::ranges::all_of(actions, is_needless)) << turn;
  }
  EXPECT_GT(rests, 1000);
  EXPECT_LT(rests, 1900);
}

}  // namespace
}  // namespace sakia::impl
