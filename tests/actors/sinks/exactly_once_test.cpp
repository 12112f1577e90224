// The real sink coordinator and file sink, with crashes, frozen homes, deploys and rotation between
// any two steps, and a full disk at any byte.
#include "actors/sinks/sink_coordinator.hpp"
#include "buckets/journal/journal.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "tests/actors/sinks/support.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <list>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<AppStore> new_store() {
  return std::make_shared<AppStore>(StoreBudget{16 * limits::mib, 0, {}});
}

/// What outlasts a node.
struct SinkDisk {
  void write(const Changes& changes) {
    for (const SinkObjects& row : changes.sink_objects) {
      sinks[row.sink].position.sink = row.sink;
      sinks[row.sink].backlog.push_back(row);
      for (const ObjectPtr& object : row.objects) stored_bytes += object->payload().bytes();
    }
    for (const SinkPosition& position : changes.sink_positions) {
      sinks[position.sink].position = position;
      std::erase_if(sinks[position.sink].backlog,
                    [&](const SinkObjects& row) { return row.end() <= position.written; });
    }
  }

  std::map<std::string, StoredSink> sinks;
  std::string stored_bytes;  ///< Of all objects ever, in order.
};

/// One node's time as the app's home. It does each thing only when it is told to.
class SinkHome final : public Recorder {
 public:
  SinkHome(const SinkDisk& disk, std::shared_ptr<const Plan> plan, std::uint64_t seed)
      : sinks{this, [](CoordinatorCall call) { std::get<to_coordinator::Job>(call).run(); }, seed} {
    sinks.add_version(version, std::move(plan), 1, disk.sinks);
  }

  void on_ended(std::vector<Ended> /*ended*/) override {}
  void record(Changes changes, std::function<void()> stored) override {
    unstored.emplace_back(std::move(changes), std::move(stored));
  }
  void on_sinks(std::uint64_t /*deployment*/, std::vector<SinkStatus> all) override {
    status = std::move(all);
  }

  void send(const std::string& sink, std::vector<ObjectPtr> objects) {
    Changes changes;
    changes.sink_objects.push_back({sink, std::move(objects)});
    auto stored = sinks.add(version, changes.sink_objects);
    record(std::move(changes), std::move(stored));
  }
  void deploy(std::shared_ptr<const Plan> plan) {
    version = AppId{static_cast<std::uint32_t>(version) + 1};
    sinks.add_version(version, std::move(plan), 1);
  }
  void store_next(SinkDisk& disk) {
    if (unstored.empty()) return;
    disk.write(unstored.front().first);
    answers.push_back(std::move(unstored.front().second));
    unstored.pop_front();
  }
  void hear_store() {
    for (const auto& stored : std::exchange(answers, {})) stored();
  }
  void carry_out_orders(Time now) {
    sinks.advance(now);
    for (const SinkOrder& order : std::exchange(sinks.orders, {})) {
      if (order.kind == SinkOrder::Kind::close) opened_.erase(order.sink);
      if (order.kind == SinkOrder::Kind::write) results.emplace_back(order.sink, write(order));
    }
  }
  void hear_writes(Time now) {
    for (auto& [sink, result] : std::exchange(results, {})) sinks.on_written(sink, result, now);
  }
  void settle(SinkDisk& disk, Time& now) {
    for (int round = 0; round < 30; ++round) {
      while (!unstored.empty()) store_next(disk);
      hear_store();
      carry_out_orders(now += 1s);
      hear_writes(now);
    }
  }

  AppId version{1};
  SinkCoordinator sinks;
  std::deque<std::pair<Changes, std::function<void()>>> unstored;
  std::vector<std::function<void()>> answers;
  std::vector<std::pair<SinkId, SinkResult>> results;
  std::vector<SinkStatus> status;

 private:
  SinkResult write(const SinkOrder& order) {
    std::vector<SinkObject> objects;
    for (const auto& item : order.write.items) objects.push_back({item.object->payload().bytes()});
    if (opened_.contains(order.sink) && opened_.at(order.sink).plan != order.plan) {
      opened_.erase(order.sink);
    }
    try {
      StreamSink& sink = *opened_.try_emplace(order.sink, order.plan).first->second.sink;
      return {sink.write({order.write.position, objects, order.write.in_doubt})};
    } catch (const Error& error) {
      opened_.erase(order.sink);
      return {.error = error.what()};
    }
  }

  std::map<SinkId, OpenedSink> opened_;
};

struct SinkFaults {
  int cut_off_writes = 0;
  int torn_objects = 0;
  int former_homes_writes = 0;
  int rotations_in_doubt = 0;
};

class SinkWorld {
 public:
  SinkWorld(unsigned seed, SinkFaults& faults) : random_{seed}, faults_{faults} { start(); }

  void step() {
    SinkHome& home = homes_.back();
    const auto dice = random_() % 100;
    if (dice < 14) return send();
    if (dice < 32) return home.store_next(disk_);
    if (dice < 46) return home.hear_store();
    if (dice < 62) return home.carry_out_orders(now_);
    if (dice < 76) return home.hear_writes(now_);
    if (dice < 80) return void(now_ += 1s);
    if (dice < 85) return write_to_full_disk();
    if (dice < 91) return wake_former_home();
    if (dice < 93) return rotate();
    if (dice < 95) return home.deploy(file_app(file_));
    faults_.cut_off_writes += static_cast<int>(home.results.size());
    if (dice < 98) homes_.pop_back();  // Otherwise it is only frozen.
    start();
  }

  /// A reader has seen nothing vanish, and nothing but the stored objects in their order.
  void check() {
    const std::string now = output();
    ASSERT_TRUE(now.starts_with(seen_)) << seen_ << " became " << now;
    ASSERT_TRUE(disk_.stored_bytes.starts_with(now)) << now << " is not " << disk_.stored_bytes;
    seen_ = now;
  }

  void finish() {
    homes_.back().settle(disk_, now_);
    EXPECT_EQ(output(), disk_.stored_bytes);
    EXPECT_TRUE(disk_.sinks["out"].backlog.empty());
    EXPECT_FALSE(homes_.back().sinks.needs(homes_.back().version));
    for (int number = 0; number < rotations_; ++number) {
      const std::string rotated = folder_.read(std::to_string(number));
      EXPECT_TRUE(rotated.empty() || rotated.ends_with('\n')) << "it ends within an object";
    }
  }

 private:
  void start() {
    if (homes_.size() > 2) homes_.pop_front();
    homes_.emplace_back(disk_, file_app(file_), random_());
  }

  /// Many are alike, so that no object is told from another by its bytes.
  void send() {
    std::vector<ObjectPtr> objects;
    for (auto count = 1 + random_() % 4; count > 0; --count) {
      const auto kind = random_() % 4;
      const std::string text = kind == 0   ? ""
                               : kind == 1 ? "same\n"
                                           : std::to_string(++count_) + "\n";
      objects.push_back(store_->make_object({}, Payload{text}));
    }
    homes_.back().send("out", std::move(objects));
  }

  void write_to_full_disk() {
    {
      const FullDisk full{folder_.read("out").size() + random_() % 12};
      homes_.back().carry_out_orders(now_);
    }
    const std::string now = folder_.read("out");
    if (!now.empty() && !now.ends_with('\n')) ++faults_.torn_objects;
  }

  /// It goes on with what it had, but the store refuses its writes.
  void wake_former_home() {
    if (homes_.size() < 2) return;
    SinkHome& former =
        *std::next(homes_.begin(), static_cast<int>(random_() % (homes_.size() - 1)));
    const std::size_t before = output().size();
    former.hear_store();
    former.hear_writes(now_);
    former.carry_out_orders(now_);
    if (output().size() > before) ++faults_.former_homes_writes;
  }

  void rotate() {
    if (!std::filesystem::exists(file_)) return;
    if (!homes_.back().results.empty()) ++faults_.rotations_in_doubt;
    std::filesystem::rename(file_, folder_.path / std::to_string(rotations_++));
  }

  [[nodiscard]] std::string output() const {
    std::string all;
    for (int number = 0; number < rotations_; ++number) all += folder_.read(std::to_string(number));
    return all + folder_.read("out");
  }

  std::mt19937 random_;
  SinkFaults& faults_;
  SinkFolder folder_;
  std::filesystem::path file_ = folder_.path / "out";
  std::shared_ptr<AppStore> store_ = new_store();
  SinkDisk disk_;
  std::list<SinkHome> homes_;  ///< The last is the app's.
  Time now_{1h};
  int count_ = 0;
  int rotations_ = 0;
  std::string seen_;
};

TEST(SinkProtocol, EachStoredObjectIsInTheFileOnceAndInOrder) {
  SinkFaults faults;
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    SinkWorld world{seed, faults};
    for (int step = 0; step < 250 && !HasFailure(); ++step) {
      world.step();
      world.check();
    }
    world.finish();
  }
  EXPECT_GT(faults.cut_off_writes, 20);
  EXPECT_GT(faults.torn_objects, 20);
  EXPECT_GT(faults.former_homes_writes, 5);
  EXPECT_GT(faults.rotations_in_doubt, 20);
}

class SinkDeploys : public testing::Test {
 protected:
  void send(const std::string& sink, std::string_view text) {
    home.send(sink, {store->make_object({}, Payload{text})});
  }

  SinkFolder folder;
  std::shared_ptr<AppStore> store = new_store();
  SinkDisk disk;
  SinkHome home{disk, file_app(folder.path / "later/a"), 1};
  Time now{1h};
};

TEST_F(SinkDeploys, NewSettingsTakeTheBacklog) {
  send("out", "one\n");
  home.settle(disk, now);
  EXPECT_EQ(home.status.at(0).backlog_objects, 1U);
  EXPECT_NE(home.status.at(0).error, "");
  EXPECT_LT(home.status.at(0).failures, 15U) << "it has not backed off";
  home.deploy(file_app(folder.path / "b"));
  EXPECT_FALSE(home.sinks.needs(AppId{1}));
  home.settle(disk, now);
  EXPECT_EQ(folder.read("b"), "one\n");
  EXPECT_EQ(home.status.at(0).error, "");
}

TEST_F(SinkDeploys, ARenamedSinkTakesTurnsWithItsOldName) {
  send("out", "same\n");
  home.deploy(file_app(folder.path / "later/a", "new"));
  send("new", "new\n");
  home.settle(disk, now);
  EXPECT_TRUE(home.sinks.needs(AppId{1}));
  EXPECT_TRUE(home.status.at(1).is_removed);

  std::filesystem::create_directory(folder.path / "later");
  home.settle(disk, now);
  EXPECT_FALSE(home.sinks.needs(AppId{1}));
  EXPECT_EQ(home.status.size(), 1U);
  home.version = AppId{1};
  send("out", "new\n");  // From a last request of the old version.
  home.settle(disk, now);
  EXPECT_EQ(folder.read("later/a"), "same\nnew\nnew\n");
}

TEST(SinkQueueTest, AWriteHasALimitAndAFullBacklogSaysSo) {
  const auto store = new_store();
  const ObjectPtr large = store->make_object({}, store->copy(std::string(limits::mib, 'x')));
  SinkQueue queue{{{"out"}}, 0};
  SinkObjects row{"out", std::vector<ObjectPtr>(128, large)};
  queue.add(row);
  EXPECT_TRUE(queue.status().is_full);
  EXPECT_EQ(queue.next_write(), never);
  queue.on_objects_stored(row.end());
  EXPECT_EQ(queue.begin_write("file").items.size(), 32U);
  EXPECT_FALSE(queue.end_write({{33, "wrong"}}, {}));
  EXPECT_EQ(queue.begin_write("file").in_doubt, 32U);
  EXPECT_EQ(queue.end_write({{30, "here"}}, {}).value_or(SinkPosition{}).written, 30U);
  EXPECT_FALSE(queue.status().is_full);
  EXPECT_EQ(queue.next_write(), never);
  queue.on_position_stored();
  const SinkWrite next = queue.begin_write("kafka");
  EXPECT_EQ(next.in_doubt, 2U);
  EXPECT_EQ(next.position, "") << "one kind cannot read another's";
}

TEST(SinkRows, ComeBackUntilTheyAreWrittenOrTheAppIsDeleted) {
  const SinkFolder folder;
  const auto store = new_store();
  Journal journal{open_sqlite_store(folder.path), 1h};
  JournalReader reader{[&] { return open_sqlite_store(folder.path); }};
  const auto app = std::make_shared<AppSlot>(AppSlot{AppNumber{7}, "test"});
  const auto write = [&](Changes changes) {
    journal.store({.app = app, .lasting = std::make_unique<Changes>(std::move(changes))});
    return reader.streams(app->number, [&](auto) -> AppStore& { return *store; }).streams.sinks;
  };
  const auto piece_count = [&] {
    int count = 0;
    reader.connect()->scan(DurableStore::Space::pieces, keys::under(keys::sinks(app->number)),
                           DurableStore::Order::rising, [&](auto, auto) { return ++count > 0; });
    return count;
  };
  const ObjectPtr large = store->make_object({.key = "k"}, store->copy(std::string(5000, 'x')));
  write({.sink_objects = {{"a", {large, large}, 0, 100}, {"ab", {large}, 0, 100}}});
  write({.sink_objects = {{"a", {large, large}, 2, 200}}});
  auto sinks = write({.sink_positions = {{"a", "file", "there", 3}}});
  EXPECT_EQ(piece_count(), 2);
  EXPECT_EQ(sinks.at("ab").backlog.size(), 1U);

  const SinkWrite next = SinkQueue{sinks.at("a"), 300}.begin_write("file");
  EXPECT_EQ(next.position, "there");
  ASSERT_EQ(next.items.size(), 1U);
  EXPECT_EQ(next.items[0].id, 203U);
  EXPECT_EQ(next.items[0].object->payload().bytes(), large->payload().bytes());
  EXPECT_EQ(next.items[0].object->ref().key, "k");

  journal.store({.app = app, .deletes_app = true});
  EXPECT_TRUE(write({}).empty());
  EXPECT_EQ(piece_count(), 0);
}

}  // namespace
}  // namespace sakia::impl
