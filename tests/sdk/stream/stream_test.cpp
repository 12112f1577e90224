#include <sakia/stream.hpp>

#include "pipeline_model.hpp"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace stream = sakia::detail::stream;
using namespace std::chrono_literals;
using sakia::Pipeline;
using std::chrono::milliseconds;
using stream::PipelineModel;
using stream::round_down;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Number = std::int64_t;
using Lines = std::vector<std::string>;

constexpr int seeds = 150;

template <class... Parts>
std::string words(const Parts&... parts) {
  std::ostringstream out;
  ((out << parts << ' '), ...);
  return out.str();
}

Lines sorted(Lines lines) {
  std::ranges::sort(lines);
  return lines;
}

struct Event {
  Number time = 0;
  std::string key;
  Number value = 0;
};

Event parse(std::string_view line) {
  Event event;
  std::istringstream in{std::string{line}};
  if (!(in >> event.time >> event.key >> event.value)) throw std::invalid_argument{"no event"};
  return event;
}

bool is_left(const Event& event) { return event.value % 2 == 0; }
bool is_right(const Event& event) { return !is_left(event); }

using Total = sakia::Windowed<std::string, Number>;
std::string format(const Total& total) {
  return words(total.key, total.start, total.end, total.value);
}

using Events = sakia::Stream<Event>;
using Sum = sakia::Sum<Number>;

template <class Windows>
auto sum(const Windows& windows) {
  return windows.template aggregate<Sum>(&Event::value);
}

/// Random events in random batches, around the year 1970, so that some times are negative.
struct Case {
  explicit Case(int seed) : random(seed), job{"test", {.groups = static_cast<unsigned>(in(1, 5))}} {
    const std::array<std::string, 6> keys{"a", "b", "a\1", "eight---", "eight---x", "eight---y"};
    Number now = in(-300, 0);
    for (Number left = in(0, 120); left > 0; --left) {
      now += in(0, 9) == 0 ? in(0, 100) : in(0, 4);
      events.push_back({now - in(0, disorder), keys[in(0, 5)], in(0, 999)});
    }
  }

  Number in(Number least, Number most) {
    return std::uniform_int_distribution<Number>{least, most}(random);
  }

  Events input() { return job.lines().map(parse).event_time(&Event::time, milliseconds{lateness}); }

  PipelineModel run() {
    PipelineModel model{job};
    const Number batch_size = in(1, 40);
    std::string batch;
    for (const Event& event : events) {
      batch += words(event.time, event.key, event.value) + "\n";
      if (in(1, batch_size) == 1) model.call(std::exchange(batch, {}));
    }
    model.call(batch);
    model.drain();
    EXPECT_EQ(model.held_bytes(), 0);
    EXPECT_TRUE(disorder > lateness || model.late_objects == 0);
    return model;
  }

  std::mt19937 random;
  Pipeline job;
  Number disorder = in(0, 30);
  Number lateness = disorder;
  std::vector<Event> events;
};

// What each operator means, by brute force.

std::vector<Number> starts_around(Number time, Number size, Number slide) {
  std::vector<Number> starts;
  for (Number start = round_down(time, slide); start + size > time; start -= slide) {
    starts.push_back(start);
  }
  return starts;
}

std::vector<Total> sliding_sums(const std::vector<Event>& events, Number size, Number slide) {
  std::map<std::pair<std::string, Number>, Number> sums;
  for (const auto& [time, key, value] : events) {
    for (const Number start : starts_around(time, size, slide)) sums[{key, start}] += value;
  }
  std::vector<Total> totals;
  for (const auto& [at, value] : sums)
    totals.push_back({at.first, at.second, at.second + size, value});
  return totals;
}

std::vector<Total> session_sums(std::vector<Event> events, Number gap) {
  std::ranges::sort(events, {}, [](const Event& one) { return std::tie(one.key, one.time); });
  std::vector<Total> totals;
  for (const auto& [time, key, value] : events) {
    if (totals.empty() || totals.back().key != key || totals.back().end < time) {
      totals.push_back({key, time});
    }
    totals.back().end = time + gap;
    totals.back().value += value;
  }
  return totals;
}

std::vector<sakia::Joined<Event, Event>> all_pairs(const std::vector<Event>& events) {
  std::vector<sakia::Joined<Event, Event>> pairs;
  for (const Event& left : events) {
    for (const Event& right : events) {
      if (is_left(left) && is_right(right) && left.key == right.key) pairs.push_back({left, right});
    }
  }
  return pairs;
}

Lines formatted(const std::vector<Total>& totals) {
  Lines lines;
  for (const Total& total : totals) lines.push_back(format(total));
  return sorted(lines);
}

TEST(Windows, SlidingAndTumblingOnesGiveEachKeysSum) {
  for (int seed = 0; seed < seeds; ++seed) {
    Case test{seed};
    const Number size = test.in(1, 60);
    const Number slide = seed % 3 == 0 ? size : test.in(1, size);
    sum(test.input().key_by(&Event::key).sliding(milliseconds{size}, milliseconds{slide}))
        .map(format)
        .send("out");
    ASSERT_EQ(sorted(test.run().lines("out")), formatted(sliding_sums(test.events, size, slide)))
        << seed;
  }
}

TEST(Windows, SessionsMergeInAnyOrderAndWithAnyStep) {
  for (int seed = 0; seed < seeds; ++seed) {
    Case test{seed};
    const Number gap = test.in(1, 25);
    std::optional<milliseconds> step;
    if (seed % 3 != 0) step = milliseconds{test.in(1, 60)};
    sum(test.input().key_by(&Event::key).session(milliseconds{gap}, step)).map(format).send("out");
    ASSERT_EQ(sorted(test.run().lines("out")), formatted(session_sums(test.events, gap))) << seed;
  }
}

TEST(Joins, AWindowGivesEachPairInIt) {
  for (int seed = 0; seed < seeds; ++seed) {
    Case test{seed};
    const Number size = test.in(1, 60);
    const Number slide = seed % 2 == 0 ? size : test.in(1, size);
    const Events events = test.input();
    events.filter(is_left)
        .key_by(&Event::key)
        .join(events.filter(is_right).key_by(&Event::key))
        .sliding(milliseconds{size}, milliseconds{slide})
        .map([](const auto& pair) {
          return words(pair.key, pair.start, pair.value.left.value, pair.value.right.value);
        })
        .send("out");
    Lines wanted;
    for (const auto& [left, right] : all_pairs(test.events)) {
      for (const Number start : starts_around(left.time, size, slide)) {
        if (right.time < start || right.time >= start + size) continue;
        wanted.push_back(words(left.key, start, left.value, right.value));
      }
    }
    ASSERT_EQ(sorted(test.run().lines("out")), sorted(wanted)) << seed;
  }
}

Event later_of(const sakia::Joined<Event, Event>& pair) {
  return {std::max(pair.left.time, pair.right.time), pair.left.key,
          pair.left.value * 1000 + pair.right.value};
}

std::string line_of(const Event& event) { return words(event.time, event.key, event.value); }

/// Each of the three has panes of its own, and its results have times within those.
TEST(Joins, AnIntervalFeedsSessionsThatFeedSlidingWindows) {
  for (int seed = 0; seed < seeds; ++seed) {
    Case test{seed};
    const Number lower = test.in(-30, 20);
    const Number upper = lower + test.in(0, 30);
    const Number gap = test.in(1, 25);
    const Number slide = test.in(1, 30);
    const Number size = slide * test.in(1, 3);
    const Events events = test.input();
    const Events pairs =
        events.filter(is_left)
            .key_by(&Event::key)
            .interval_join(events.filter(is_right).key_by(&Event::key), milliseconds{lower},
                           milliseconds{upper}, milliseconds{test.in(1, 20)})
            .map(later_of);
    pairs.map(line_of).send("pairs");
    const auto ending = [](const Total& session) {
      return Event{session.end, "all", session.value};
    };
    const Events sessions = sum(pairs.key_by(&Event::key).session(milliseconds{gap})).map(ending);
    sum(sessions.key_by(&Event::key).sliding(milliseconds{size}, milliseconds{slide}))
        .map(format)
        .send("out");

    std::vector<Event> wanted_pairs;
    Lines wanted;
    for (const auto& pair : all_pairs(test.events)) {
      const Number distance = pair.right.time - pair.left.time;
      if (distance < lower || distance > upper) continue;
      wanted.push_back(line_of(wanted_pairs.emplace_back(later_of(pair))));
    }
    std::vector<Event> ends;
    for (const Total& session : session_sums(wanted_pairs, gap)) ends.push_back(ending(session));
    PipelineModel model = test.run();
    ASSERT_EQ(sorted(model.lines("pairs")), sorted(wanted)) << seed;
    ASSERT_EQ(sorted(model.lines("out")), formatted(sliding_sums(ends, size, slide))) << seed;
  }
}

auto within(const Events& events, Number lower, Number upper, Number step) {
  return events.filter(is_left)
      .key_by(&Event::key)
      .interval_join(events.filter(is_right).key_by(&Event::key), milliseconds{lower},
                     milliseconds{upper}, milliseconds{step});
}

TEST(Joins, AnIntervalPairsAllButLateEventsWithAnyBounds) {
  std::size_t late_count = 0;
  for (int seed = 0; seed < 2 * seeds; ++seed) {
    Case test{seed};
    test.lateness = test.disorder / 2;
    const Number lower = test.in(-40, 10);
    const Number upper = lower + test.in(0, 70);
    const auto pairs = within(test.input(), lower, upper, test.in(1, 12));
    pairs.map(later_of).map(line_of).send("out");
    const auto [lefts, rights] = pairs.late_events();
    lefts.merge(rights).map(line_of).send("late");
    PipelineModel model = test.run();

    for (const std::string& line : model.lines("late")) {
      const auto found = std::ranges::find(test.events, line, line_of);
      ASSERT_NE(found, test.events.end()) << seed;
      test.events.erase(found);
      ++late_count;
    }
    Lines wanted;
    for (const auto& pair : all_pairs(test.events)) {
      const Number distance = pair.right.time - pair.left.time;
      if (distance >= lower && distance <= upper) wanted.push_back(line_of(later_of(pair)));
    }
    ASSERT_EQ(sorted(model.lines("out")), sorted(wanted)) << seed;
  }
  EXPECT_GT(late_count, 100);
}

TEST(Joins, AnIntervalHoldsAnEventOnlyWhileItCanMeetALaterOne) {
  const auto objects_for = [](const std::string& event, Number lower, Number upper) {
    Pipeline job{"test"};
    within(job.lines().map(parse).event_time(&Event::time), lower, upper, 10)
        .map(later_of)
        .map(line_of)
        .send("out");
    PipelineModel model{job};
    model.call(event);
    model.drain();
    return model.window_objects;
  };
  EXPECT_EQ(objects_for("9 right 1", 0, 100), 1);
  EXPECT_EQ(objects_for("9 right 1", -1, 100), 2);
  EXPECT_EQ(objects_for("9 left 2", 0, 100), 11);
  EXPECT_EQ(objects_for("9 left 2", -100, 0), 1);
  EXPECT_EQ(objects_for("9 right 1", -100, 0), 11);
  EXPECT_EQ(objects_for("9 left 2", -100, 100), 2);  // The windows share its pane.
}

TEST(Late, EachEventCountsInAllItsWindowsOrComesBackWhole) {
  std::size_t late_count = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Case test{seed};
    test.lateness = test.disorder / 4;
    const auto keyed = test.input().key_by(&Event::key);
    const auto totals = sum(seed % 2 == 0 ? keyed.sliding(12ms, 4ms) : keyed.session(6ms, 4ms));
    totals.map(format).send("out");
    totals.late_events().map(line_of).send("late");
    totals.late().map([](const Total& total) { return std::to_string(total.value); }).send("sums");
    PipelineModel model = test.run();

    Number missing = 0;
    for (const std::string& line : model.lines("late")) {
      const auto found = std::ranges::find(test.events, line, line_of);
      ASSERT_NE(found, test.events.end()) << seed;
      missing += found->value;
      test.events.erase(found);
      ++late_count;
    }
    for (const std::string& line : model.lines("sums")) missing -= std::stoll(line);
    ASSERT_EQ(missing, 0) << seed;
    ASSERT_EQ(sorted(model.lines("out")), formatted(seed % 2 == 0 ? sliding_sums(test.events, 12, 4)
                                                                  : session_sums(test.events, 6)))
        << seed;
  }
  EXPECT_GT(late_count, 100);
}

TEST(Late, AJoinGivesThoseOfEachSide) {
  Pipeline job{"test"};
  const Events events = job.lines().map(parse).event_time(&Event::time);
  const auto pairs = events.filter(is_left)
                         .key_by(&Event::key)
                         .interval_join(events.filter(is_right).key_by(&Event::key), -10ms, 10ms);
  pairs.map(later_of).map(line_of).send("out");
  const auto [left, right] = pairs.late_events();
  left.map(line_of).send("left");
  right.map(line_of).send("right");
  PipelineModel model{job};
  model.call("1 a 2\n15 a 3");
  model.call("3 a 5\n4 a 6");
  model.drain();
  EXPECT_THAT(model.lines("out"), ElementsAre());
  EXPECT_THAT(model.lines("left"), ElementsAre("4 a 6 "));
  EXPECT_THAT(model.lines("right"), ElementsAre("3 a 5 "));
}

TEST(Windows, FireByEventsThatAFilterDrops) {
  Pipeline job{"test"};
  sum(job.lines()
          .map(parse)
          .event_time(&Event::time)
          .filter(is_left)
          .key_by(&Event::key)
          .tumbling(10ms))
      .map(format)
      .send("out");
  PipelineModel model{job};
  model.call("1 a 2\n9 a 1");
  EXPECT_THAT(model.lines("out"), ElementsAre());
  model.call("10 a 1");
  EXPECT_THAT(model.lines("out"), ElementsAre("a 0 10 2 "));
}

TEST(Windows, TakeFewSmallObjectsAndHoldOnlyWhatIsOpen) {
  Pipeline job{"test", {.groups = 4}};
  const auto keyed = job.lines().map(parse).event_time(&Event::time).key_by(&Event::key);
  sum(keyed.tumbling(1s)).map(format).send("out");
  sum(keyed.session(1s)).map(format).send("out");
  PipelineModel model{job};
  for (Number second = 0; second < 30; ++second) {
    std::string batch;
    for (Number n = 0; n < 500; ++n)
      batch += words(second * 1000 + n, second * 100 + n % 50, 1) + "\n";
    const std::size_t before = model.window_objects;
    model.call(batch);
    ASSERT_LE(model.window_objects - before, 3 * 4);
    ASSERT_LE(model.held_bytes(), 3 * 50 * 16);
  }
}

TEST(Windows, PassOnMoreKeysThanTheyKeepInMemory) {
  constexpr Number keys = 70'000;
  Pipeline job{"test", {.groups = 1}};
  job.lines()
      .flat_map([](std::string_view) {
        std::vector<Number> all(keys);
        std::iota(all.begin(), all.end(), -keys / 2);
        return all;
      })
      .event_time([](Number) { return 5s; })
      .key_by(std::identity{})
      .tumbling(1s)
      .aggregate<sakia::Count>()
      .key_by([](const auto& one) { return one.key; })
      .tumbling(2s)
      .aggregate<sakia::Count>()
      .map([](const auto& one) { return std::to_string(one.key * one.value); })
      .send("out");
  PipelineModel model{job};
  model.call("go");
  model.drain();
  const Lines lines = model.lines("out");
  ASSERT_EQ(lines.size(), keys);
  for (Number at = 0; at < keys; ++at) ASSERT_EQ(lines[at], std::to_string(at - keys / 2));
  EXPECT_EQ(model.window_objects, 3);
}

TEST(Lines, AreTheSameWithAnyEndsMarksAndBlanks) {
  Pipeline job{"test"};
  job.lines().send("out");
  PipelineModel model{job};
  model.call("\xef\xbb\xbfone\r\n\r\n \t\ntwo\r\xef\xbb\xbf\n\xef\xbb\xbf three");
  EXPECT_THAT(model.lines("out"), ElementsAre("one", "two", " three"));
}

TEST(Rejects, ShowTheRecordAndLoseNoOther) {
  Pipeline job{"test", {.groups = 1}};
  const int line = __LINE__ + 1;
  const Events events = job.lines().map(parse).event_time(&Event::time);
  const auto totals = sum(events.key_by(&Event::key).tumbling(10ms));
  totals.filter([](const Total& total) { return total.value != 13 ? true : throw 13; })
      .map(format)
      .send("out");
  job.rejected()
      .map([](const sakia::Rejected& one) {
        const std::string step = one.step.starts_with("map") ? one.step : one.step.substr(0, 6);
        return step + ": " + one.cause.substr(0, 15) + ": " + one.record;
      })
      .send("bad");
  PipelineModel model{job};
  const std::string most = std::to_string(INT64_MAX);
  model.call("1 a 1\nnonsense\n1700000000000000 a 1\n2 a " + most + "\n3 a 2\n4 b 13\n5 c " + most);
  model.call("6 c 1\n7 d 4");
  model.drain();
  EXPECT_THAT(model.lines("out"), ElementsAre("a 0 10 3 ", "d 0 10 4 "));
  EXPECT_THAT(model.lines("bad"),
              ElementsAre("map at stream_test.cpp:" + std::to_string(line) + ": no event: nonsense",
                          "event_: its event time,: 1700000000000000 a 1",
                          "tumbli: a sum overflows: 2 a " + most,
                          R"(filter: it threw someth: the key "b" from 0 to 10, with { 13 })",
                          HasSubstr(R"(a sum overflows: the key "c" from 0 to 10)")));
}

template <class Aggregate>
Pipeline summing(sakia::PipelineOptions options = {}, milliseconds length = 10ms) {
  Pipeline job{"test", options};
  job.lines()
      .map(parse)
      .event_time(&Event::time)
      .key_by(&Event::key)
      .tumbling(length)
      .template aggregate<Aggregate>(&Event::value)
      .map([](const auto& total) { return std::to_string(total.value); })
      .send("out");
  return job;
}

TEST(Deploys, KeepPartialResultsOnlyIfTheyMeanTheSame) {
  const auto after = [](const Pipeline& next) {
    PipelineModel model{summing<Sum>()};
    model.call("1 a 1");
    model.deploy(next);
    model.call("2 a 2");
    model.drain();
    return model.lines("out");
  };
  EXPECT_THAT(after(summing<Sum>()), ElementsAre("3"));
  for (const Pipeline& next :
       {summing<sakia::Max<Number>>(), summing<Sum>({.groups = 3}), summing<Sum>({.version = 1}),
        summing<Sum>({}, 20ms), summing<sakia::Count>()}) {
    EXPECT_THAT([&] { after(next); }, ThrowsMessage<sakia::Fatal>(HasSubstr("drain the app")));
  }
}

TEST(Aggregates, RefuseANanInAnyPlace) {
  sakia::Min<double> least;
  sakia::Max<double> most;
  for (const double value : {2.0, 1.0}) {
    EXPECT_THROW(least.add(std::nan("")), std::domain_error);
    EXPECT_THROW(most.add(std::nan("")), std::domain_error);
    least.add(value);
    most.add(value);
  }
  EXPECT_EQ(least.result(), 1.0);
  EXPECT_EQ(most.result(), 2.0);
}

TEST(Aggregates, AMeanHasRoomForItsSum) {
  sakia::Mean<std::int32_t> whole;
  for (const std::int32_t value : {INT32_MAX, INT32_MAX - 2}) whole.add(value);
  EXPECT_EQ(whole.result(), INT32_MAX - 1);
  sakia::Mean<float> real;
  for (const float value : {3e38F, 3e38F}) real.add(value);
  EXPECT_EQ(real.result(), 3e38F);
}

TEST(Misuse, AnOutputMayNotTakeABucketOfThePipeline) {
  for (const std::string bucket : {"rejected", "rejects", "ingest_read"}) {
    Pipeline job{"test"};
    job.lines().send("out");
    job.rejected().map(&sakia::Rejected::record).send(bucket);
    EXPECT_THAT([&] { return PipelineModel{job}.late_objects; },
                ThrowsMessage<sakia::UsageError>(HasSubstr("uses the bucket " + bucket)));
  }
}

TEST(Misuse, IsRefusedWithItsPlace) {
  const auto refuses = [](const std::string& cause, void (*build)(const Events&)) {
    EXPECT_THAT(
        [&] {
          Pipeline job{"test"};
          build(job.lines().map(parse));
          const PipelineModel model{job};
        },
        ThrowsMessage<sakia::UsageError>(
            testing::AllOf(HasSubstr(" at stream_test.cpp:"), HasSubstr(cause))));
  };
  static constexpr auto timed = [](const Events& events) {
    return events.event_time(&Event::time).key_by(&Event::key);
  };
  refuses("go nowhere", [](const Events&) {});
  refuses("call event_time()",
          [](const Events& e) { (void)sum(e.key_by(&Event::key).tumbling(1s)); });
  refuses("not arrival_time()",
          [](const Events& e) { (void)sum(e.arrival_time().key_by(&Event::key).session(1s)); });
  refuses("from 1 ms", [](const Events& e) { (void)sum(timed(e).tumbling(0s)); });
  refuses("its slide", [](const Events& e) { (void)sum(timed(e).sliding(1s, 2s)); });
  refuses("lower bound", [](const Events& e) { (void)timed(e).interval_join(timed(e), 1s, 0s); });
  refuses("999 steps", [](const Events& e) {
    timed(e).interval_join(timed(e), 0s, 1h, 1s).map(later_of).map(line_of).reply();
  });
  refuses("both streams", [](const Events& e) { (void)e.merge(e.event_time(&Event::time)); });
  refuses("different pipelines",
          [](const Events& e) { (void)e.merge(Pipeline{"other"}.lines().map(parse)); });
  refuses("negative", [](const Events& e) { (void)e.event_time(&Event::time, -1s); });
  refuses("the pipeline sets late", [](const Events& e) {
    (void)e.event_time(&Event::time, 0s, {{"late", "bucket"}});
  });
  refuses("the first window",
          [](const Events& e) { (void)sum(timed(e).tumbling(1s)).event_time(&Total::end); });
}

// The codec.

template <class T>
std::string stored(const T& value) {
  std::string bytes;
  stream::put(bytes, value);
  return bytes;
}

TEST(Codec, NumbersComeBackAndSortAsTheirBytes) {
  std::set<Number> numbers{INT64_MIN, INT64_MAX, 239, 240};
  for (int bit = 0; bit < 63; ++bit) {
    for (const Number near : {-1, 0, 1}) numbers.insert({(1LL << bit) + near, near - (1LL << bit)});
  }
  std::string before;
  for (const Number number : numbers) {
    const std::string bytes = stored(number);
    std::string_view rest = bytes;
    EXPECT_EQ(stream::take_signed(rest), number);
    EXPECT_EQ(rest, "");
    EXPECT_LT(std::exchange(before, bytes), bytes);
  }
}

class Private {
 public:
  Private() = default;
  explicit Private(int number) : number_{number} {}
  auto fields() { return std::tie(number_); }
  bool operator==(const Private&) const = default;

 private:
  int number_ = 0;
};

struct Everything {
  enum class Colour : std::uint8_t { red, green };
  bool flag;
  Colour colour;
  std::uint64_t large;
  float single;
  double real;
  std::string_view view;
  std::optional<std::string> maybe;
  std::vector<bool> flags;
  std::map<std::string, std::set<int>> table;
  std::array<std::pair<std::int8_t, short>, 2> pairs;
  std::chrono::sys_seconds moment;
  milliseconds length;
  Private hidden;
  sakia::NoKey nothing;

  bool operator==(const Everything& other) const { return stored(*this) == stored(other); }
};

static_assert(stream::is_storable<Everything>() && !stream::is_storable<Everything, false>());
static_assert(!stream::is_storable<std::vector<const char*>>());
static_assert(!stream::is_storable<sakia::Object>());

/// Servers have stored these bytes. A change needs a new `format_version`.
TEST(Codec, EveryFormComesBackFromBytesThatNeverChange) {
  const Everything all{true,
                       Everything::Colour::green,
                       UINT64_MAX,
                       1.5F,
                       -0.0,
                       "view",
                       "text",
                       {true, false},
                       {{"k", {-300, 2}}},
                       {{{'a', -1}, {'b', 300}}},
                       std::chrono::sys_seconds{7s},
                       8ms,
                       Private{9},
                       {}};
  const std::string bytes = stored(all);
  Everything back{};
  std::string_view rest = bytes;
  stream::take(rest, back);
  EXPECT_EQ(rest, "");
  EXPECT_TRUE(back == all);
  EXPECT_EQ(stream::shape_of<Everything>(),
            "(u1i1u8f4f8t?t[u1[(t[i4)((i1i2)(i1i2))i8*1/1i8*1/1000(i4)())");
  EXPECT_EQ(bytes.size(), 57);
  EXPECT_EQ(stream::hash_of(bytes), 1595215283U);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    rest = std::string_view{bytes}.substr(0, size);
    EXPECT_THROW(stream::take(rest, back), sakia::Fatal);
  }
}

}  // namespace
