#include "buckets/collections/table.hpp"
#include "core/limits.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace sakia::impl {
namespace {

using TableModel = std::map<std::string, Row>;
using Listing = std::vector<std::pair<std::string, std::string>>;

/// Many have long beginnings in common, are each other's prefixes, or have the extreme bytes.
std::string awkward_key(std::uint64_t number) {
  std::string key = number % 3 == 0 ? "a long common beginning/" : "";
  for (; number > 0; number /= 5) {
    const std::array<std::string, 5> parts{std::string(1, '\0'), "a", "\xff", "0123456789", "b"};
    key += parts.at(number % 5);
  }
  return key;
}

layout::Reader as_executor(const RowTable& table, Time now) {
  return {table.arena().segment->mapping().data(), table.root(), now};
}

Listing scanned(const RowTable& table, const KeyRange& range, Time now) {
  Listing rows;
  as_executor(table, now).scan(range.from, [&](layout::Found row) {
    if (range.contains(row.key)) rows.emplace_back(row.key, row.value);
    return range.contains(row.key);
  });
  return rows;
}

void check_prefix(const RowTable& table, const TableModel& model, const std::string& prefix,
                  Time now) {
  Listing wanted;
  RowTable::Summary sum;
  for (auto next = model.lower_bound(prefix);
       next != model.end() && next->first.starts_with(prefix); ++next) {
    const Row& row = next->second;
    sum.add({1, row.size(), row.expires});
    if (row.is_there_at(now)) wanted.emplace_back(row.key, *row.value);
  }
  const KeyRange range = KeyRange::with_prefix(prefix);
  ASSERT_EQ(scanned(table, range, now), wanted);
  Listing sorted;
  for (const auto& row : table.sorted(prefix, now)) sorted.emplace_back(row.key, row.value);
  ASSERT_EQ(sorted, wanted);
  const RowTable::Summary found = table.summary(range);
  ASSERT_EQ(std::tie(found.count, found.bytes, found.first_expiry),
            std::tie(sum.count, sum.bytes, sum.first_expiry));
}

void check_table(const RowTable& table, const TableModel& model, std::uint64_t keys, Time now) {
  std::size_t expired = 0;
  for (const auto& [key, row] : model) {
    expired += row.is_there_at(now) ? 0 : 1;
    ASSERT_EQ(table.find(key), *row.value);
    ASSERT_EQ(as_executor(table, now).find(key).has_value(), row.is_there_at(now));
  }
  ASSERT_EQ(table.count(), model.size());
  ASSERT_EQ(table.expired(now, SIZE_MAX).size(), expired);
  ASSERT_EQ(table.expired(now, 3).size(), std::min<std::size_t>(expired, 3));
  check_prefix(table, model, "", now);
  for (std::uint64_t number = 1; number < keys; number += 1 + number / 4) {
    const std::string key = awkward_key(number);
    ASSERT_EQ(as_executor(table, layout::always).find(key).has_value(), model.contains(key));
    check_prefix(table, model, key, now);
  }
}

TEST(RowTables, CopiesStayAsTheyWereAndAllMemoryComesBack) {
  const CollectionBudget budget{limits::gib};
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const std::uint64_t keys = std::array{5, 100, 3000}.at(seed % 3);
    std::mt19937_64 dice{seed};
    const auto any_time = [&] { return Time{Duration{dice() % 100}}; };
    RowTable table{std::make_shared<Arena>(budget)};
    TableModel model;
    std::vector<std::pair<RowTable, TableModel>> copies;
    for (std::uint64_t step = 1; step <= 8000; ++step) {
      Row row{awkward_key(dice() % keys), nullptr, {step, 1}};
      // It grows, and then shrinks.
      if (dice() % 8000 > step) {
        row.value = std::make_shared<const std::string>(dice() % 200, 'a' + step % 26);
        if (dice() % 3 != 0) row.expires = any_time();
      }
      dice() % 4 == 0 ? table.set(row) : table.apply(row);
      row.value ? void(model[row.key] = row) : void(model.erase(row.key));
      if (dice() % 500 == 0) table.purge();
      if (dice() % 1000 == 0) copies.emplace_back(table, model);
    }
    copies.emplace_back(table, model);
    for (std::uint64_t key = 0; key < keys; ++key) table.apply({awkward_key(key)});
    for (const auto& [copy, then] : copies) check_table(copy, then, keys, any_time());
    copies.clear();
    ASSERT_EQ(budget.quota->taken + table.bytes(), 0U);
  }
}

TEST(RowTables, MergingGivesTheSameInAnyOrder) {
  const auto arena = std::make_shared<Arena>(CollectionBudget{limits::gib});
  std::mt19937_64 dice{arena->budget.limit};
  std::vector<Row> rows;
  for (std::uint64_t origin = 1; origin <= 300; ++origin) {
    const Row tombstone{std::to_string(dice() % 30), nullptr, {dice() % 10, origin}};
    if (dice() % 3 == 0) rows.push_back(tombstone);  // As for a row that has expired.
    if (dice() % 5 == 0) continue;
    rows.push_back({tombstone.key, std::make_shared<const std::string>(std::to_string(origin)),
                    tombstone.stamp, Time{Duration{origin}}});
  }
  const Time now{Duration{100}};
  std::optional<Listing> first;
  for (int order = 0; order < 20; ++order) {
    std::shuffle(rows.begin(), rows.end(), dice);
    RowTable table{arena};
    for (const Row& row : rows) table.merge(row);
    RowTable copy{arena};
    for (RowTable::Cursor rest{table}; !rest.is_done();) {
      for (const Row& row : rest.take(200)) copy.merge(row);
    }
    for (const Row& row : std::span{rows}.first(100)) copy.merge(row);
    if (!first) first = scanned(table, {}, now);
    ASSERT_EQ(scanned(copy, {}, now), first);
  }
}

}  // namespace
}  // namespace sakia::impl
