#include "buckets/journal/copy/batch_writer.hpp"
#include "buckets/journal/copy/restored_requests.hpp"
#include "core/limits.hpp"
#include "tests/support/in_folder.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;

class Copy : public InFolder {};

TEST_F(Copy, WritesInBoundedBatchesAndReadsTheSameBack) {
  const auto store = open_sqlite_store(folder);
  int batches = 0;
  BatchWriter writer{*store, [&] { ++batches; }};
  for (int n = 0; n < 10; ++n) {
    writer.put(pieces, "p" + std::to_string(n), std::string(limits::mib, 'p'));
  }
  const std::string large = std::string(20 * limits::mib, 'l') + "end";
  writer.put({{"app", "bucket", "small"}, {"group", Time{}}, "bytes"});
  writer.put({{"app", "bucket", "large"}, {}, large});
  writer.put(records, "r", "");
  writer.flush();
  EXPECT_EQ(batches, 4);

  ContentDigest found;
  Spool spool{folder / "spool"};
  copy_object(*store, {"app", "bucket", "large"}, spool, found);
  copy_values(*store, all_keys(), found);
  EXPECT_FALSE(found == writer.digest());
  copy_object(*store, {"app", "bucket", "small"}, spool, found);
  EXPECT_TRUE(found == writer.digest());
  EXPECT_TRUE(std::filesystem::is_empty(folder / "spool"));
}

TEST(ContentDigest, TellsEveryFieldApart) {
  std::vector<ContentDigest> all(9);
  all[0].put(records, "ab", "c");
  all[1].put(records, "a", "bc");
  all[2].put(pieces, "ab", "c");
  all[3].put(records, "ab", "d");
  all[4].put({{"a", "b", "c"}, {}, ""});
  all[5].put({{"a", "b", ""}, {"c"}, ""});
  all[6].put({{"a", "b", ""}, {}, "c"});
  all[7].put({{"a", "b", "c"}, {"", Time{}}, ""});
  all[8].put({{"a", "b", "c"}, {"", Time{Duration{1}}}, ""});
  for (const ContentDigest& one : all) {
    for (const ContentDigest& other : all) EXPECT_EQ(one == other, &one == &other);
  }
}

TEST_F(Copy, RestoredRequestsAreFoundWhateverTheirOrigin) {
  std::mt19937_64 random{1};
  const std::vector<std::string> apps{"one", "two", "three"};
  const std::uint64_t own = tagged_origin("one");
  // By chance, the origin of a server may look like that of one of its apps.
  const std::vector<std::uint64_t> of_servers{7, tagged_origin("two"), ~std::uint64_t{0}};
  std::map<std::string, std::vector<RequestId>> requests;
  for (std::uint64_t serial = 1; serial <= 150'000; ++serial) {
    const std::uint64_t origin = of_servers[serial < 100 ? serial % 3 : 0];
    requests[apps[random() % (serial < 100 ? 3 : 2)]].push_back({origin, serial});
  }
  RestoredRequests made;
  made.add("one", {own, 5});
  for (const auto& [app, ids] : requests) {
    for (const RequestId id : ids) made.add(app, id);
  }
  made.seal();
  const auto store = open_sqlite_store(folder);
  BatchWriter writer{*store};
  made.write(writer);
  writer.flush();

  const RestoredRequests read = RestoredRequests::read(*store);
  for (const auto& [app, ids] : requests) {
    for (const RequestId id : ids) {
      const std::string* found = read.app_of(id);
      ASSERT_TRUE(found != nullptr && *found == app) << to_string(id);
    }
  }
  EXPECT_EQ(read.app_of({own, 5}), nullptr);
  EXPECT_EQ(read.app_of({8, 1}), nullptr);
}

}  // namespace
}  // namespace sakia::impl
