#include "actors/connectors/partition_holds.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

std::string changes_at(PartitionHolds& holds, int second) {
  holds.release_silent(std::chrono::seconds{second});
  SourceRead read;
  holds.take_changes(read);
  std::string text;
  for (const std::string& name : read.holding) text += "+" + name;
  for (const std::string& name : read.released) text += "-" + name;
  return text;
}

TEST(PartitionHolds, ReleasesOnlyWhatIsAtItsEndAndSilent) {
  using std::chrono::seconds;
  PartitionHolds holds{seconds{10}};
  holds.on_report("slow", false, seconds{0});
  holds.on_report("quiet", true, seconds{0});
  EXPECT_EQ(changes_at(holds, 9), "+quiet+slow");
  holds.on_report("quiet", true, seconds{9});
  EXPECT_EQ(changes_at(holds, 10), "-quiet");
  EXPECT_EQ(changes_at(holds, 100), "");

  holds.on_records("quiet", seconds{100});
  EXPECT_EQ(changes_at(holds, 100), "+quiet");
  holds.restart_silence(seconds{105});
  EXPECT_EQ(changes_at(holds, 114), "");
  holds.remove("slow");
  EXPECT_EQ(changes_at(holds, 115), "-quiet-slow");
}

TEST(PartitionHolds, NamesAllAgainAfterARestartAndReleasesThoseThatHaveGone) {
  using std::chrono::seconds;
  PartitionHolds holds{seconds{10}};
  for (const char* name : {"a", "b", "gone"}) holds.add_stored(name);
  EXPECT_EQ(changes_at(holds, 100), "");
  holds.on_report("a", false, seconds{100});
  holds.on_report("b", false, seconds{100});
  EXPECT_EQ(changes_at(holds, 100), "+a+b");
  EXPECT_EQ(changes_at(holds, 110), "-gone");
}

}  // namespace
}  // namespace sakia::impl
