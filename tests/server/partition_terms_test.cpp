#include "actors/partitions/node_messages.hpp"
#include "actors/partitions/traffic_meter.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

TEST(TrafficMeter, FindsAnAppBusyOnceInASecond) {
  TrafficMeter meter{3};
  std::string marks;
  for (const Duration now : {0ms, 900ms, 1000ms, 1001ms, 1002ms, 1003ms}) {
    marks += meter.count("app", now) ? '!' : '.';
  }
  EXPECT_FALSE(meter.count("other", 1004ms));
  EXPECT_EQ(marks, "....!.");
  EXPECT_EQ(meter.take_busy(), std::set<std::string>{"app"});
  EXPECT_TRUE(meter.take_busy().empty());

  TrafficMeter off{0};
  off.mark_busy("app");
  EXPECT_FALSE(off.count("app", 0s));
  EXPECT_TRUE(off.take_busy().empty());
}

TEST(CallLengths, AreShortOnlyOnceManyHaveBeen) {
  CallLengths calls;
  const auto are_short_after = [&](std::uint64_t ended, Duration time) {
    calls.add(ended, time);
    calls.judge(2ms);
    return calls.are_short();
  };
  EXPECT_FALSE(are_short_after(20, 1ms));
  EXPECT_TRUE(are_short_after(1'000'000, 1s));
  EXPECT_TRUE(are_short_after(1, 500ms));
  EXPECT_FALSE(are_short_after(1, 1h));
  EXPECT_FALSE(are_short_after(1000, 1ms));
  EXPECT_TRUE(are_short_after(5000, 1ms));

  EXPECT_FALSE(CallLengths{}.judge(0s));
  EXPECT_TRUE(CallLengths{}.judge(1s));
}

/// Homes change the terms, and a network delays, reorders and loses them.
class LeasedTerms {
 public:
  explicit LeasedTerms(std::uint64_t seed) : random_{seed} {}

  void step() {
    now_ += std::chrono::milliseconds{random_() % (is_one_in(50) ? 3000 : 100)};
    if (is_one_in(200)) {
      home_ = GrantedLease{++epoch_, now_};
      awaited_ = 0;
    }
    if (is_one_in(10)) changes_.emplace_back(home_.end(), ++revision_);
    if (awaited_ == 0 || is_one_in(10)) {
      under_way_.emplace_back(home_.next_stamp(), revision_);
      awaited_ = under_way_.back().first.number;
    }
    if (!under_way_.empty() && !is_one_in(3)) deliver();
    for (; !changes_.empty() && changes_.front().first <= now_; changes_.pop_front()) {
      promised = changes_.front().second;
    }
  }

  [[nodiscard]] bool follower_acts() const { return now_ < follower_.end(); }

  std::uint64_t promised = 0;  ///< The home has waited out all terms before that revision.
  std::uint64_t held = 0;      ///< By the follower.

 private:
  bool is_one_in(std::uint64_t count) { return random_() % count == 0; }

  void deliver() {
    std::swap(under_way_[random_() % under_way_.size()], under_way_.back());
    const auto [stamp, revision] = under_way_.back();
    under_way_.pop_back();
    if (is_one_in(10) || !follower_.take(stamp)) return;
    held = revision;
    follower_.on_reporting(stamp, now_);
    if (is_one_in(10) || stamp.epoch != epoch_ || stamp.number != awaited_) return;
    home_.on_report(now_);
    awaited_ = 0;
  }

  std::mt19937_64 random_;
  Duration now_ = 1h;
  std::uint64_t epoch_ = 1;
  std::uint64_t revision_ = 0;
  std::uint64_t awaited_ = 0;
  GrantedLease home_{epoch_, now_};
  HeldLease follower_{epoch_};
  std::vector<std::pair<TermsStamp, std::uint64_t>> under_way_;
  std::deque<std::pair<Duration, std::uint64_t>> changes_;
};

TEST(TermsLease, NoFollowerActsOnTermsThatTheHomeHasWaitedOut) {
  int acting = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    LeasedTerms run{seed};
    for (int step = 0; step < 1000; ++step) {
      run.step();
      if (!run.follower_acts()) continue;
      ++acting;
      ASSERT_GE(run.held, run.promised) << "seed " << seed;
    }
  }
  EXPECT_GT(acting, 20'000);
  EXPECT_LT(acting, 99'000);
}

TEST(NodeMessages, TermsAndReportsArriveWhole) {
  NodeTerms terms{PartitionId{256}, {1, 2, 3}, {AppNumber{4}, "app"}, 5, true, true, {6}, {7, 8}};
  terms.question = {true, RequestFilter{"app", RequestState::failed, 9, "cursor"}};
  terms.releases = {{10, 11}};
  const NodeTerms taken = decode_terms(encode(terms));
  EXPECT_EQ(encode(taken), encode(terms));
  EXPECT_EQ(taken.record.name, "app");
  EXPECT_EQ(taken.question.list.value().before, "cursor");

  FollowerReport report{.admitted = {1, 2}, .active_requests = {{3, 4}}};
  report.figures.functions.push_back({"f", 5, 6});
  report.figures.request_time.add(1h + 1s);
  report.ends[{3, "f", FailureAttribution::Kind::none}].failed = 7;
  report.activity[3].executors = 8;
  report.listed.push_back({{.id = {9, 10}}});
  const FollowerReport heard = decode_report(encode(report));
  EXPECT_EQ(encode(heard), encode(report));
  EXPECT_EQ(heard.figures.request_time.buckets.back(), 1U);
  EXPECT_EQ(heard.listed.at(0).summary.id, (RequestId{9, 10}));
  EXPECT_THROW(decode_report("damaged"), Error);
}

}  // namespace
}  // namespace sakia::impl
