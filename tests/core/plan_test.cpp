#include "core/limits.hpp"
#include "core/planner.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

namespace sakia::impl {
namespace {

using namespace std::literals;
using Scope = TriggerType::Scope;
using testing::ElementsAre;
using testing::HasSubstr;

/// Its kinds are named for how they are hosted.
class ScopeResolver final : public TriggerResolver {
 public:
  [[nodiscard]] TriggerType resolve(const TriggerSpec& spec) const override {
    const std::map<std::string, Scope> scopes{{"stateless", Scope::stateless},
                                              {"request", Scope::request},
                                              {"watching", Scope::request},
                                              {"actor", Scope::actor},
                                              {"app", Scope::app}};
    TriggerType type{.scope = scopes.at(spec.kind), .hears_sources = spec.kind == "watching"};
    for (const auto& [key, late] : spec.settings.values) {
      type.late_bucket = std::get<std::string>(late);
    }
    return type;
  }

  [[nodiscard]] TriggerType resolve(const RerunSpec& /*spec*/) const override {
    return {.hears_sources = true};
  }
};

Plan plan_of(const AppSpec& spec) { return make_plan(spec, ScopeResolver{}); }

/// ask ▸ questions ▸ answer ▸ answers ▸ count
AppSpec quorum() {
  return {.name = "quorum",
          .entry = "ask",
          .functions = {{.name = "count"},
                        {.name = "ask", .sends = {"questions"}},
                        {.name = "answer", .sends = {"answers", "answers"}, .on_failure = "lost"}},
          .triggers = {{.bucket = "questions", .kind = "stateless", .run = "answer"},
                       {.bucket = "answers", .kind = "watching", .run = "count"}}};
}

TEST(Plan, IndexesNames) {
  const Plan plan = plan_of(quorum());
  EXPECT_EQ(plan.entry, 1U);
  EXPECT_EQ(plan.function_named("answer"), 2);
  const FunctionPlan& answer = plan.functions[2];
  ASSERT_THAT(answer.sends, ElementsAre(1, 2));
  EXPECT_EQ(plan.buckets[1].name, "answers");
  EXPECT_EQ(plan.buckets.at(answer.on_failure.value()).name, "lost");
  EXPECT_THAT(plan.buckets[1].triggers, ElementsAre(1));
  EXPECT_THAT(answer.watchers, ElementsAre(1));
  EXPECT_THAT(plan.functions[1].watchers, ElementsAre());
  EXPECT_THAT(plan.warnings, ElementsAre());
}

TEST(Plan, ARerunWatchesItsSourceAndNoBucket) {
  AppSpec spec = quorum();
  spec.triggers[1].rerun = {"answer", 100ms};
  const Plan plan = plan_of(spec);
  ASSERT_EQ(plan.triggers.size(), 3);
  EXPECT_EQ(plan.triggers[2].kind, "rerun");
  EXPECT_THAT(plan.functions[2].watchers, ElementsAre(1, 2));
  EXPECT_THAT(plan.buckets[plan.triggers[2].bucket].triggers, ElementsAre(1));
  EXPECT_THAT(plan.warnings, ElementsAre());

  spec.functions[2].attempts = 1;
  EXPECT_THAT(plan_of(spec).warnings, ElementsAre(HasSubstr("\"answer\" has only one attempt")));
  spec.functions[2].side_effects = true;
  EXPECT_THAT(plan_of(spec).warnings, ElementsAre(HasSubstr("\"answer\" has side_effects")));
}

TEST(Plan, ALateBucketMayBeWatchedBeforeItIsNamed) {
  AppSpec spec = quorum();
  spec.triggers.push_back({.bucket = "tardy", .kind = "stateless", .run = "count"});
  spec.triggers.push_back({"answers", "app", "count", {{"late", "tardy"}}});
  const Plan plan = plan_of(spec);
  EXPECT_EQ(plan.triggers[3].late_bucket, plan.triggers[2].bucket);
}

TEST(Plan, RefusesWrongSpecs) {
  const auto refused = [](const char* message, void (*spoil)(AppSpec&)) {
    AppSpec spec = quorum();
    spoil(spec);
    EXPECT_THAT([&] { plan_of(spec); }, testing::ThrowsMessage<UsageError>(HasSubstr(message)));
  };
  refused("two functions named \"ask\"", [](AppSpec& a) { a.functions[0].name = "ask"; });
  refused("\"aks\"; did you mean \"ask\"?", [](AppSpec& a) { a.entry = "aks"; });
  refused("did you mean \"answers\"?", [](AppSpec& a) { a.triggers[1].bucket = "answer"; });
  refused("did you mean \"count\"?", [](AppSpec& a) { a.triggers[1].run = "cuont"; });
  refused("did you mean \"ask\"?", [](AppSpec& a) { a.triggers[1].rerun = {"asks", 1s}; });
  refused("longer than zero", [](AppSpec& a) { a.triggers[1].rerun = {"ask", 0s}; });
  refused("another bucket", [](AppSpec& a) { a.triggers[1].settings = {{"late", "answers"}}; });
  refused("would come back", [](AppSpec& a) {
    a.triggers[0].settings = {{"late", "answers"}};
    a.triggers[1].settings = {{"late", "questions"}};
  });
  refused("at least one", [](AppSpec& a) { a.functions.clear(); });
  refused("at least 1", [](AppSpec& a) { a.max_invocations = 0; });
  refused("at least 1", [](AppSpec& a) { a.functions[0].attempts = 0; });
  refused("at least 1", [](AppSpec& a) { a.functions[0].max_concurrency = 0; });
  refused("ten years", [](AppSpec& a) { a.functions[0].timeout = Duration::max(); });
  refused("not be negative", [](AppSpec& a) { a.functions[0].backoff = -1ms; });
  refused("not empty", [](AppSpec& a) { a.functions[0].sends = {""}; });
  refused("NUL", [](AppSpec& a) { a.functions[0].name = "a\0b"s; });
  refused("longer than 1024 bytes", [](AppSpec& a) { a.name.assign(1025, 'a'); });
  refused("without \"=\"", [](AppSpec& a) { a.env["A=B"] = ""; });
  refused("limit of 20000", [](AppSpec& a) { a.functions.resize(limits::functions + 1); });
}

/// What a plain search from one function finds.
struct Walk {
  Walk(const AppSpec& spec, const FunctionSpec& from, bool across) : spec{spec}, across{across} {
    enter_function(from.name);
  }

  void enter_function(const std::string& name) {
    if (!functions.insert(name).second) return;
    for (const auto& bucket : std::ranges::find(spec.functions, name, &FunctionSpec::name)->sends) {
      enter_bucket(bucket);
    }
  }

  void enter_bucket(const std::string& name) {
    if (!buckets.insert(name).second) return;
    for (const TriggerSpec& trigger : spec.triggers) {
      if (trigger.bucket != name || (trigger.kind == "app" && !across)) continue;
      enter_function(trigger.run);
      for (const auto& late : trigger.settings.values) {
        enter_bucket(std::get<std::string>(late.second));
      }
    }
  }

  const AppSpec& spec;
  bool across;
  std::set<std::string> functions;
  std::set<std::string> buckets;
};

AppSpec random_app(std::mt19937& random) {
  const auto pick = [&](const std::vector<std::string>& from) {
    return from[random() % from.size()];
  };
  AppSpec spec{.name = "random", .entry = "f0"};
  std::vector<std::string> functions(1 + random() % 10);
  std::vector<std::string> buckets;
  for (std::string& name : functions) {
    name = "f" + std::to_string(spec.functions.size());
    auto& sends = spec.functions.emplace_back(FunctionSpec{.name = name}).sends;
    sends.resize(random() % 3);
    for (auto& bucket : sends) bucket = buckets.emplace_back("b" + std::to_string(random() % 10));
  }
  for (auto left = buckets.empty() ? 0 : random() % 12; left > 0; --left) {
    TriggerSpec trigger{pick(buckets), pick({"stateless", "request", "actor", "app"}),
                        pick(functions)};
    const std::string late = "b" + std::to_string(random() % 20);
    if (trigger.kind == "app" && late > trigger.bucket) {
      trigger.settings = {{"late", buckets.emplace_back(late)}};
    }
    spec.triggers.push_back(trigger);
  }
  return spec;
}

std::set<std::string> named(const Plan& plan, const std::vector<bool>& flags) {
  std::set<std::string> names;
  for (std::size_t i = 0; i < plan.buckets.size(); ++i) {
    if (flags.at(i)) names.insert(plan.buckets[i].name);
  }
  return names;
}

TEST(Plan, PathsAndRanksAgreeWithAPlainSearch) {
  std::mt19937 random{7};
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const AppSpec spec = random_app(random);
    const Plan plan = plan_of(spec);
    std::set<std::uint32_t> ranks;
    for (const FunctionPlan& function : plan.functions) {
      const Walk across{spec, function.spec, true};
      ASSERT_EQ(named(plan, function.reaches), (Walk{spec, function.spec, false}.buckets));
      ASSERT_EQ(named(plan, function.reaches_across), across.buckets);
      ASSERT_TRUE(ranks.insert(function.rank).second);
      for (const std::string& name : across.functions) {
        const FunctionPlan& later = plan.functions[plan.function_named(name)];
        const bool in_cycle = Walk{spec, later.spec, true}.functions.contains(function.spec.name);
        ASSERT_TRUE(in_cycle || later.rank > function.rank);
      }
    }
  }
}

TEST(Plan, TakesAChainOfThousands) {
  constexpr std::uint32_t length = 5000;
  AppSpec spec{.name = "chain", .entry = "0"};
  for (std::uint32_t i = 0; i < length; ++i) {
    const std::string name = std::to_string(i);
    spec.functions.push_back({.name = name, .sends = {name}});
    if (i > 0) spec.triggers.push_back({std::to_string(i - 1), "stateless", name});
  }
  const Plan plan = plan_of(spec);
  for (const std::uint32_t i : {0U, 63U, 64U, 1000U, length - 1}) {
    std::vector<bool> downstream(i, false);
    downstream.resize(length, true);
    EXPECT_EQ(plan.functions[i].reaches, downstream);
    EXPECT_EQ(plan.functions[i].rank, i);
  }
}

}  // namespace
}  // namespace sakia::impl
