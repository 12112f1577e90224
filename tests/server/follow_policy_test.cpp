#include "server/cluster/follow_policy.hpp"

#include "net/etcd/rendezvous.hpp"

#include <gtest/gtest.h>

#include <array>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr PartitionId partition{256};

/// The app's home is `home`, and this node is next in line.
class Follow : public testing::Test {
 protected:
  Follow() {
    const std::string home{first_node("app", {"a", "b"})};
    self = {home == "a" ? "b" : "a", 2};
    view.members = {{home, {home, 1}}, {self.name, self}};
    view.owners["app"] = {home, 1, 1};
    view.apps["app"] = {{1, "hash"}};
    view.facts["app"].is_spread = true;
    policy.emplace(self, [this](const std::string&) { return state; });
  }

  /// What it decides after so long, by the names of all actions but `Vouch`.
  std::string after(Duration time, std::set<std::string> busy = {}) {
    now += time;
    if (has_etcd) lease.renew(now, 2s);
    if (has_terms) state.terms_end = now + 2s;
    policy->step({now, view, lease, std::move(busy), is_draining});
    std::string names;
    for (const FollowPolicy::Action& action : policy->take_actions()) {
      if (const auto* vouch = std::get_if<FollowPolicy::Vouch>(&action.what)) {
        sure_until = vouch->until;
        continue;
      }
      constexpr std::array all{"follow", "", "confirm", "leave", "close", "release"};
      names.append(names.empty() ? "" : " ") += all.at(action.what.index());
    }
    return names;
  }

  void show_claim() {
    view.followers[FollowerClaim::name_of("app", partition)] = {"app", partition, self.name, 2};
  }
  void open() {
    ASSERT_EQ(after(0s, {"app"}), "follow");
    show_claim();
    policy->on_opened("app", partition, now);
  }
  void lose_home() {
    view.members.erase(view.owners.extract("app").mapped().node);
    has_terms = false;
  }

  Member self;
  ClusterView view;
  LeaseTerm lease;
  OwnedAppState state;
  std::optional<FollowPolicy> policy;
  Duration now = 1h;
  Duration sure_until{};
  bool has_etcd = true;
  bool has_terms = true;
  bool is_draining = false;
};

TEST_F(Follow, OnlyABusyAppThatIsSpreadAndStaysElsewhere) {
  EXPECT_EQ(after(1s), "");
  EXPECT_EQ(after(1s, {"unknown"}), "");
  view.facts["app"].is_spread = false;
  EXPECT_EQ(after(1s, {"app"}), "");
  view.facts["app"].is_spread = true;
  view.members[view.owners["app"].node].is_draining = true;
  EXPECT_EQ(after(1s, {"app"}), "");
  EXPECT_TRUE(policy->followed().empty());
}

TEST_F(Follow, LeavesAnIdleAppOnceItsRequestsHaveEnded) {
  open();
  ++state.started;
  EXPECT_EQ(after(59s), "");
  EXPECT_EQ(after(59s), "");
  state.requests = 1;
  EXPECT_EQ(after(1h), "");
  state.requests = 0;
  EXPECT_EQ(after(1s), "leave");
  EXPECT_EQ(after(5ms), "close release");
  policy->on_failed("app", now);
  EXPECT_EQ(after(FollowPolicy::rest), "release");
  EXPECT_FALSE(policy->followed().empty());
  policy->on_released("app", now);
  EXPECT_TRUE(policy->followed().empty());
}

TEST_F(Follow, LeavesAHomeThatSendsNoTerms) {
  has_terms = false;
  open();
  state.calls = state.requests = 1;
  EXPECT_EQ(after(FollowPolicy::unheard_time - 1s), "");
  EXPECT_EQ(after(1s), "leave");
  EXPECT_EQ(after(HandOver::time_for_requests), "close release");
}

TEST_F(Follow, ADrainWaitsForCallsButNotLongForRequests) {
  open();
  state.calls = state.requests = 1;
  is_draining = true;
  EXPECT_EQ(after(1s), "leave");
  EXPECT_EQ(after(20s), "");
  state.calls = 0;
  EXPECT_EQ(after(5ms), "close release");
}

TEST_F(Follow, NoCallHoldsUpATakeoverForLong) {
  open();
  state.calls = 1;
  EXPECT_EQ(after(1s), "");
  lose_home();
  EXPECT_EQ(after(100ms), "leave");
  EXPECT_EQ(after(1s), "");
  EXPECT_EQ(after(1s), "close release");
}

TEST_F(Follow, WithoutEtcdItIsSureOnlyByItsWrites) {
  open();
  state.has_side_effects = true;
  has_etcd = false;
  EXPECT_EQ(after(3s - 100ms), "confirm");
  EXPECT_LT(sure_until, now);
  policy->on_confirmed(partition, now, true);
  EXPECT_EQ(after(100ms), "confirm");
  EXPECT_GT(sure_until, now);
  policy->on_confirmed(partition, now, false);
  EXPECT_EQ(after(2s), "close release");
}

TEST_F(Follow, AFencedWriterEndsItAtOnce) {
  open();
  state.calls = 1;
  policy->on_store_lost(PartitionId{512});
  EXPECT_EQ(after(0s), "");
  policy->on_store_lost(partition);
  EXPECT_EQ(after(0s), "close release");
}

TEST_F(Follow, TheClaimOfAFailedTryIsReleased) {
  EXPECT_EQ(after(0s, {"app"}), "follow");
  policy->on_failed("app", now);
  show_claim();
  EXPECT_EQ(after(0s, {"app"}), "");
  EXPECT_EQ(after(FollowPolicy::rest, {"app"}), "release");
}

}  // namespace
}  // namespace sakia::impl
