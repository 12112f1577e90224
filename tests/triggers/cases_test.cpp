// Settings, messages, custom types, and the corners that the models do not reach.
#include <sakia/testing/trigger.hpp>
#include "triggers/registry.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace sakia {
namespace {

using namespace std::chrono_literals;
using testing::TriggerRunner;
using Keys = std::vector<std::string>;
using Scope = impl::TriggerType::Scope;

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Fires on pairs, and reads one setting of each type.
class Pairs final : public Trigger {
 public:
  explicit Pairs(const Settings& settings) : gap_{settings.duration("gap")} {
    if (settings.size("room", 1) == 0) settings.refuse("room", "must not be empty");
    if (settings.flag("broken", false)) throw std::runtime_error{"no licence"};
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    held_.push_back(object.id);
    if (held_.size() == 2) ctx.set_timer(ctx.now() + gap_);
  }

  void on_timer(TriggerContext& ctx) override { ctx.fire(held_); }

 private:
  Duration gap_;
  std::vector<ObjectId> held_;
};

/// Resolves as if the table began at line 10 of a manifest, with the keys from line 11 in order.
impl::TriggerType resolve(const std::string& kind, const Settings& settings = {}) {
  impl::TriggerSpec spec{.bucket = "in", .kind = kind, .settings = settings, .origin = {"m", 10}};
  std::uint32_t line = 10;
  for (const auto& [key, value] : settings.values) spec.origin.key_lines[key] = ++line;
  Extensions extensions;
  extensions.add_trigger<Pairs>("pairs");
  extensions.add_trigger<Pairs>("shared", TriggerScope::across_requests_in_order);
  detail::add_actor_type(extensions, "actor", [](const Settings& own) { return own.integer("n"); });
  impl::TriggerRegistry registry;
  registry.add(extensions);
  return registry.resolve(spec);
}

std::string refusal(const std::string& kind, const Settings& settings = {}) {
  return error_of([&] { resolve(kind, settings); });
}

TEST(Settings, GettersConvertAndFallBack) {
  const Settings settings{{"on", true},  {"n", 3},         {"x", 0.5},        {"wait", "1.5s"},
                          {"span", 2ms}, {"room", "2KiB"}, {"all", Keys{"a"}}};
  EXPECT_TRUE(settings.flag("on", false));
  EXPECT_EQ(settings.integer("n"), 3);
  EXPECT_EQ(settings.number("n") + settings.number("x"), 3.5);
  EXPECT_EQ(settings.duration("wait") + settings.duration("span"), 1502ms);
  EXPECT_EQ(settings.size("room") + settings.size("n"), 2051U);
  EXPECT_EQ(settings.list("all"), Keys{"a"});
  EXPECT_EQ(settings.text("absent", "usual"), "usual");
  EXPECT_EQ(error_of([&] { (void)settings.text("absent"); }), R"(the setting "absent" is missing)");
}

TEST(Settings, WrongOnesNameTheLineAndTheCure) {
  EXPECT_EQ(refusal("by_sett"),
            R"(m:10: unknown kind of trigger "by_sett"; did you mean "by_set"?)");
  EXPECT_EQ(refusal("by_time", {{"windwo", "1s"}}),
            R"(m:11: unknown key "windwo" in the by_time trigger on "in"; did you mean "window"?)");
  EXPECT_EQ(refusal("redundant", {{"n", 3}}),
            R"(m:10: the redundant trigger on "in" needs the key "k")");
  EXPECT_EQ(refusal("redundant", {{"k", 4}, {"n", 3}}),
            R"(m:11: "k" of the redundant trigger on "in" must be at most "n", which is 3)");

  const auto says = [](const std::string& kind, const Settings& settings, const char* words) {
    const std::string message = refusal(kind, settings);
    EXPECT_NE(message.find(words), std::string::npos) << message;
  };
  says("immediate", {{"rerum", 1}}, R"(did you mean "rerun"?)");
  says("by_name", {{"key", 7}}, "must be text");
  says("by_set", {{"keys", Keys{}}}, "at least one key");
  says("by_set", {{"keys", Keys{"a", "a"}}}, R"("a" twice)");
  says("redundant", {{"k", 0}, {"n", 3}}, "at least 1");
  says("by_batch_size", {{"size", 0}}, "at least 1");
  says("by_batch_size", {{"size", 2.5}}, "a whole number");
  says("by_batch_size", {{"size", 2}, {"linger", -1ms}}, "from zero to ten years");
  says("by_time", {{"window", 5}}, "with its unit");
  says("by_time", {{"window", "5 parsecs"}}, "is not a duration");
  says("by_time", {{"window", "0s"}}, "longer than zero");
  says("by_time", {{"window", "1s"}, {"slide", "2s"}}, R"(at most "window")");
  says("by_time", {{"window", "1s"}, {"slide", "0s"}}, "a thousandth");
  says("by_time", {{"window", "1s"}, {"slide", "999us"}}, "a thousandth");
  says("by_time", {{"window", "1s"}, {"slide", "1ms"}}, "no error");
  says("by_time", {{"window", "1s"}, {"late", "b"}}, "needs event_time = true");
}

TEST(Custom, WrongSettingsNameTheLineAndTheCure) {
  EXPECT_EQ(refusal("custom"), R"(m:10: the custom trigger on "in" needs the key "type")");
  EXPECT_EQ(refusal("custom", {{"type", "pears"}}),
            R"(m:11: unknown custom type "pears"; did you mean "pairs"?)");
  EXPECT_EQ(refusal("custom", {{"gpa", "1s"}, {"type", "pairs"}}),
            R"(m:11: the pairs trigger on "in" has "gpa" but needs "gap"; did you mean "gap"?)");
  EXPECT_EQ(refusal("custom", {{"gap", "1s"}, {"rom", 1}, {"type", "pairs"}}),
            R"(m:12: unknown key "rom" in the pairs trigger on "in"; did you mean "room"?)");
  EXPECT_EQ(refusal("custom", {{"gap", "1s"}, {"room", 0}, {"type", "pairs"}}),
            R"(m:12: "room" of the pairs trigger on "in" must not be empty)");
  EXPECT_EQ(refusal("custom", {{"broken", true}, {"gap", "1s"}, {"type", "pairs"}}),
            R"(m:13: the pairs trigger on "in" cannot be made: no licence)");
}

TEST(Custom, TypesAreHostedByTheirScope) {
  const auto own = resolve("custom", {{"type", "pairs"}, {"gap", "1s"}});
  EXPECT_TRUE(own.scope == Scope::request && own.hears_close && own.hears_sources &&
              own.hears_expect);
  const auto shared = resolve("custom", {{"type", "shared"}, {"gap", "1s"}, {"late", "old"}});
  EXPECT_TRUE(shared.scope == Scope::app && shared.in_request_order && shared.late_bucket == "old");
  const auto actor = resolve("custom", {{"type", "actor"}, {"n", 7}});
  EXPECT_TRUE(actor.scope == Scope::actor && std::any_cast<std::int64_t>(actor.actor) == 7);
}

TEST(Custom, ANameIsTakenOnce) {
  impl::TriggerRegistry registry;
  registry.add(Extensions{}.add_trigger<Pairs>("pairs"));
  EXPECT_THROW(registry.add(Extensions{}.add_trigger<Pairs>("pairs")), UsageError);
}

TEST(Runner, RunsAUsersClassAndCatchesItsMistake) {
  auto runner = TriggerRunner::of<Pairs>({{"gap", 5s}});
  runner.send({.key = "x"});
  runner.send({.key = "y"});
  runner.advance(1min);
  ASSERT_EQ(runner.actions().firings.size(), 1U);
  EXPECT_EQ(runner.actions().firings[0].keys(), (Keys{"x", "y"}));
  EXPECT_EQ(runner.actions().firings[0].time, Time{5s});
  EXPECT_EQ(runner.now(), Time{1min});

  TriggerRunner forgetful{[] {
    struct Twice : Trigger {
      void on_object(const ObjectRef& object, TriggerContext& ctx) override {
        ctx.fire(object.id);
        ctx.drop(object.id);
      }
    };
    return std::make_unique<Twice>();
  }};
  EXPECT_THROW(forgetful.send(), Error);
}

TEST(Runner, LetsAFiringNameAnObjectTwiceAsTheRuntimeDoes) {
  struct Doubled : Trigger {
    void on_object(const ObjectRef& object, TriggerContext& ctx) override {
      ctx.fire(std::vector{object.id, object.id});
    }
  };
  auto runner = TriggerRunner::of<Doubled>();
  runner.send({.key = "x"});
  EXPECT_EQ(runner.actions().firings.at(0).keys(), (Keys{"x", "x"}));
  EXPECT_EQ(runner.held(), 0U);
}

TEST(Waiting, NamesWhatIsMissing) {
  TriggerRunner set{"by_set", {{"keys", Keys{"a", "b", "c"}}}};
  set.send({.key = "b"});
  EXPECT_EQ(set.waiting_for(), R"(the keys "a", "c")");

  TriggerRunner quorum{"redundant", {{"k", 2}, {"n", 3}}};
  EXPECT_EQ(quorum.waiting_for(), "");
  quorum.source_failed({});
  EXPECT_EQ(quorum.waiting_for(), "2 more objects (it has 0 of 2, and 1 producer failed)");

  TriggerRunner join{"dynamic_join"};
  join.send({.key = "a", .group = "g"});
  EXPECT_EQ(join.waiting_for(), "a call of expect that takes its 1 object");
  join.expect({.keys = {"a", "b"}, .group = "g"});
  join.expect({.count = 3});
  EXPECT_EQ(join.waiting_for(), R"(the key "b" in the group "g", and has 1 more open join)");
  join.send({.key = "b", .group = "g"});
  EXPECT_EQ(join.waiting_for(), "3 more objects of the 3 expected");
}

TEST(Waiting, ALongListOfKeysIsCut) {
  Keys keys;
  for (int i = 100; i < 1100; ++i) keys.push_back(std::to_string(i));
  TriggerRunner join{"dynamic_join"};
  join.expect({.keys = keys});
  EXPECT_TRUE(join.waiting_for().ends_with(" and 980 more")) << join.waiting_for();
}

TEST(SavedState, OfAnotherVersionOrCutShortIsRefused) {
  for (const auto& type :
       {resolve("by_set", {{"keys", Keys{"a"}}}), resolve("redundant", {{"k", 1}, {"n", 1}}),
        resolve("dynamic_join"), resolve("dynamic_group"), resolve("by_batch_size", {{"size", 1}}),
        resolve("by_time", {{"window", 1s}}),
        resolve("by_time", {{"window", 1s}, {"event_time", true}})}) {
    const std::string saved = type.make()->save();
    EXPECT_THROW(type.make()->restore('\4' + saved.substr(1)), Error);
    EXPECT_THROW(type.make()->restore(saved.substr(0, saved.size() - 1)), Error);
  }
}

class EventTime : public ::testing::Test {
 protected:
  EventTime() { runner.advance(today); }

  void send(const std::string& key, Duration since_epoch) {
    runner.send({.key = key, .event_time = Time{since_epoch}});
  }

  [[nodiscard]] std::vector<Keys> fired() const {
    std::vector<Keys> all;
    for (const auto& firing : runner.actions().firings) all.push_back(firing.keys());
    return all;
  }

  static constexpr Duration today = std::chrono::years{55} / 10s * 10s;
  static constexpr Duration absurd = today + std::chrono::years{80} / 10s * 10s;

  TriggerRunner runner{"by_time", {{"event_time", true}, {"window", 10s}, {"idle", 1s}}};
};

TEST(EventTimeDefaults, OnlyEventsAndADrainMoveTheWatermark) {
  TriggerRunner runner{"by_time", {{"event_time", true}, {"window", 10s}}};
  runner.send({.key = "a", .event_time = Time{7s}});
  runner.advance(24h);
  runner.send({.key = "b", .event_time = Time{8s}});
  EXPECT_TRUE(runner.actions().firings.empty());
  runner.close();
  EXPECT_EQ(runner.actions().firings.at(0).keys(), (Keys{"a", "b"}));
}

TEST(EventTimeDefaults, ABurstOfWindowsFiresInStepsAndInOrder) {
  for (const bool drains : {false, true}) {
    TriggerRunner runner{"by_time", {{"event_time", true}, {"window", 1s}, {"lateness", 1h}}};
    runner.advance(24h);
    for (int i = 0; i < 2500; ++i) runner.send({.event_time = Time{i * 1s}});
    drains ? runner.close() : void(runner.send({.event_time = Time{1h + 2500s}}));
    EXPECT_EQ(runner.actions().firings.size(), 1000U);
    runner.save_and_restore();
    runner.advance(0s);
    ASSERT_EQ(runner.actions().firings.size(), 2500U);
    EXPECT_EQ(runner.actions().firings.back().params.front().second, "2499000");
  }
}

TEST(EventTimeDefaults, LateObjectsCannotBeBothDroppedAndSentOn) {
  EXPECT_THROW(resolve("by_time",
                       {{"event_time", true}, {"window", 1s}, {"late", "x"}, {"drop_late", true}}),
               UsageError);
}

TEST_F(EventTime, WithIdleTheLastWindowFiresWithNoFurtherInput) {
  send("a", 7s);
  runner.advance(2999ms);
  EXPECT_TRUE(fired().empty());
  runner.advance(1ms);
  EXPECT_EQ(fired(), std::vector<Keys>{{"a"}});
}

TEST_F(EventTime, APauseInAReplayMakesOnlyFiredWindowsLate) {
  send("a", 7s);
  runner.advance(1h);
  send("late", 8s);
  send("b", 11s);
  runner.close();
  EXPECT_EQ(fired(), (std::vector<Keys>{{"a"}, {"b"}}));
  EXPECT_EQ(runner.actions().diverted.size(), 1U);
}

TEST_F(EventTime, AnEventFromTheFarFutureMakesNoneLate) {
  send("first", absurd);
  send("a", today);
  send("second", absurd);
  send("b", today + 1s);
  runner.advance(1min);
  EXPECT_EQ(fired(), (std::vector<Keys>{{"a", "b"}}));
  runner.close();
  EXPECT_EQ(fired().back(), (Keys{"first", "second"}));
  EXPECT_TRUE(runner.actions().diverted.empty());
}

TEST_F(EventTime, AStreamWhollyInTheFutureStillFires) {
  send("a", absurd);
  send("b", absurd + 10s);
  EXPECT_EQ(fired(), std::vector<Keys>{{"a"}});
  runner.advance(10s);
  EXPECT_EQ(fired().size(), 2U);
}

TEST_F(EventTime, TheEndsOfTheRangeDoNotOverflow) {
  send("old", -Duration::max() / 2);
  send("new", Duration::max() / 2);
  runner.advance(1h);
  runner.close();
  EXPECT_EQ(fired(), (std::vector<Keys>{{"old"}, {"new"}}));
}

TEST_F(EventTime, AnObjectWithoutOneIsLateOrAnError) {
  EXPECT_NE(error_of([&] { runner.send({.key = "k"}); }).find(R"("k" has no event time)"),
            std::string::npos);
  TriggerRunner lenient{"by_time", {{"event_time", true}, {"window", 1s}, {"late", "old"}}};
  lenient.send();
  EXPECT_EQ(lenient.actions().diverted.size(), 1U);
}

}  // namespace
}  // namespace sakia
