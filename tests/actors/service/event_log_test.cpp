#include "actors/requests/event_log.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>

namespace sakia::impl {
namespace {

TEST(EventLog, AReaderGetsEachEventOnceInOrderOrHearsThatItMissedIt) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random{seed};
    EventLog log{seed % 2 * 1000U};
    std::uint64_t added = 0;
    std::uint64_t heard = 0;
    std::uint64_t position = 0;
    const auto read = [&] {
      const auto event = log.after(position);
      if (!event) return false;
      EXPECT_GT(event->id, position);
      position = event->id;
      const bool is_gap = event->kind == RequestEvent::Kind::gap;
      heard += is_gap ? event->missed : 1;
      EXPECT_EQ(event->bytes, is_gap ? "" : std::to_string(heard));
      return true;
    };
    for (int step = 0; step < 200; ++step) {
      if (random() % 3 != 0) log.add({.bytes = std::to_string(++added)});
      if (random() % 9 == 0) {
        log.add({.kind = RequestEvent::Kind::gap, .missed = 3});
        added += 3;
      }
      if (random() % 2 == 0) read();
      const std::uint64_t size = random() % 8000;
      log.trim(size);
      EXPECT_LE(log.size(), size);
    }
    while (read()) {
    }
    EXPECT_EQ(heard, added);
  }
}

TEST(EventLog, OnlyAReaderOfAnEarlierRunIsReset) {
  EventLog log{1000};
  log.add({.bytes = "a"});
  EXPECT_EQ(log.after(0)->bytes, "a");
  EXPECT_EQ(log.after(7)->kind, RequestEvent::Kind::reset);
  EXPECT_EQ(log.after(log.after(7)->id)->bytes, "a");
}

}  // namespace
}  // namespace sakia::impl
