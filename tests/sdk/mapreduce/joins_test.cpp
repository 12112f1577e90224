// Joins, sorted values, chains and packed inputs, each against a serial program.
#include <sakia/mapreduce.hpp>
#include <sakia/workflow.hpp>

#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace {

using sakia::Input;
using sakia::ValueStream;

std::size_t size_param(const sakia::Context& ctx, std::string_view name) {
  return std::stoul(std::string{ctx.param(name).value_or("0")});
}

/// Takes its sizes from the request's parameters.
template <class Base>
struct Sized : Base {
  explicit Sized(sakia::Context& ctx) {
    if constexpr (requires { &Base::chunk_size; }) this->chunk_size = size_param(ctx, "chunk_size");
    if constexpr (requires { &Base::partitions; }) this->partitions = size_param(ctx, "partitions");
    if (ctx.param("crash") && ctx.attempt() == 1) std::raise(SIGKILL);
  }
};

/// A line is `key=number`.
std::pair<std::string_view, int> parse(const sakia::Object& line) {
  const std::size_t sign = line.text().find('=');
  return {line.text().substr(0, sign), std::stoi(std::string{line.text().substr(sign + 1)})};
}

struct Reading {
  int number = 0;
  std::string file;
  MSGPACK_DEFINE(number, file)
};

std::string show(const Reading& reading) { return std::to_string(reading.number) + reading.file; }
std::string show(long number) { return std::to_string(number); }

template <class Values>
std::string list(const Values& values) {
  std::string text;
  for (const auto& value : values) text += show(value) + ",";
  return text;
}

/// Leaves many values equal, which must stay in the order of the inputs.
bool has_fewer_tens(const Reading& a, const Reading& b) { return a.number / 10 < b.number / 10; }

template <class Base>
struct ByTens : Sized<Base> {
  using Sized<Base>::Sized;
  static void map(const sakia::Object& line, sakia::Emitter<Reading>& emit) {
    emit(parse(line).first, {parse(line).second, std::string{line.key()}});
  }
  static bool sorts_before(const Reading& a, const Reading& b) { return has_fewer_tens(a, b); }
};

template <class Values, class Output>
struct Sorted : ByTens<sakia::MapReduce<Reading>> {
  using ByTens::ByTens;
  static void reduce(std::string_view key, Values& values, Output& out) {
    if (values.begin() == values.end()) throw sakia::Fatal{"a key has no values"};
    out += key;
    out += ":" + list(values) + "\n";
  }
};

struct Numbers : Sized<sakia::JoinSide<long>> {
  using Sized::Sized;
  static void map(const sakia::Object& line, Emit& emit) {
    emit(parse(line).first, parse(line).second);
  }
};

struct BothSides : Sized<sakia::MapReduceJoin<Numbers, ByTens<sakia::JoinSide<Reading>>>> {
  using Sized::Sized;
  static bool is_left(const sakia::Object& input) { return input.key().starts_with('l'); }
  static void reduce(std::string_view key, ValueStream<long>& left, ValueStream<Reading>& right,
                     std::string& out) {
    out.append(key).append(":" + list(left) + "|" + list(right) + "|" + list(left) + "\n");
  }
};

/// Gives each key's sum.
struct Sums : Sized<sakia::MapReduce<long>> {
  using Sized::Sized;
  static void map(const sakia::Object& line, Emit& emit) {
    emit(parse(line).first, parse(line).second);
  }
  static long combine(long a, long b) { return a + b; }
  static void reduce(std::string_view key, ValueStream<long>& sums, sakia::PairWriter<long>& out) {
    out(key, std::accumulate(sums.begin(), sums.end(), 0L));
  }
};

struct GivenSums : Sized<sakia::JoinSide<long>> {
  using Sized::Sized;
  static void map(std::string_view key, long sum, Emit& emit) { emit(key, sum); }
};

/// For each left number and right sum of a key: a pair of their product's last digit, and the key.
struct Products : Sized<sakia::MapReduceJoin<Numbers, GivenSums>> {
  using Sized::Sized;
  static void reduce(std::string_view key, const std::vector<long>& left, ValueStream<long>& right,
                     sakia::PairWriter<Reading>& out) {
    for (const long a : left) {
      for (const long b : right) out(show(a * b % 10), {static_cast<int>(a), std::string{key}});
    }
  }
};

bool is_less(const Reading& a, const Reading& b) {
  return std::tie(a.number, a.file) < std::tie(b.number, b.file);
}

struct Listed : Sized<sakia::MapReduce<Reading>> {
  using Sized::Sized;
  static void map(std::string_view key, const Reading& value, Emit& emit) { emit(key, value); }
  static void reduce(std::string_view key, std::vector<Reading>& values, std::string& out) {
    out.append(key).append(":" + list(values) + "\n");
  }
};

struct Ranked : Listed {
  using Listed::Listed;
  static bool sorts_before(const Reading& a, const Reading& b) { return is_less(a, b); }
};

void route(sakia::Context& ctx) {
  for (const sakia::Object& input : ctx.inputs()) {
    ctx.send(input.key().starts_with('l') ? "left" : "right", input,
             {.key = input.key(), .group = input.group()});
  }
}

/// Random files of both sides, in the order of their keys, and what they hold.
struct Case {
  Case(std::mt19937& random, int round) {
    const std::size_t files = round % 3 == 0 ? random() % 300 : random() % 6;
    const std::size_t lefts = round % 7 == 0 ? files * (random() % 2) : random() % (files + 1);
    for (std::size_t file = 0; file < files; ++file) {
      const std::string name = (file < lefts ? "l" : "r") + std::to_string(1000 + file);
      std::string text;
      for (auto lines = random() % (files > 6 && file % 50 != 0 ? 4 : 60); lines > 0; --lines) {
        const std::string key(random() % 4, static_cast<char>("ab\xff"[random() % 3]));
        const int number = static_cast<int>(random() % 50);
        all[key].push_back({number, name});
        if (file < lefts) left[key].push_back(number);
        if (file >= lefts) right[key].push_back({number, name});
        text += key + "=" + std::to_string(number) + (lines > 1 || file % 2 == 0 ? "\n" : "");
      }
      inputs.emplace_back(text, sakia::InputOptions{.key = name});
    }
    options.params = {{"chunk_size", std::to_string(round % 4 == 0 ? 0 : 1 + random() % 300)},
                      {"partitions", std::to_string(random() % 5)}};
  }

  [[nodiscard]] std::string run(const sakia::App& app) const {
    return app.call(inputs, options).get().text();
  }

  std::vector<Input> inputs;
  sakia::CallOptions options;
  std::map<std::string, std::vector<Reading>> all;
  std::map<std::string, std::vector<long>> left;
  std::map<std::string, std::vector<Reading>> right;
};

std::string ranked_products(Case& given) {
  std::map<std::string, std::vector<Reading>> by_digit;
  for (const auto& [key, readings] : given.right) {
    long sum = 0;
    for (const Reading& reading : readings) sum += reading.number;
    for (const long a : given.left[key]) {
      by_digit[show(a * sum % 10)].push_back({static_cast<int>(a), key});
    }
  }
  std::string expected;
  for (auto& [digit, values] : by_digit) {
    std::ranges::sort(values, is_less);
    expected += digit + ":" + list(values) + "\n";
  }
  return expected;
}

class MapReduceJobs : public testing::Test {
 protected:
  template <class Job>
  sakia::App load(const std::string& name) {
    sakia::Workflow flow{name};
    sakia::add_mapreduce<Job>(flow, "job");
    return runtime_.load(flow);
  }

  static sakia::Workflow routed() {
    sakia::Workflow flow{"routed"};
    flow.function<route>("route").sends("left", "right");
    return flow;
  }

  template <class Last>
  sakia::App load_chain() {
    sakia::Workflow flow = routed();
    const auto sums = sakia::add_mapreduce<Sums>(flow, "sums", "right");
    const auto products = sakia::add_mapreduce<Products>(flow, "products", "left", sums);
    sakia::add_mapreduce<Last>(flow, "last", products);
    return runtime_.load(flow);
  }

  sakia::Runtime runtime_;
  std::mt19937 random_{1};
};

TEST_F(MapReduceJobs, SortTheValuesOfAKeyAndKeepEqualOnesInOrder) {
  const sakia::App in_memory = load<Sorted<std::vector<Reading>, std::string>>("vector");
  const sakia::App streamed = load<Sorted<ValueStream<Reading>, sakia::TextWriter>>("stream");
  for (int round = 0; round < 30; ++round) {
    Case given{random_, round};
    std::string expected;
    for (auto& [key, values] : given.all) {
      std::ranges::stable_sort(values, has_fewer_tens);
      expected += key + ":" + list(values) + "\n";
    }
    ASSERT_EQ(given.run(in_memory), expected) << "round " << round;
    ASSERT_EQ(given.run(streamed), expected) << "round " << round;
  }
}

TEST_F(MapReduceJobs, JoinEveryKeyOfEitherSide) {
  const sakia::App by_itself = load<BothSides>("alone");
  sakia::Workflow flow = routed();
  sakia::add_mapreduce<BothSides>(flow, "job", "left", "right");
  const sakia::App from_buckets = runtime_.load(flow);
  for (int round = 0; round < 30; ++round) {
    Case given{random_, round};
    std::string expected;
    for (const auto& [key, values] : given.all) {
      std::ranges::stable_sort(given.right[key], has_fewer_tens);
      const std::string left = list(given.left[key]);
      expected += key + ":" + left + "|" + list(given.right[key]) + "|" + left + "\n";
    }
    ASSERT_EQ(given.run(by_itself), expected) << "round " << round;
    ASSERT_EQ(given.run(from_buckets), expected) << "round " << round;
  }
}

TEST_F(MapReduceJobs, PassPairsThroughAJoinToALaterJob) {
  const sakia::App app = load_chain<Ranked>();
  for (int round = 0; round < 30; ++round) {
    Case given{random_, round};
    ASSERT_EQ(given.run(app), ranked_products(given)) << "round " << round;
  }
}

TEST_F(MapReduceJobs, GiveUnsortedPairsInTheSameOrderThoughEveryFunctionCrashes) {
  const sakia::App app = load_chain<Listed>();
  const std::vector<Input> inputs{{"a=1\nb=1\nc=1\nd=1\ne=1\nf=1\n", {.key = "l"}},
                                  {"f=2\ne=2\nd=2\nc=2\nb=2\na=2\n", {.key = "r"}}};
  sakia::CallOptions options{.params = {{"partitions", "3"}}};
  const std::string calm = app.call(inputs, options).get().text();
  EXPECT_EQ(calm.size(), std::string_view{"2:1a,1b,1c,1d,1e,1f,\n"}.size());
  options.params.emplace_back("crash", "");
  EXPECT_EQ(app.call(inputs, options).get().text(), calm);
  EXPECT_GE(runtime_.status().lost_executors, 11);
}

TEST_F(MapReduceJobs, RefuseASideThatIsSplitApart) {
  const sakia::App app = load_chain<Ranked>();
  for (const std::string side : {"l", "r"}) {
    const std::vector<Input> inputs{{"a=1", {.key = side, .group = "one"}},
                                    {"a=2", {.key = side, .group = "two"}}};
    EXPECT_THAT(app.call(inputs).wait().error(), testing::HasSubstr("ran more than once")) << side;
  }
}

TEST_F(MapReduceJobs, MapManySmallInputsInAFewInvocations) {
  const std::vector<Input> inputs(3200, Input{"k=1\n"});
  const sakia::App app = load<Sorted<ValueStream<Reading>, std::string>>("small");
  EXPECT_EQ(app.call(inputs).get().text().size(), 2 * inputs.size() + 3);
  EXPECT_LT(runtime_.status().invocations_done, 30);
}

/// Counts how many are alive at once.
struct Counted {
  Counted() { most = std::max(most, ++alive); }
  Counted(const Counted& other) : Counted{} { text = other.text; }
  Counted& operator=(const Counted&) = default;
  ~Counted() { --alive; }

  static inline int alive = 0;
  static inline int most = 0;
  std::string text;
  MSGPACK_DEFINE(text)
};

/// Writes 12 MB for its one key.
struct OneKey : Sized<sakia::MapReduce<Counted>> {
  using Sized::Sized;
  static void map(const sakia::Object& line, Emit& emit) {
    Counted value;
    for (int i = 0; i < 1000; ++i) {
      value.text = sakia::ordinal(3 * (999 - i) + parse(line).second);
      emit("", value);
    }
  }
  static bool sorts_before(const Counted& a, const Counted& b) { return a.text < b.text; }
  static void reduce(std::string_view /*key*/, ValueStream<Counted>& values,
                     sakia::TextWriter& out) {
    Counted::most = 0;
    for (const Counted& value : values) out += value.text + std::string(4000, ' ');
    if (Counted::most > 20) throw sakia::Fatal{"the values were all in memory"};
  }
};

TEST_F(MapReduceJobs, HoldNeitherTheValuesNorTheTextOfAKeyAtOnce) {
  std::string expected;
  for (int i = 0; i < 3000; ++i) expected += sakia::ordinal(i) + std::string(4000, ' ');
  const sakia::Result result = load<OneKey>("one").call({"=2", "=0", "=1"}).get();
  EXPECT_TRUE(result.text() == expected);
  EXPECT_GT(result.replies().size(), 2);
}

}  // namespace
