// Holds windows by group and sessions against models that try everything, over seeded events with
// saves at random points.
#include <sakia/testing/trigger.hpp>
#include "core/event_time_trigger.hpp"
#include "triggers/registry.hpp"
#include "triggers/state.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <tuple>

namespace sakia {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using testing::TriggerRunner;

/// Times are milliseconds.
struct GroupFiring {
  int end = 0;
  std::string group;
  int start = 0;
  std::vector<ObjectId> objects{};

  friend auto operator<=>(const GroupFiring&, const GroupFiring&) = default;
};

struct GroupEvent {
  ObjectId id{};
  std::string group;
  int time = 0;
};

std::set<GroupFiring> group_firings(const TriggerRunner& runner) {
  std::vector<GroupFiring> all;
  for (const auto& firing : runner.actions().firings) {
    std::map<std::string, std::string> params{firing.params.begin(), firing.params.end()};
    GroupFiring made{std::stoi(params["window_end"]), firing.objects.at(0).group,
                     std::stoi(params["window_start"])};
    for (const ObjectRef& object : firing.objects) made.objects.push_back(object.id);
    all.push_back(made);
  }
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &GroupFiring::end));
  std::set<GroupFiring> different{all.begin(), all.end()};
  EXPECT_EQ(different.size(), all.size());
  return different;
}

class GroupModel {
 public:
  GroupModel() = default;
  GroupModel(const GroupModel&) = delete;
  virtual ~GroupModel() = default;

  /// Returns false if it is late.
  virtual bool add(const GroupEvent& event) = 0;
  virtual void fire_until(int time) = 0;

  std::set<GroupFiring> fired;
  int closed = -1'000'000;
};

class GroupWindowModel final : public GroupModel {
 public:
  GroupWindowModel(int length, int slide) : length_{length}, slide_{slide} {}

  bool add(const GroupEvent& event) override {
    bool is_taken = false;
    for (int start = event.time - length_ + 1; start <= event.time; ++start) {
      if (start % slide_ != 0 || start + length_ <= closed) continue;
      open_[{start, event.group}].push_back(event.id);
      is_taken = true;
    }
    return is_taken;
  }

  void fire_until(int time) override {
    closed = std::max(closed, time);
    while (!open_.empty() && open_.begin()->first.first + length_ <= closed) {
      const auto first = open_.extract(open_.begin());
      fired.insert(
          {first.key().first + length_, first.key().second, first.key().first, first.mapped()});
    }
  }

 private:
  int length_;
  int slide_;
  std::map<std::pair<int, std::string>, std::vector<ObjectId>> open_;
};

/// Forms all sessions anew from all events that were in time. So a session that has fired, and that
/// a later event would have changed, shows as another.
class SessionModel final : public GroupModel {
 public:
  explicit SessionModel(int gap) : gap_{gap} {}

  bool add(const GroupEvent& event) override {
    bool is_in_time = event.time + gap_ > closed;
    for (const GroupFiring& session : sessions()) {
      if (session.group != event.group || session.end <= event.time) continue;
      if (session.end <= closed) return false;
      is_in_time = is_in_time || session.start <= event.time;
    }
    if (is_in_time) events_.push_back(event);
    return is_in_time;
  }

  void fire_until(int time) override {
    closed = std::max(closed, time);
    fired = sessions();
    std::erase_if(fired, [&](const GroupFiring& session) { return session.end > closed; });
  }

 private:
  [[nodiscard]] std::set<GroupFiring> sessions() const {
    std::vector<GroupEvent> events = events_;
    std::ranges::sort(events, {}, [](const GroupEvent& e) { return std::pair{e.group, e.time}; });
    std::vector<GroupFiring> all;
    for (const auto& [id, group, time] : events) {
      if (all.empty() || all.back().group != group || all.back().end <= time)
        all.push_back({0, group, time});
      all.back().end = time + gap_;
      all.back().objects.push_back(id);
      std::ranges::sort(all.back().objects);
    }
    return {all.begin(), all.end()};
  }

  int gap_;
  std::vector<GroupEvent> events_;
};

class GroupModels : public ::testing::TestWithParam<std::tuple<const char*, bool>> {
 protected:
  int pick(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }

  void start(unsigned seed) {
    random_.seed(seed);
    const auto [kind, by_event_time] = GetParam();
    const int length = pick(1, 8);
    Settings settings{{"gap", milliseconds{length}}};
    model = std::make_unique<SessionModel>(length);
    if (kind == std::string{"by_time"}) {
      const int slide = pick(1, length);
      settings = {
          {"window", milliseconds{length}}, {"slide", milliseconds{slide}}, {"per_group", true}};
      model = std::make_unique<GroupWindowModel>(length, slide);
    }
    lateness_ = pick(0, 8);
    if (by_event_time)
      settings.values.insert({{"event_time", true}, {"lateness", milliseconds{lateness_}}});
    runner.emplace(kind, settings);
    trend_ = by_event_time ? pick(-30, 5) : 0;
  }

  void step_in_event_time() {
    trend_ += pick(0, 3);
    const int time = trend_ - pick(0, 12);
    if (pick(0, 9) == 0) {
      runner->advance_event_time(Time{milliseconds{time}});
    } else if (!send(time)) {
      ++late;
      return;
    }
    model->fire_until(time - lateness_);
  }

  void step_in_arrival_time() {
    if (pick(0, 1) == 0) return void(send(trend_));
    runner->advance(1ms);
    model->fire_until(++trend_);
  }

  std::unique_ptr<GroupModel> model;
  std::optional<TriggerRunner> runner;
  int late = 0;

 private:
  bool send(int time) {
    const std::string group = std::vector<std::string>{"", "a", "\xff"}[pick(0, 2)];
    const std::size_t diverted = runner->actions().diverted.size();
    const ObjectId id = runner->send({.group = group, .event_time = Time{milliseconds{time}}});
    const bool is_taken = model->add({id, group, time});
    EXPECT_EQ(runner->actions().diverted.size() == diverted, is_taken);
    return is_taken;
  }

  std::minstd_rand random_;
  int lateness_ = 0;
  int trend_ = 0;
};

TEST_P(GroupModels, FireTheSame) {
  const bool by_event_time = std::get<1>(GetParam());
  for (unsigned seed = 1; seed <= 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    start(seed);
    for (int left = pick(0, 70); left > 0; --left) {
      if (pick(0, 3) == 0) runner->save_and_restore();
      by_event_time ? step_in_event_time() : step_in_arrival_time();
      ASSERT_TRUE(group_firings(*runner) == model->fired);
    }
    runner->close();
    model->fire_until(1'000'000);
    EXPECT_TRUE(group_firings(*runner) == model->fired);
    EXPECT_EQ(runner->held(), 0U);
  }
  EXPECT_EQ(late > 100, by_event_time);
}

TEST_P(GroupModels, FireManyGroupsInStepsWithSavesBetween) {
  const auto [kind, by_event_time] = GetParam();
  Settings settings{{kind == std::string{"by_time"} ? "window" : "gap", 1s}, {"per_group", true}};
  if (by_event_time) settings.values["event_time"] = true;
  TriggerRunner many{kind, settings};
  for (int i = 0; i < 2500; ++i) many.send({.group = std::to_string(i), .event_time = Time{}});
  many.close();
  EXPECT_EQ(many.actions().firings.size(), 1000U);
  many.save_and_restore();
  many.advance(0s);
  EXPECT_EQ(group_firings(many).size(), 2500U);
  EXPECT_EQ(many.held(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Kinds, GroupModels,
                         ::testing::Combine(::testing::Values("by_time", "by_session"),
                                            ::testing::Bool()));

TEST(BySession, AnEventOutOfOrderMergesTwoSessions) {
  TriggerRunner runner{"by_session", {{"gap", 10s}, {"event_time", true}, {"lateness", 20s}}};
  runner.send({.key = "a", .event_time = Time{0s}});
  runner.send({.key = "c", .event_time = Time{18s}});
  runner.send({.key = "b", .event_time = Time{9s}});
  runner.advance_event_time(Time{48s});
  const auto& firing = runner.actions().firings.at(0);
  EXPECT_THAT(firing.keys(), ::testing::ElementsAre("a", "c", "b"));
  EXPECT_EQ(firing.params, (Params{{"window_start", "0"}, {"window_end", "28000"}}));
}

TEST(BySession, FiresWhenIdle) {
  TriggerRunner runner{"by_session", {{"gap", 10s}, {"event_time", true}, {"idle", 1s}}};
  runner.send({.event_time = Time{5s}});
  runner.advance(9999ms);
  EXPECT_EQ(runner.held(), 1U);
  runner.advance(1ms);
  EXPECT_EQ(runner.held(), 0U);
}

TEST(BySession, RefusesWrongSettings) {
  for (const Settings& settings :
       {Settings{}, Settings{{"gap", 0s}}, Settings{{"gap", 1500us}},
        Settings{{"gap", 1s}, {"lateness", 1s}}, Settings{{"gap", 1s}, {"per_group", false}},
        Settings{{"gap", 1s}, {"window", 1s}}}) {
    EXPECT_THROW(TriggerRunner("by_session", settings), UsageError);
  }
}

/// That version left the empty windows open after it had caught up, until the next event.
TEST(ByEventTime, PlaysTheLogOfAStateOfVersion2AsItWasHeard) {
  const std::optional<Time> none;
  const std::map<Time, int> no_panes;
  const std::string saved =
      impl::save_state(2, std::pair{1'000'000, 1'000'000}, std::tuple{no_panes, 0, none}, none,
                       Time{}, false, none, none);
  const auto make =
      impl::TriggerRegistry{}
          .resolve({.bucket = "b",
                    .kind = "by_time",
                    .settings = {{"window", 1ms}, {"event_time", true}, {"lateness", 2s}}})
          .make;
  for (const bool is_log : {true, false}) {
    TriggerRunner runner{[&] {
      auto trigger = make();
      trigger->restore(saved);
      if (!is_log) dynamic_cast<impl::EventTimeTrigger&>(*trigger).connect({"b:f"});
      return trigger;
    }};
    for (int i = 0; i < 1500; ++i) runner.send({.event_time = Time{milliseconds{i}}});
    runner.send({.event_time = Time{9s}});
    runner.send({.event_time = Time{3s}});
    EXPECT_EQ(runner.actions().firings.size(), is_log ? 1501U : 1500U);
  }
}

}  // namespace
}  // namespace sakia
