#include "actors/sources/source_log.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace sakia::impl {
namespace {

CheckpointPtr batch_numbered(std::uint64_t number) {
  return std::make_shared<const Checkpoint>(Checkpoint{.request = {1, number}});
}

TEST(SourceLog, StoresNoBytesOfBatchesThatEndInOrder) {
  SourceLog log;
  for (std::uint64_t i = 1; i <= 3; ++i) log.add(batch_numbered(i), {{"p", std::to_string(i)}});
  EXPECT_FALSE(log.has_write());
  log.on_storing({1, 2});
  log.on_storing({1, 1});
  const SourceLog::Write write = log.take_write();
  EXPECT_TRUE(write.batches.empty());
  EXPECT_EQ(write.positions.at("p"), "2");
  EXPECT_EQ(log.positions().at("p"), "3");
}

TEST(SourceLog, StaysSmallBehindABatchThatDoesNotEnd) {
  SourceLog log;
  for (std::uint64_t i = 1; i <= 100; ++i) {
    log.add(batch_numbered(i), {{"p", std::to_string(i)}});
    if (i > 1) log.on_done({1, i});
  }
  EXPECT_EQ(log.size(), 2);
  EXPECT_FALSE(log.has_write());
}

void store_batches(const SourceLog::Write& write, const std::set<std::uint64_t>& done,
                   std::set<std::uint64_t>& stored) {
  for (const CheckpointPtr& first : write.batches) {
    EXPECT_FALSE(done.contains(first->request.serial));
    EXPECT_TRUE(stored.insert(first->request.serial).second);
  }
}

// A crash after any write must leave each batch either behind the position, and then stored or
// done, or else ahead of it and with no effect.
TEST(SourceLog, ThePositionPartsWhatIsStoredFromWhatHasHadNoEffect) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    SourceLog log;
    std::uint64_t count = 0;
    std::uint64_t position = 0;
    std::set<std::uint64_t> done;
    std::set<std::uint64_t> stored;
    for (int step = 0; step < 100; ++step) {
      const std::uint64_t some = count - random() % std::min<std::uint64_t>(count + 1, 6);
      const auto choice = random() % 6;
      if (choice <= 1) {
        ++count;
        const bool has_request = random() % 5 != 0;
        log.add(has_request ? batch_numbered(count) : nullptr, {{"p", std::to_string(count)}});
        if (!has_request) done.insert(count);
      } else if (choice == 2 && !stored.contains(some)) {
        log.on_done({1, some});
        done.insert(some);
      } else if (choice == 3 && some > 0 && !done.contains(some)) {
        log.on_storing({1, some});
        stored.insert(some);
      } else if (choice > 3) {
        const SourceLog::Write write = log.take_write();
        store_batches(write, done, stored);
        if (!write.positions.empty()) position = std::stoull(write.positions.at("p").value());
        for (std::uint64_t i = 1; i <= count; ++i) {
          ASSERT_TRUE(i <= position ? stored.contains(i) || done.contains(i) : !stored.contains(i));
        }
      }
    }
  }
}

}  // namespace
}  // namespace sakia::impl
