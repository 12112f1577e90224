// Checks of several journals on one store, for each kind of store.
#pragma once

#include "buckets/journal/journal.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "tests/support/log_capture.hpp"

#include <gmock/gmock.h>

#include <future>
#include <random>

namespace sakia::impl::shared_store {

using namespace std::chrono_literals;

inline constexpr Journal::Chores as_follower{.sweeps = false, .keeps_clock = false};
inline constexpr AppNumber app_number{1};
inline constexpr PartitionId first_partition{0x100};
inline constexpr PartitionId second_partition{0xffff'ffff'ffff'ff00};

inline RequestId id_in(PartitionId partition, std::uint64_t serial) {
  return {origin_in(partition, serial % shards_in_partition, serial % 2 == 0), serial};
}

/// A new request. One that `has_expired` ended long ago.
inline JournalEntry keyed_entry(RequestId id, const std::string& key, bool has_expired = false) {
  RequestHead head{.summary = {.id = id}, .app = app_number, .idempotency_key = key};
  if (has_expired) {
    head.summary.state = RequestState::succeeded;
    head.summary.ended_at = Time{1s};
  }
  return {.app = std::make_shared<AppSlot>(AppSlot{app_number, "app"}),
          .requests = {{head, {}, std::make_shared<Blobs>(), {}, StoredKey{id, "digest"}}},
          .may_fail = true};
}

inline std::future<std::string> add_to(Journal& journal, JournalEntry entry) {
  auto done = std::make_shared<std::promise<std::string>>();
  entry.done = [done](const std::string& error) { done->set_value(error); };
  journal.add(std::move(entry));
  return done->get_future();
}

/// Their errors. Added from the journal's own thread, they come in one group.
inline std::vector<std::string> store_as_group(Journal& journal,
                                               std::vector<JournalEntry> entries) {
  std::vector<std::future<std::string>> answers;
  std::promise<void> added;
  journal.add({.app = entries.at(0).app, .done = [&](const std::string&) {
                 for (auto& entry : entries) answers.push_back(add_to(journal, std::move(entry)));
                 added.set_value();
               }});
  added.get_future().wait();
  std::vector<std::string> errors;
  errors.reserve(answers.size());
  for (auto& answer : answers) errors.push_back(answer.get());
  return errors;
}

inline std::optional<KeyedRequest> look_up(JournalReader& reader, const std::string& key) {
  return reader.keyed(app_number, {&key, 1}).at(0);
}

/// Two writers on the same rows.
struct Stores {
  std::unique_ptr<DurableStore> first;
  std::unique_ptr<DurableStore> second;
  JournalReader::Open open_reader;
};

/// A journal for each, which sweeps nothing.
struct Journals {
  explicit Journals(Stores stores)
      : first{std::move(stores.first), 1h, ServerClock{}, as_follower},
        second{std::move(stores.second), 1h, ServerClock{}, as_follower},
        reader{std::move(stores.open_reader)} {}

  void expect_no_trouble() const {
    EXPECT_EQ(first.metrics().failed_commits + second.metrics().failed_commits, 0U);
    EXPECT_EQ(first.unhealthy_reason() + second.unhealthy_reason(), "");
    EXPECT_EQ(logged.text(), "");
  }

  const LogCapture logged;
  Journal first;
  Journal second;
  JournalReader reader;
};

inline void check_only_the_loser_is_left_out(Stores stores) {
  Journals all{std::move(stores)};
  const std::string taken{JournalEntry::key_is_taken};
  const std::string long_key(3000, 'k');
  const auto id = [](std::uint64_t serial) { return id_in(second_partition, serial); };
  all.first.store(keyed_entry(id_in(first_partition, 1), "held"));
  all.first.store(keyed_entry(id_in(first_partition, 2), long_key));

  std::vector<JournalEntry> group;
  for (const std::string& key :
       std::vector<std::string>{"z", "held", "twice", "twice", long_key, long_key + "2", "a"}) {
    group.push_back(keyed_entry(id(group.size()), key));
  }
  group[1].schedule = {"tick", Time{1s}};
  // Its first key is free, and must stay so.
  group.push_back(keyed_entry(id(7), "free"));
  group[7].requests.push_back(keyed_entry(id(8), "held").requests[0]);
  group.push_back(keyed_entry(id(9), "free"));
  EXPECT_THAT(store_as_group(all.second, std::move(group)),
              testing::ElementsAre("", taken, "", taken, taken, "", "", taken, ""));
  EXPECT_THAT(all.reader.running(app_number),
              testing::UnorderedElementsAre(id_in(first_partition, 1), id_in(first_partition, 2),
                                            id(0), id(2), id(5), id(6), id(9)));
  EXPECT_FALSE(all.reader.head(id(1)));
  EXPECT_THAT(all.reader.schedules(app_number), testing::IsEmpty());
  EXPECT_EQ(look_up(all.reader, "held")->key.request, id_in(first_partition, 1));
  EXPECT_EQ(look_up(all.reader, "free")->key.request, id(9));

  // As after a lost answer.
  EXPECT_EQ(add_to(all.second, keyed_entry(id(0), "z")).get(), "");
  all.expect_no_trouble();
}

inline void check_an_expired_key_is_taken_once(Stores stores) {
  Journals all{std::move(stores)};
  all.first.store(keyed_entry(id_in(first_partition, 1), "key", true));
  const std::string seen = look_up(all.reader, "key")->row;
  const auto take = [&](Journal& journal, RequestId id, const std::string& row) {
    JournalEntry entry = keyed_entry(id, "key");
    entry.requests[0].expired_key_row = row;
    return add_to(journal, std::move(entry)).get();
  };
  EXPECT_EQ(take(all.second, id_in(second_partition, 1), ""), JournalEntry::key_is_taken);
  EXPECT_EQ(take(all.second, id_in(second_partition, 2), seen), "");
  EXPECT_EQ(take(all.first, id_in(first_partition, 2), seen), JournalEntry::key_is_taken);
  EXPECT_EQ(look_up(all.reader, "key")->key.request, id_in(second_partition, 2));
  all.expect_no_trouble();
}

/// The sweeper has read the keys, and one is taken before it erases them.
inline void check_a_sweep_spares_a_key_taken_meanwhile(Stores stores) {
  const RequestId parent{7, 7};
  const RequestId heir = id_in(second_partition, 1);
  Journal journal{std::move(stores.second), 1h, ServerClock{}, as_follower};
  JournalReader reader{stores.open_reader};
  for (const std::uint64_t serial : {1, 2}) {
    JournalEntry child = keyed_entry(id_in(first_partition, serial), std::to_string(serial), true);
    child.requests[0].head.summary.parent = parent;
    journal.store(std::move(child));
  }
  Sweeper sweeper{*stores.first};
  sweeper.step(Time{1h});
  ASSERT_THAT(sweeper.parents(), testing::ElementsAre(parent));
  JournalEntry entry = keyed_entry(heir, "1");
  entry.requests[0].expired_key_row = look_up(reader, "1")->row;
  journal.store(std::move(entry));
  sweeper.settle({parent}, Time{2h});
  EXPECT_FALSE(reader.head(id_in(first_partition, 1)));
  EXPECT_EQ(look_up(reader, "1").value().key.request, heir);
  EXPECT_FALSE(look_up(reader, "2"));
}

/// Both journals try all keys at once, each in its own order, and some keys twice. A third of the
/// keys still name an expired request.
inline void check_each_key_gets_one_request(Stores stores, std::uint64_t seed) {
  constexpr std::size_t keys_in_round = 30;
  Journals all{std::move(stores)};
  std::mt19937_64 random{seed};
  std::uint64_t serial = 0;
  std::set<RequestId> winners;
  for (int round = 0; round < 12; ++round) {
    std::map<std::string, std::string> rows;
    std::vector<std::string> tried;
    for (std::size_t i = 0; i < keys_in_round; ++i) {
      const std::string key = std::to_string(random());
      tried.insert(tried.end(), 1 + random() % 2, key);
      if (rows[key] = ""; random() % 3 != 0) continue;
      all.first.store(keyed_entry(id_in(first_partition, ++serial), key, true));
      rows[key] = look_up(all.reader, key)->row;
    }
    std::vector<std::pair<std::string, RequestId>> calls;
    const auto group_for = [&](PartitionId partition) {
      std::ranges::shuffle(tried, random);
      std::vector<JournalEntry> group;
      for (const std::string& key : tried) {
        calls.emplace_back(key, id_in(partition, ++serial));
        group.push_back(keyed_entry(calls.back().second, key));
        group.back().requests[0].expired_key_row = rows[key];
      }
      return group;
    };
    auto first = group_for(first_partition);
    auto racing = std::async(std::launch::async, store_as_group, std::ref(all.second),
                             group_for(second_partition));
    auto errors = store_as_group(all.first, std::move(first));
    std::ranges::move(racing.get(), std::back_inserter(errors));

    const std::size_t before = winners.size();
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const auto& [key, id] = calls[i];
      const bool has_won = look_up(all.reader, key).value().key.request == id;
      ASSERT_EQ(errors[i], has_won ? "" : JournalEntry::key_is_taken) << seed;
      if (has_won) winners.insert(id);
    }
    ASSERT_EQ(winners.size() - before, keys_in_round) << seed;
  }
  const auto running = all.reader.running(app_number);
  EXPECT_EQ(std::set(running.begin(), running.end()), winners) << seed;
  all.expect_no_trouble();
}

}  // namespace sakia::impl::shared_store
