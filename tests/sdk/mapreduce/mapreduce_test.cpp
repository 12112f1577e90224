#include <sakia/mapreduce.hpp>
#include <sakia/workflow.hpp>

#include <gmock/gmock.h>

#include <csignal>
#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace {

using namespace std::string_literals;
using sakia::CallOptions;
using sakia::Input;
using testing::HasSubstr;

std::size_t number(const sakia::Context& ctx, std::string_view param) {
  return std::stoul(std::string{ctx.param(param).value_or("0")});
}

/// Lines are `key=value`. Lists each key's values. The request's parameters set the sizes.
struct Join : sakia::MapReduce<std::string> {
  static constexpr bool reads_text = false;  // Its keys have NULs.

  explicit Join(sakia::Context& ctx) : crashes{ctx.param("crash") && ctx.attempt() == 1} {
    chunk_size = number(ctx, "chunk_size");
    partitions = number(ctx, "partitions");
  }

  void map(const sakia::Object& line, Emit& emit) const {
    const std::size_t sign = line.text().find('=');
    emit(line.text().substr(0, sign), std::string{line.text().substr(sign + 1)});
    if (crashes) std::raise(SIGKILL);
  }

  void reduce(std::string_view key, const std::vector<Value>& values, std::string& out) const {
    out.append(key).append(":");
    for (const Value& value : values) out += value + ",";
    out += "\n";
    if (crashes) std::raise(SIGKILL);
  }

  bool crashes;
};

/// The same result as `Join`, only if values are combined in order.
struct CombinedJoin : Join {
  using Join::Join;
  static Value combine(const Value& earlier, const Value& later) { return earlier + "," + later; }
};

struct Place {
  std::string input;
  std::size_t length = 0;
  MSGPACK_DEFINE(input, length)
};

/// Says which inputs have each line.
struct Index : sakia::MapReduce<Place> {
  static void map(const sakia::Object& line, Emit& emit) {
    emit(line.text(), {std::string{line.key()}, line.size()});
  }
  static void reduce(std::string_view line, const std::vector<Place>& places, std::string& out) {
    out.append("[").append(line).append("]");
    for (const Place& place : places) out += place.input + std::to_string(place.length);
  }
};

/// Records are three bytes. Shows how many keys its reducer has seen before each.
struct Triples : sakia::MapReduce<std::string_view> {
  explicit Triples(sakia::Context& ctx) : fault{ctx.param("fault").value_or("")} {
    chunk_size = 4;
    partitions = 2;
  }
  [[nodiscard]] std::size_t cut(std::string_view /*input*/, std::size_t at) const {
    return fault == "cut" ? at - 1 : (at + 2) / 3 * 3;
  }
  [[nodiscard]] std::size_t partition(std::string_view key, std::size_t count) const {
    return fault == "partition" ? count : static_cast<std::size_t>(key[0] % 2);
  }
  static void map(const sakia::Object& chunk, Emit& emit) {
    for (std::size_t at = 0; at < chunk.size(); at += 3) {
      emit(chunk.text().substr(at, 1), chunk.text().substr(at + 1, 2));
    }
  }
  void reduce(std::string_view key, const std::vector<Value>& values, std::string& out) {
    out.append(key).append(std::to_string(seen++)).append(values.back()).append(" ");
  }

  std::string_view fault;
  int seen = 0;
};

/// Counts equal lines.
struct Tally : sakia::MapReduce<int> {
  static void map(const sakia::Object& line, Emit& emit) { emit(line.text(), 1); }
  static void reduce(std::string_view line, const std::vector<int>& ones, std::string& out) {
    out.append(line).append("x" + std::to_string(ones.size()) + "\n");
  }
};

/// Passes on the counts alone, and only those above one.
struct Repeats : Tally {
  static constexpr std::string_view output = "repeats";
  static void reduce(std::string_view /*line*/, const std::vector<int>& ones, std::string& out) {
    if (ones.size() > 1) out = std::to_string(ones.size()) + "\n";
  }
};

/// Emits more than a map invocation may hold, then more than one piece of result.
struct Flood : sakia::MapReduce<std::string> {
  static constexpr int rounds = 150;
  static constexpr std::size_t size = 1 << 20;

  static void map(const sakia::Object& /*line*/, Emit& emit) {
    for (int i = 0; i < rounds; ++i)
      emit(std::to_string(i % 10), Value(size, static_cast<char>(i)));
  }
  static void reduce(std::string_view /*key*/, const std::vector<Value>& values, std::string& out) {
    for (const Value& value : values) out += value.substr(0, size / 16);
  }
};

class MapReduce : public testing::Test {
 protected:
  template <class Job>
  sakia::App load() {
    sakia::Workflow flow{"test" + std::to_string(apps_++)};
    sakia::add_mapreduce<Job>(flow, "job");
    return runtime_.load(flow);
  }

  sakia::Runtime runtime_;
  int apps_ = 0;
};

TEST_F(MapReduce, GivesTheResultOfASerialProgramHoweverTheWorkIsCut) {
  const std::vector<sakia::App> apps{load<Join>(), load<CombinedJoin>()};
  const std::vector<std::string> stems{"", "a", "\0"s, "\xff", std::string(200, 'k')};
  std::mt19937 random{1};
  for (int round = 0; round < 40; ++round) {
    std::map<std::string, std::string> model;
    std::vector<Input> inputs;
    for (auto left = random() % 4; left > 0; --left) {
      std::string text;
      for (auto lines = random() % (round == 1 ? 3000 : 60); lines > 0; --lines) {
        const std::string key = stems[random() % stems.size()] + std::string(random() % 3, 'b') +
                                (round == 1 ? std::to_string(random() % 999) : "");
        const std::string value = std::to_string(random() % 1000);
        model[key] += value + ",";
        text += key + "=" + value + (lines > 1 || random() % 2 == 0 ? "\n" : "");
      }
      inputs.emplace_back(text);
    }
    std::string expected;
    for (const auto& [key, values] : model) expected += key + ":" + values + "\n";

    const CallOptions options{
        .params = {{"chunk_size", std::to_string(round < 3 ? 0 : 1 + random() % 500)},
                   {"partitions", std::to_string(random() % 13)}}};
    for (const sakia::App& app : apps) {
      ASSERT_EQ(app.call(inputs, options).get().text(), expected) << "round " << round;
    }
  }
}

TEST_F(MapReduce, CountsEachPairOnceThoughEveryMapAndReduceCrashes) {
  const CallOptions options{.params = {{"crash", ""}, {"chunk_size", "4"}, {"partitions", "1"}}};
  EXPECT_EQ(load<Join>().call("a=1\nb=2\na=3\n", options).get().text(), "a:1,3,\nb:2,\n");
  EXPECT_EQ(runtime_.status().lost_executors, 4);
}

TEST_F(MapReduce, LinesKnowTheirInputAndLoseTheirEndsAndTheByteOrderMark) {
  const std::vector<Input> inputs{{"\xEF\xBB\xBFone\r\n\r\ntwo\r\n", {.key = "dos"}},
                                  {"\xEF\xBB\xBF", {.key = "empty"}},
                                  {"two\none", {.key = "unix"}}};
  EXPECT_EQ(load<Index>().call(inputs).get().text(), "[]dos0[one]dos3unix3[two]dos3unix3");
}

TEST_F(MapReduce, ReadsUtf16AndLinesThatEndInCrAndRefusesBinaryData) {
  const sakia::App app = load<Tally>();
  EXPECT_EQ(app.call("\xff\xfe\xe9\0\r\0b\0\r\0\xe9\0"s).get().text(), "bx1\n\xc3\xa9x2\n");
  EXPECT_THAT(app.call(Input{"\0\1\2\3"s, {.key = "blob"}}).wait().error(),
              HasSubstr(R"(cannot read "blob" as text: it is binary data)"));
}

TEST_F(MapReduce, AJobThatCutsGetsBinaryRecordsAsTheyAreAndEncodedTextDecoded) {
  const sakia::App app = load<Triples>();
  EXPECT_EQ(app.call("\0\1\2"s).get().text(),
            "\0"
            "0\1\2 "s);
  EXPECT_EQ(app.call("\xfe\xff\0\0\0\0"s).get().text(),
            "\0"
            "0\0\0 \xfe"
            "1\xff\0 "s);
  EXPECT_EQ(app.call("\xfe\xff\0x\0y\0z"s).get().text(), "x0yz ");
}

TEST_F(MapReduce, AJobChoosesItsRecordsAndPartitions) {
  EXPECT_EQ(load<Triples>().call("4aa3bb1cc2dd4\n\n").get().text(), "10cc 20dd 31bb 41\n\n ");
}

TEST_F(MapReduce, NamesAWrongCutOrPartition) {
  const sakia::App app = load<Triples>();
  EXPECT_THAT(app.call("1aa2bb", {.params = {{"fault", "cut"}}}).wait().error(),
              HasSubstr("cut() was asked for a place at or after 4 and gave 3"));
  EXPECT_THAT(app.call("1aa2bb", {.params = {{"fault", "partition"}}}).wait().error(),
              HasSubstr("partition() must give a number below 2 and gave 2"));
}

TEST_F(MapReduce, RefusesALaterStageAsTheEntry) {
  const sakia::App app = load<Tally>();
  EXPECT_THAT(app.call("text", {.entry = "job_map"}).wait().error(), HasSubstr("is not from"));
  EXPECT_THAT(app.call("text", {.entry = "job_reduce"}).wait().error(), HasSubstr("is not from"));
}

TEST_F(MapReduce, OneJobFeedsAnother) {
  sakia::Workflow flow{"chain"};
  sakia::add_mapreduce<Repeats>(flow, "first");
  sakia::add_mapreduce<Tally>(flow, "second").split.on("repeats", sakia::dynamic_group());
  EXPECT_EQ(runtime_.load(flow).call("a\nb\nc\nd\na\nb\nc\nc\n").get().text(), "2x2\n3x1\n");
}

TEST_F(MapReduce, RefusesInputsThatAreSplitApart) {
  const auto run = [&](const sakia::Rule& rule) {
    const auto deal = [](sakia::Context& ctx) {
      for (const sakia::Object& input : ctx.inputs()) ctx.send("texts", input);
    };
    sakia::Workflow flow{"apart"};
    flow.function("deal", deal).sends("texts");
    sakia::add_mapreduce<Repeats>(flow, "job").split.on("texts", rule);
    flow.function("show", [](sakia::Context& ctx) { ctx.reply(ctx.input()); }).on("repeats");
    return runtime_.load(flow).call({"a", "a"}).wait();
  };
  EXPECT_EQ(run(sakia::dynamic_group()).text(), "2\n");
  EXPECT_THAT(run(sakia::immediate()).error(), HasSubstr("split function ran more than once"));
}

TEST_F(MapReduce, KeepsOrderWhenMapOutgrowsItsMemory) {
  std::string expected;
  for (int key = 0; key < 10; ++key) {
    for (int i = key; i < Flood::rounds; i += 10) {
      expected.append(Flood::size / 16, static_cast<char>(i));
    }
  }
  const sakia::Result result = load<Flood>().call("go").get();
  EXPECT_TRUE(result.text() == expected);
  EXPECT_GT(result.replies().size(), 1);
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
