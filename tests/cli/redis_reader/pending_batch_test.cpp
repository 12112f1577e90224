#include "cli/cluster/redis/pending_batch.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>
#include <string>
#include <vector>

namespace sakia::impl::redis {
namespace {

std::string change(char kind, Table table, const std::string& first, const std::string& second) {
  std::string bytes{kind, static_cast<char>(table)};
  for (const std::string& text : {first, second}) {
    bytes += std::string(3, '\0') + static_cast<char>(text.size()) + text;
  }
  return bytes;
}

TEST(PendingBatch, ShowsATableAsIfItsChangesHadBeenApplied) {
  const std::vector<std::string> keys{"", "a", "aa", "b", "c", "d", "e", "\xff"};
  EXPECT_TRUE(rc::check([&] {
    std::map<std::string, std::string> expected;
    for (const std::string& key : keys) expected[key] = "old";
    PendingBatch batch;
    for (int left = *rc::gen::inRange(0, 12); left > 0; --left) {
      const char kind = *rc::gen::element('p', 'e', 'r');
      const std::string first = *rc::gen::elementOf(keys);
      const std::string second = *rc::gen::elementOf(keys);
      batch.add_page(change(kind, Table::pieces, first, second) +
                     change('r', Table::records, "", "\xff"));
      if (kind == 'p') expected[first] = second;
      std::erase_if(expected, [&](const auto& entry) {
        return kind == 'e' ? entry.first == first
                           : kind == 'r' && first <= entry.first && entry.first < second;
      });
    }

    std::map<std::string, std::string> shown;
    for (const std::string& key : keys) {
      if (!batch.hides(Table::pieces, key)) shown[key] = "old";
    }
    for (const auto& [key, value] : batch.values(Table::pieces)) {
      if (value) RC_ASSERT(shown.emplace(key, *value).second);
    }
    RC_ASSERT(shown == expected);
  }));
}

TEST(PendingBatch, RefusesADamagedPage) {
  const std::string page = change('p', Table::objects, "key", "value");
  for (std::size_t size = 1; size < page.size(); ++size) {
    EXPECT_THROW(PendingBatch{}.add_page(page.substr(0, size)), Damaged) << size;
  }
  EXPECT_THROW(PendingBatch{}.add_page(change('x', Table::objects, "", "")), Damaged);
  EXPECT_THROW(PendingBatch{}.add_page(change('p', Table{3}, "", "")), Damaged);
}

}  // namespace
}  // namespace sakia::impl::redis
