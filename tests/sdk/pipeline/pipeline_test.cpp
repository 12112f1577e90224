// Pipelines in a real runtime. tests/sdk/stream checks their operators against a model.
#include <sakia/stream.hpp>
#include <sakia/testing/workflow.hpp>

#include <gmock/gmock.h>

#include <dlfcn.h>

#include <charconv>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

using namespace std::chrono_literals;
using sakia::Input;
using sakia::Pipeline;
using sakia::testing::WorkflowRunner;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Number = std::int64_t;

/// A line is a time, a space and a key.
struct Event {
  Number time = 0;
  std::string_view key;
};

Event parse(std::string_view line) {
  Event event{0, line.substr(line.find(' ') + 1)};
  if (std::from_chars(line.begin(), line.end(), event.time).ec != std::errc{}) {
    throw std::invalid_argument{"it has no time"};
  }
  return event;
}

using Counted = sakia::Windowed<std::string, Number>;
std::string format(const Counted& one) {
  return one.key + " " + std::to_string(one.start) + " " + std::to_string(one.value);
}

sakia::KeyedStream<std::string, Event> keyed(Pipeline& job, const char* entry = "ingest") {
  return job.lines(entry).map(parse).event_time(&Event::time).key_by(&Event::key);
}

/// The lines of the firings that have ended, and the errors of those that failed.
std::vector<std::string> outcomes(WorkflowRunner& runner) {
  std::vector<std::string> all;
  for (const sakia::Result& result : runner.take_firings()) {
    if (!result.ok()) all.emplace_back(result.error());
    const std::string text = result.ok() ? result.text() : "";
    for (sakia::LineReader lines{text}; const auto line = lines.next();) all.emplace_back(*line);
  }
  return all;
}

TEST(Pipeline, KeepsTheOrderOfManyInputsOfAnySize) {
  Pipeline job{"copy"};
  job.lines().reply();
  const WorkflowRunner runner{job};
  std::vector<Input> inputs;
  std::string whole;
  Number line = 0;
  for (const std::size_t size : {10, 200'000, 5'000'000, 0, 30, 40, 300'000, 20}) {
    std::string text;
    while (text.size() < size) text += std::to_string(line++) + std::string(90, '.') + "\n";
    whole += text;
    inputs.emplace_back(text.substr(0, text.size() - 1));  // The last line has no end.
  }
  EXPECT_TRUE(runner.app().call(inputs).get().text() == whole);
}

TEST(Pipeline, ShowsRejectedRecordsInARequestOfTheirOwn) {
  Pipeline job{"count"};
  keyed(job).tumbling(10ms).aggregate<sakia::Count>().map(format).reply();
  WorkflowRunner runner{job};
  EXPECT_TRUE(runner.app().call("1 a\nsoon\x01 b\n2 a\nnever c").wait().ok());
  runner.app().drain();
  EXPECT_THAT(outcomes(runner),
              UnorderedElementsAre(
                  "a 0 2", AllOf(HasSubstr("rejected 2 records"), HasSubstr("map at pipeline_test"),
                                 HasSubstr("it has no time: soon? b"), HasSubstr(": never c"))));
}

TEST(Pipeline, LateEventsFailARequestUnlessAStepTakesThem) {
  Pipeline job{"late"};
  const auto windows = keyed(job).sliding(20ms, 10ms);
  windows.aggregate<sakia::Count>().map(format).send("unread");
  const auto counts = windows.aggregate<sakia::Count>();
  counts.map(format).reply();
  counts.late_events().map([](const Event& one) { return "late " + std::string{one.key}; }).reply();
  WorkflowRunner runner{job};
  for (const char* line : {"1 a", "10 b", "9 c"}) runner.app().call(line).get();
  runner.app().drain();
  EXPECT_THAT(outcomes(runner), UnorderedElementsAre("a -10 1", "a 0 1", "b 0 1", "b 10 1",
                                                     "late c", HasSubstr("ingest_sliding_panes")));
}

TEST(Pipeline, AChainOfWindowsFiresWithNoDrain) {
  Pipeline job{"chain"};
  keyed(job)
      .session(5ms)
      .aggregate<sakia::Count>()
      .key_by(&Counted::key)
      .sliding(40ms, 20ms)
      .aggregate<sakia::Sum<Number>>(&Counted::value)
      .map(format)
      .reply();
  WorkflowRunner runner{job};
  for (const char* line : {"1 a", "6 a", "11 a", "12 b", "16 b", "19 c"})
    runner.app().call(line).get();
  EXPECT_THAT(outcomes(runner), ElementsAre());
  runner.app().call("20 c").get();
  EXPECT_THAT(outcomes(runner), ElementsAre("a -20 3"));
  runner.app().call("1000 d").get();
  EXPECT_THAT(outcomes(runner),
              UnorderedElementsAre("a 0 3", "b 0 2", "c 0 2", "b 20 2", "c 20 2"));
}

TEST(Pipeline, JoinsAWindowsResultsWithAnotherInput) {
  Pipeline job{"both"};
  const auto counts = keyed(job, "clicks").tumbling(10ms).aggregate<sakia::Count>();
  counts.key_by(&Counted::key)
      .join(keyed(job, "orders"))
      .tumbling(10ms)
      .map([](const auto& pair) {
        return format(pair.value.left) + " " + std::to_string(pair.value.right.time);
      })
      .reply();
  WorkflowRunner runner{job};
  runner.app().call("1 a\n2 a").get();
  runner.app().call("3 a\n4 b\n25 a", {.entry = "orders"}).get();
  runner.app().call("5 a\n21 a").get();
  runner.app().drain();
  EXPECT_THAT(outcomes(runner), UnorderedElementsAre("a 0 3 3", "a 20 1 25"));
}

TEST(Pipeline, LooksUpMessagesInACollectionAndSendsEach) {
  Pipeline job{"prices"};
  using Price = std::pair<std::string, std::string>;
  job.messages()
      .look_up(
          "prices", [](const sakia::Object& message) { return message.text(); },
          [](const sakia::Object& message, const std::optional<sakia::Object>& row) {
            return Price{message.key(), row ? row->text() : "none"};
          })
      .send_each("priced", &Price::first, &Price::second);
  sakia::Workflow workflow = job;
  workflow
      .function("fill",
                [](sakia::Context& ctx) { ctx.collection("prices").put("two\nlines", "7"); })
      .writes("prices");
  workflow
      .function("show",
                [](sakia::Context& ctx) { ctx.reply(ctx.input(), {.key = ctx.input().key()}); })
      .on("priced");
  const WorkflowRunner runner{workflow};
  runner.app().call("", {.entry = "fill"}).get();
  const std::vector<Input> messages{Input{"two\nlines", {.key = "b"}},
                                    Input{std::string(70'000, 'x'), {.key = "a"}}};
  EXPECT_EQ(runner.app().call(messages).get().text(), "none7");
}

TEST(Pipeline, KeepsMoreOpenSessionsThanTheStoreHolds) {
  constexpr Number keys = 3000;
  Pipeline job{"large"};
  keyed(job)
      .session(10ms, 5ms)
      .aggregate<sakia::Count>()
      .map(&Counted::value)
      .key_by(std::identity{})
      .tumbling(1s)
      .aggregate<sakia::Count>()
      .map([](const auto& sizes) { return std::to_string(sizes.value * 10 + sizes.key); })
      .reply();
  WorkflowRunner runner{job, {.store_size = 1 << 20}};
  for (const char* time : {"1 ", "7 "}) {
    std::string text;
    for (Number key = 0; key < keys; ++key) {
      text += time + std::to_string(key) + std::string(1000, '.') + "\n";
    }
    runner.app().call(text).get();
  }
  EXPECT_GT(runner.status().spilled_bytes, 0);
  runner.app().drain();
  EXPECT_THAT(outcomes(runner), ElementsAre(std::to_string(keys * 10 + 2)));
}

TEST(Pipeline, RefusesAFunctionThatExecutorsWouldNotFind) {
  Pipeline job{"foreign"};
  using Length = std::size_t (*)(const char*);
  job.lines()
      .map([](std::string_view) { return "text"; })
      .filter(reinterpret_cast<Length>(dlsym(RTLD_DEFAULT, "strlen")))
      .reply();
  EXPECT_THAT([&] { (void)job.workflow(); },
              testing::ThrowsMessage<sakia::UsageError>(HasSubstr("call it from a lambda")));
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
