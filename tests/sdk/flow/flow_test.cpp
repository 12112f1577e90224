// Flows, on real executors.
#include "tests/sdk/runtime/support.hpp"

#include <sakia/flow.hpp>

#include <rapidcheck.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <numeric>

namespace {

using sakia::Input;
using sakia::step;
using sakia::Value;
using Numbers = std::vector<int>;
using Doubles = std::span<const double>;

int add(int a, int b) { return a + b; }
int minus(int a, int b) { return a - b; }
bool is_below(int number, int limit) { return number < limit; }
int sum(std::span<const int> numbers) { return std::accumulate(numbers.begin(), numbers.end(), 0); }

Numbers count_to(int end) {
  Numbers numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Flows : public InFolder {
 protected:
  template <class Body>
  sakia::App load(Body body) {
    return runtime_.load(sakia::Flow{"test", body});
  }

  template <class Out = int>
  static Out call(const sakia::App& app, const auto&... inputs) {
    return app.call({Input::value(inputs)...}).get().template as<Out>();
  }

  sakia::Runtime runtime_{{.data_folder = folder_}};
};

TEST_F(Flows, ArgumentsKeepTheirOrderAmongValuesAndConstants) {
  const sakia::App app = load([](Value<int> a, Value<int> b) {
    const auto twice = step<add>(a, a);
    return step<minus>(step<minus>(1000, twice), step<minus>(b, a));
  });
  EXPECT_EQ(call(app, 3, 50), 1000 - 6 - 47);
  EXPECT_THAT(app.call(Input::value(1)).wait().error(),
              HasSubstr("takes 2 inputs, but was given 1"));
  EXPECT_THAT(app.call({"one", "two"}).wait().error(), HasSubstr("does not fit"));
  EXPECT_THAT(app.call(Input::value(1), {.entry = "add"}).wait().error(), HasSubstr("the entry"));
}

TEST_F(Flows, TextListsAndMapsPassBetweenSteps) {
  using Counts = std::map<std::string, int>;
  const sakia::App app = load([](Value<std::string> text) {
    const auto cut = [](std::string_view all, std::size_t size) {
      std::vector<std::string_view> words;
      for (std::size_t at = 0; at < all.size(); at += size) words.push_back(all.substr(at, size));
      return words;
    };
    const auto mark = [](std::string word, std::string_view end) { return word.append(end); };
    const auto count = [](const std::vector<std::string>& words, Counts counts) {
      for (const std::string& word : words) ++counts[word];
      return counts;
    };
    const auto marked = sakia::each(step("cut", cut, text, 2),
                                    [&](auto word) { return step("mark", mark, word, "!"); });
    const auto counts = step("count", count, marked, Counts{{"ab!", 10}});
    return step(
        "copy", [](const Counts& same) { return same; }, counts);
  });
  EXPECT_EQ(app.call("abcdabe").get().as<Counts>(), (Counts{{"ab!", 12}, {"cd!", 1}, {"e!", 1}}));
  EXPECT_EQ(app.call("").get().as<Counts>(), (Counts{{"ab!", 10}}));
}

TEST_F(Flows, OneFlowServesAsSeveralStepsWithItsOwnNamesAndConstants) {
  const auto check = [](Context& ctx, int number) {
    ctx.reply(std::string{ctx.function_name()} + " ", {.key = sakia::ordinal(number)});
    return number;
  };
  const sakia::Flow raise{
      "raise", [&](Value<int> n, int by) { return step("say", check, step<add>(n, by)); }};
  const sakia::Flow twice{"twice", [&](Value<int> n) { return raise(raise(n, 1), 10); }};
  const sakia::App app = load([&](Value<int> n) { raise.named("last")(twice(twice(n)), 100); });
  const sakia::Result result = app.call(Input::value(0)).get();
  EXPECT_EQ(result.text(),
            "twice.raise.say twice.raise_2.say twice_2.raise.say twice_2.raise_2.say last.say ");
  EXPECT_EQ(result.replies().back().key(), sakia::ordinal(122));
  EXPECT_EQ(runtime_.load(sakia::Flow{"any", [](auto n) { return n; }}.workflow<std::string>())
                .call("same")
                .get()
                .text(),
            "same");
}

TEST_F(Flows, NestedEachesLoopsAndBranchesAgreeWithPlainCode) {
  const auto has_reached = [](int number, int limit) { return number >= limit; };
  const sakia::App app = load([&](Value<Numbers> sizes, Value<int> limit) {
    return sakia::each(sizes, [&](Value<int> size) {
      const auto grown = sakia::loop(size, [&](Value<int> old) {
        const auto parts = sakia::each(step<count_to>(size), [&](Value<int> part) {
          return sakia::choose(
              step<is_below>(part, 2), [&] { return step<add>(part, old); }, [&] { return size; });
        });
        const auto next = step<add>(step<sum>(parts), step<add>(old, 7));
        return sakia::until(step("has_reached", has_reached, next, limit), next);
      });
      const auto less = sakia::repeat(3, grown, [&](auto n) { return step<minus>(n, size); });
      return sakia::repeat(0, less, [](auto n) { return step<add>(n, 1); });
    });
  });
  EXPECT_TRUE(rc::check([&] {
    const auto sizes = *rc::gen::resize(6, rc::gen::container<Numbers>(rc::gen::inRange(0, 1000)));
    const int limit = *rc::gen::inRange(0, 60);
    Numbers small;
    Numbers right;
    for (const int drawn : sizes) {
      const int size = small.emplace_back(drawn % 5);
      int number = size;
      do {
        int parts = 0;
        for (int part = 0; part < size; ++part) parts += part < 2 ? part + number : size;
        number += parts + 7;
      } while (number < limit);
      right.push_back(number - 3 * size);
    }
    RC_ASSERT(call<Numbers>(app, small, limit) == right);
  }));
}

TEST_F(Flows, ALoopThatNeverEndsFailsAtTheLimitOfInvocations) {
  const sakia::Flow endless{
      "endless", [](Value<int> first) {
        return sakia::loop(first, [](auto n) { return sakia::until(step<is_below>(n, 0), n); });
      }};
  const sakia::App app = runtime_.load(endless.workflow({.max_invocations = 100}));
  EXPECT_THAT(app.call(Input::value(1)).wait().error(), HasSubstr("max_invocations"));
}

sakia::Array<double> halve(Context& ctx, Doubles numbers) {
  sakia::Array<double> halves{ctx, numbers.size()};
  std::ranges::transform(numbers, halves.begin(), [](double number) { return number / 2; });
  return halves;
}

Doubles tail(Context& ctx, Doubles numbers) {
  if (reinterpret_cast<std::uintptr_t>(numbers.data()) % alignof(double) != 0) {
    throw sakia::Fatal{"it is not aligned"};
  }
  const bool is_in_place = sakia::bytes_of(numbers).data() == ctx.input().text().data();
  if (numbers.size() > 100 && !is_in_place) throw sakia::Fatal{"it was copied"};
  return numbers.subspan(std::min<std::size_t>(numbers.size(), 1));
}

std::vector<double> add_all(Doubles a, Doubles b, Doubles weights) {
  std::vector<double> sums;
  for (std::size_t i = 0; i < a.size(); ++i) sums.push_back(a[i] * weights[0] + b[i] * weights[1]);
  return sums;
}

TEST_F(Flows, ArraysAreReadInPlaceAndAlignedAtEverySize) {
  const sakia::App app = load([](Value<Doubles> numbers) -> Value<Doubles> {
    const auto halves = step<halve>(numbers);
    return step<add_all>(step<tail>(halves), step<tail>(halves), std::vector{2.0, 4.0});
  });
  for (const int size : {0, 1, 2, 31, 32, 33, 34, 1000, 300'000}) {
    std::vector<double> numbers(size);
    std::iota(numbers.begin(), numbers.end(), 0);
    const sakia::Result result = app.call(Input::view(sakia::bytes_of(numbers))).get();
    const sakia::ArrayView<double> sums{result.replies()[0]};
    std::vector<double> right;
    for (int i = 1; i < size; ++i) right.push_back(3 * i);
    EXPECT_TRUE(std::ranges::equal(sums, right)) << size;
  }
  EXPECT_THAT(app.call("123").wait().error(), HasSubstr("3 bytes are no array"));
}

TEST_F(Flows, VectorsOfBoolsAndOfVectorsKeepTheirShape) {
  using Table = std::vector<std::vector<bool>>;
  const sakia::App app = load([](Value<std::vector<Numbers>> rows) {
    return sakia::each(rows, [](auto row) {
      return sakia::each(row, [](auto cell) { return step<is_below>(cell, 5); });
    });
  });
  EXPECT_EQ(call<Table>(app, std::vector<Numbers>{{1, 9, 2}, {}, {7}}),
            (Table{{true, false, true}, {}, {false}}));
}

TEST_F(Flows, StepsWithNoResultOrderOthersAndTakeSettings) {
  const auto write = [](Context& ctx, int n) {
    ctx.collection("seen").put(std::to_string(n), "x");
  };
  const auto read = [](Context& ctx) { return ctx.collection("seen").get("2").has_value(); };
  sakia::Workflow flow = sakia::Flow{"ordered", [&](Value<void> start) {
                                       const auto written =
                                           sakia::each(step<count_to>(start, 3), [&](auto n) {
                                             return step("write", write, n).writes("seen");
                                           });
                                       return step("read", read, written).reads("seen");
                                     }};
  flow.collection("seen", sakia::Consistency::strong);
  EXPECT_TRUE(runtime_.load(flow).call().get().as<bool>());
}

TEST_F(Flows, AStepThatCrashesRunsAgainAndOneThatFailsIsNamed) {
  const auto shaky = [](Context& ctx, int n) {
    if (n == 99) throw std::runtime_error{"too large"};
    if (n % 4 == 0 && ctx.attempt() == 1) ::kill(::getpid(), SIGKILL);
    return n;
  };
  const sakia::App app = load([&](Value<Numbers> all) {
    return step<sum>(sakia::each(all, [&](auto n) { return step("shaky", shaky, n).attempts(2); }));
  });
  EXPECT_EQ(call(app, count_to(12)), 66);
  EXPECT_EQ(runtime_.status().lost_executors, 3U);
  EXPECT_THAT(app.call(Input::value(Numbers{1, 99})).wait().error(),
              AllOf(HasSubstr("\"shaky\""), HasSubstr("too large")));
}

TEST_F(Flows, MistakesThatTypesCannotShowAreRefusedAsItIsBuilt) {
  std::optional<Value<int>> leaked;
  const auto leaks = [&](Value<Numbers> all) {
    sakia::each(all, [&](Value<int> n) { return leaked.emplace(n); });
    return step<add>(*leaked, 1);
  };
  EXPECT_REFUSAL(load(leaks), sakia::UsageError, "was used outside it");
  const auto borrows = [&](Value<int> n) { return step<add>(n, *leaked); };
  EXPECT_REFUSAL(load(borrows), sakia::UsageError, "of one flow was used in another");
  const auto overflows = [](Value<int> n) { return step<add>(n, 1L << 40); };
  EXPECT_REFUSAL(load(overflows), sakia::UsageError, "out of range");
  const auto bulky = [](Value<void> start) { return step<sum>(start, Numbers(1 << 20)); };
  EXPECT_REFUSAL(load(bulky), sakia::UsageError, "limit of 1 MiB");
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
