#include "buckets/workflow/record_splitter.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

/// A batch whose records are lines, or inputs, and a function that fails on those with a "!".
struct SplitBatch {
  SplitBatch(const std::vector<std::string>& records, bool has_lines, RecordSplitter::Terms terms)
      : splitter{store, health, terms} {
    for (const std::string& record : records) {
      if (!has_lines) running.push_back(object(record, all.size()));
      all += record;
    }
    if (has_lines) running.push_back(object(all, 0));
    splitter.add_running(running,
                         has_lines ? RecordSplitter::Form::lines : RecordSplitter::Form::inputs);
  }

  ObjectPtr object(const std::string& bytes, std::size_t offset) {
    const auto made = store.make_object({}, store.copy(bytes));
    made->assign(ObjectId{offset});
    return made;
  }
  [[nodiscard]] std::string text_of(const std::vector<ObjectPtr>& inputs) const {
    std::string text;
    for (const ObjectPtr& input : inputs) text += input->payload().bytes();
    EXPECT_EQ(all.substr(static_cast<std::size_t>(inputs.at(0)->ref().id), text.size()), text);
    return text;
  }

  /// Returns false once nothing is left.
  bool step(bool is_outage = false) {
    const std::string text = text_of(running);
    if (!is_outage && text.find('!') == std::string::npos) {
      health = {.successes = health.successes + 1};
      splitter.on_success();
      taken += text;
    } else if (!splitter.on_failure("it failed")) {
      failed += text;
    }
    ++tries;
    auto next = splitter.next();
    for (const auto& one : std::exchange(splitter.set_aside, {})) failed += text_of(one.inputs);
    if (!next) return false;
    running = next->inputs;
    pause = next->pause;
    std::size_t size = taken.size() + failed.size() + text_of(running).size();
    for (const auto& waiting : splitter.waiting()) size += text_of(waiting).size();
    EXPECT_EQ(size, all.size());
    return true;
  }
  void finish() {
    while (step()) ASSERT_LT(tries, 100'000);
  }

  AppStore store{StoreBudget{limits::mib, 0, {}}};
  FunctionHealth health;
  RecordSplitter splitter;
  std::vector<ObjectPtr> running;
  std::string all;
  std::string taken;
  std::string failed;
  Duration pause{};
  int tries = 0;
};

std::vector<std::string> numbered_records(std::size_t count, const char* end = "\n") {
  std::vector<std::string> records;
  for (std::size_t i = 0; i < count; ++i) records.push_back(std::to_string(i) + end);
  return records;
}

TEST(RecordSplitter, SetsAsideExactlyTheBadRecordsAndKeepsTheOrderOfTheOthers) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random{seed};
    std::vector<std::string> records = numbered_records(1 + random() % 120);
    std::string good;
    std::string bad;
    for (std::string& record : records) {
      if (random() % 20 == 0) record.insert(0, random() % 3000, 'x');
      const bool is_bad = random() % (4 + seed % 50) == 0;
      (is_bad ? bad : good) += record.insert(0, is_bad ? "!" : "");
    }
    SplitBatch batch{records, seed % 2 == 0, {seed % 3 == 0, seed % 5 == 0}};
    batch.finish();
    EXPECT_EQ(batch.taken, good) << seed;
    EXPECT_EQ(batch.failed, bad) << seed;
  }
}

TEST(RecordSplitter, FindsOneRecordAmongManyInFewTries) {
  std::vector<std::string> records = numbered_records(10'000);
  records[7777] = "!\n";
  SplitBatch batch{records, true, {}};
  batch.finish();
  EXPECT_EQ(batch.failed, "!\n");
  EXPECT_LT(batch.tries, 70);
}

TEST(RecordSplitter, GetsPastALongRunOfBadRecords) {
  std::vector<std::string> records = numbered_records(400);
  std::fill_n(records.begin(), 300, "!\n");
  SplitBatch batch{records, true, {}};
  batch.finish();
  EXPECT_EQ(batch.failed.size(), 600);
  EXPECT_EQ(batch.taken.size(), 400);
}

TEST(RecordSplitter, WaitsOutAnOutageAndSetsNothingAside) {
  for (const std::size_t count : {12U, 300U}) {
    SplitBatch batch{numbered_records(count), true, {}};
    for (int i = 0; i < 60; ++i) ASSERT_TRUE(batch.step(true));
    EXPECT_EQ(batch.splitter.stall(), "it failed");
    EXPECT_EQ(batch.pause, RecordSplitter::longest_pause);
    batch.finish();
    EXPECT_EQ(batch.failed, "");
    EXPECT_EQ(batch.taken.size(), batch.all.size());
    EXPECT_EQ(batch.splitter.stall(), "");
  }
}

TEST(RecordSplitter, ABoundedReadEndsThoughEverythingFails) {
  SplitBatch few{numbered_records(30, "!\n"), true, {.is_bounded = true}};
  few.finish();
  EXPECT_EQ(few.failed, few.all);
  SplitBatch many{numbered_records(500, "!\n"), true, {.is_bounded = true}};
  EXPECT_THROW(many.finish(), Error);
}

}  // namespace
}  // namespace sakia::impl
