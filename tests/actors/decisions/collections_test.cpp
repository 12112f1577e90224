#include "actors/scheduler/snapshot_read_gate.hpp"
#include "buckets/collections/collection_access.hpp"
#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/collections/table.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "triggers/registry.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace sakia::impl {
namespace {

using Contents = std::map<std::string, std::string>;

std::shared_ptr<const std::string> value_of_text(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
}

/// As an executor would find them.
Contents shared_contents(const RowTable& table, int keys) {
  Contents found;
  for (int key = 0; key < keys; ++key) {
    const auto row = layout::find(table.arena().segment->mapping().data(), table.arena().seed,
                                  table.root(), std::to_string(key));
    if (row) found.emplace(row->key, row->value);
  }
  return found;
}

TEST(RowTables, CopiesStayAsTheyWereAndAllMemoryComesBack) {
  const CollectionBudget budget{limits::gib};
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const int keys = seed % 2 == 0 ? 5 : 500;
    std::mt19937_64 dice{seed};
    RowTable table{std::make_shared<Arena>(budget, seed)};
    Contents model;
    std::vector<std::pair<RowTable, Contents>> copies;
    for (std::uint64_t step = 1; step <= 2000; ++step) {
      Row row{std::to_string(dice() % keys), nullptr, {step, 1}};
      if (dice() % 3 != 0) row.value = value_of_text(std::string(dice() % 200, 'a' + step % 26));
      dice() % 2 == 0 ? table.set(row) : table.apply(row);
      row.value ? void(model[row.key] = *row.value) : void(model.erase(row.key));
      if (dice() % 500 == 0) table.purge();
      if (dice() % 200 == 0) copies.emplace_back(table, model);
    }
    copies.emplace_back(table, model);
    for (const auto& [copy, then] : copies) {
      ASSERT_EQ(shared_contents(copy, keys), then) << seed;
      ASSERT_EQ(copy.count(), then.size()) << seed;
    }
    copies.clear();
    for (int key = 0; key < keys; ++key) table.apply({std::to_string(key)});
    ASSERT_EQ(budget.quota->taken + table.bytes(), 0U) << seed;
  }
}

TEST(RowTables, MergingGivesTheSameInAnyOrder) {
  const auto arena = std::make_shared<Arena>(CollectionBudget{limits::gib}, 1);
  std::mt19937_64 dice{arena->seed};
  std::vector<Row> rows;
  for (std::uint64_t origin = 1; origin <= 300; ++origin) {
    rows.push_back({std::to_string(dice() % 30),
                    dice() % 3 == 0 ? nullptr : value_of_text(std::to_string(origin)),
                    {dice() % 10, origin}});
  }
  std::optional<Contents> first;
  for (int order = 0; order < 20; ++order) {
    std::shuffle(rows.begin(), rows.end(), dice);
    RowTable table{arena};
    for (const Row& row : rows) table.merge(row);
    RowTable copy{arena};
    for (RowTable::Cursor rest{table}; !rest.is_done();) {
      for (const Row& row : rest.take(200)) copy.merge(row);
    }
    for (const Row& row : std::span{rows}.first(100)) copy.merge(row);
    if (!first) first = shared_contents(table, 30);
    ASSERT_EQ(shared_contents(copy, 30), first);
  }
}

/// An embedded engine whose one function reads and writes the key "k" of a strong collection.
class Writers : public testing::Test {
 protected:
  static std::shared_ptr<const Plan> writing_plan() {
    AppSpec spec{.name = "app", .entry = "write"};
    spec.functions = {{.name = "write", .writes = {"strong"}},
                      {.name = "note", .writes = {"eventual"}}};
    spec.collections = {{"strong", true}, {"eventual", false}};
    return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
  }

  Writers() {
    replication_->declare(plan_->spec);
    access_.attach(replication_->replica_store());
    start_engine();
  }

  void start_engine() {
    engine_.emplace(plan_, std::make_shared<AppStore>(StoreBudget{limits::mib, 0, {}}), 2);
    started.clear();
    access_.connect([this](Event event) { mailbox_.push_back(std::move(event)); });
    deliver();
  }
  /// Plays the coordinator and the scheduler, until no message is left.
  void deliver() {
    do {
      for (Event& event : std::exchange(mailbox_, {})) engine_->apply(std::move(event));
      engine_->end_turn();
      EngineOutbox& out = engine_->out();
      for (const Order& order : std::exchange(out.orders, {})) {
        if (const auto* draft = std::get_if<order::Draft>(&order)) draft_ = draft->table;
        if (const auto* run = std::get_if<order::Run>(&order)) {
          started.push_back(run->invocation->request->id.serial);
        }
      }
      for (ReplicaCall& call : std::exchange(out.replica_calls, {})) access_.apply(std::move(call));
      for (Persist& writes : std::exchange(out.collection_writes, {})) {
        storing_ = replication_->propose(std::move(writes.edits)).value();
        replication_->release(storing_);
      }
    } while (!mailbox_.empty());
  }
  void end_storing(const std::string& error = {}) {
    replication_->settle(storing_, error.empty());
    apply(event::Persisted{{}, error});
  }
  /// The engine dies before it hears the outcome.
  void crash_while_storing(const std::function<void()>& meanwhile, bool is_stored) {
    start_engine();
    meanwhile();
    replication_->settle(storing_, is_stored);
    deliver();
  }
  void note(std::uint64_t request, Row row) {
    begin(request, 1);
    const ReadWriteSet read_write_set{{}, {{1, std::move(row)}}};
    apply(event::Committed{
        {{1, request}, 1}, 1, {{}, std::make_shared<ReadWriteSet>(read_write_set)}});
  }

  void apply(Event event) {
    mailbox_.push_back(std::move(event));
    deliver();
  }
  void begin(std::uint64_t request, FunctionIndex entry = 0) {
    apply(event::StartRequest{std::make_shared<const Checkpoint>(
        Checkpoint{.request = {1, request},
                   .timeout = Duration::max(),
                   .calls = {{plan_->functions[entry].spec.name}}})});
  }
  [[nodiscard]] Stamp look() const { return draft_->stamp_of("k"); }
  void commit(std::uint64_t request, Stamp read) {
    const ReadWriteSet read_write_set{{{"k", read}},
                                      {{0, {"k", value_of_text(std::to_string(request))}}}};
    apply(event::Committed{
        {{1, request}, 1}, 0, {{}, std::make_shared<ReadWriteSet>(read_write_set)}});
  }
  std::size_t take_runs() { return std::exchange(started, {}).size(); }
  std::vector<std::string> take_errors() {
    std::vector<std::string> errors;
    for (News& news : std::exchange(engine_->out().news, {}))
      errors.push_back(std::get<Ended>(news).outcome.error);
    return errors;
  }
  [[nodiscard]] std::string stored() const {
    return std::string{
        replication_->replica_store()->find("strong")->stable.find("k").value_or("")};
  }

  std::vector<std::uint64_t> started;  ///< The request of each run.

 private:
  const std::shared_ptr<const Plan> plan_ = writing_plan();
  const std::shared_ptr<ReplicationCoordinator> replication_ =
      std::make_shared<ReplicationCoordinator>(
          std::make_shared<CollectionCatalog>(
              std::make_shared<Arena>(CollectionBudget{limits::mib}, 1)),
          1, [] { return Time{}; });
  CollectionAccess access_{plan_};
  std::vector<Event> mailbox_;
  std::shared_ptr<const RowTable> draft_;
  ProposalId storing_{};
  std::optional<WorkflowEngine> engine_;
};

TEST_F(Writers, OneThatReadTheOldValueRunsAgainAndNoneEndsBeforeItIsStored) {
  begin(1);
  begin(2);
  EXPECT_EQ(take_runs(), 2U);
  const Stamp old = look();
  commit(1, old);
  commit(2, old);
  EXPECT_EQ(take_runs(), 1U);
  commit(2, look());
  EXPECT_EQ(take_errors().size(), 0U);
  EXPECT_EQ(stored(), "");
  for (const char* value : {"1", "2"}) {
    end_storing();
    EXPECT_EQ(take_errors(), std::vector<std::string>{""});
    EXPECT_EQ(stored(), value);
  }
}

TEST_F(Writers, AWriteThatCannotBeStoredTakesAllThatReadItAlong) {
  for (const std::uint64_t request : {1, 2, 3}) begin(request);
  commit(1, look());
  commit(2, look());
  const Stamp unstored = look();
  take_runs();
  end_storing("the disk is full");
  EXPECT_EQ(take_errors(), std::vector<std::string>(
                               2, "cannot store its writes to collections: the disk is full"));
  commit(3, unstored);
  EXPECT_EQ(take_runs(), 1U);
  EXPECT_EQ(look(), Stamp{});
  commit(3, look());
  end_storing();
  EXPECT_EQ(stored(), "3");
}

TEST_F(Writers, TheNextWorkflowEngineWaitsForWhatTheLastWasStoring) {
  for (const bool is_stored : {true, false}) {
    begin(is_stored ? 1 : 2);
    commit(is_stored ? 1 : 2, look());
    crash_while_storing(
        [&] {
          begin(3);
          EXPECT_EQ(take_runs(), 0U);
        },
        is_stored);
    EXPECT_EQ(take_runs(), 1U);
    EXPECT_EQ(stored(), "1");
    apply(event::Cancel{{1, 3}});
  }
}

TEST_F(Writers, OneThatIsCancelledAndRetriedJoinsTheEndOfTheLine) {
  begin(1);
  commit(1, look());
  crash_while_storing(
      [&] {
        begin(2);
        begin(3);
        apply(event::Cancel{{1, 2}});
        begin(2);
      },
      true);
  EXPECT_EQ(started, (std::vector<std::uint64_t>{3, 2}));
}

TEST_F(Writers, AFailureToStoreAnotherCollectionRepeatsNoWriter) {
  begin(1);
  note(2, {"k", value_of_text("v")});
  take_runs();
  end_storing("the disk is full");
  commit(1, look());
  EXPECT_EQ(take_runs(), 0U);
  end_storing();
  EXPECT_EQ(stored(), "1");
}

TEST_F(Writers, FullCollectionsTakeOnlyWhatFreesRoom) {
  note(1, {"large", value_of_text(std::string(2 * limits::mib, 'x'))});
  end_storing();
  EXPECT_EQ(take_errors(), std::vector<std::string>{""});
  note(2, {"absent"});
  EXPECT_NE(take_errors().at(0).find("raise --store-size"), std::string::npos);
  note(3, {"large"});
  end_storing();
  note(4, {"absent"});
  end_storing();
  EXPECT_EQ(take_errors(), std::vector<std::string>(2, ""));
}

/// A read gate on a node that follows a strong collection. Its messages wait until `deliver`.
class Follower : public testing::Test {
 protected:
  static std::shared_ptr<const Plan> reading_plan() {
    AppSpec spec{.name = "app", .entry = "read"};
    spec.functions = {{.name = "read", .reads = {"strong"}}};
    spec.collections = {{"strong", true}};
    return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
  }

  Follower() {
    access_.attach(store);
    access_.connect([this](Event event) { in_flight_.push_back(std::move(event)); });
    EXPECT_FALSE(read()) << "it has no replica yet";
    deliver();
    hear(note::Live{});
    hear(note::Grant{now});
    write("old");
    deliver();
  }

  void hear(const Note::ForReplicaStore& body) { store->hear(NodeId{1}, "strong", ticket_, body); }
  void write(const std::string& value) {
    hear(note::Prepare{++writes_, {{"k", value_of_text(value), {writes_, 1}}}});
    hear(note::Settle{true});
  }
  void deliver() {
    for (Event& event : std::exchange(watches_, {})) access_.apply(std::get<event::Watch>(event));
    for (Event& event : std::exchange(in_flight_, {})) {
      if (auto* changed = std::get_if<event::ReplicaChanged>(&event)) gate.on(std::move(*changed));
    }
  }
  /// None if it must wait.
  std::optional<std::string> read(SnapshotReadGate::ReadTicket& ticket,
                                  std::uint64_t remote_task = 0) {
    const Invocation invocation{
        std::make_shared<RequestInfo>(RequestInfo{{1, 1}, {}, remote_task})};
    if (!gate.admit(invocation, ticket, now)) return std::nullopt;
    return std::string{gate.views(invocation, ticket)->tables.at(0).find("k").value_or("")};
  }
  std::optional<std::string> read() {
    SnapshotReadGate::ReadTicket ticket;
    return read(ticket);
  }
  void pass(Duration duration) {
    now += duration;
    hear(note::Grant{now});
    gate.ring_timers(now);
  }

 private:
  const std::shared_ptr<const Plan> plan_ = reading_plan();
  CollectionAccess access_{plan_};
  std::vector<Event> watches_;
  std::vector<Event> in_flight_;
  std::uint64_t ticket_ = 0;
  std::uint64_t writes_ = 0;

 protected:
  Time now{std::chrono::hours{1}};
  const std::shared_ptr<ReplicaStore> store = std::make_shared<ReplicaStore>(ReplicaStore::Setting{
      std::make_shared<Arena>(CollectionBudget{limits::mib}, 1), 1, [this] { return now; },
      NodeId{1}, [this](NodeId, const Note& note) { ticket_ = std::max(ticket_, note.ticket); }});
  SnapshotReadGate gate{*plan_, watches_};
};

TEST_F(Follower, ReadsWithNoMessageUntilItsLeaseEnds) {
  EXPECT_EQ(read(), "old");
  now += read_lease;
  EXPECT_FALSE(read());
}

TEST_F(Follower, ARemoteTaskDoesNotOvertakeAWrite) {
  write("new");
  SnapshotReadGate::ReadTicket ticket;
  EXPECT_FALSE(read(ticket, 7));
  deliver();
  EXPECT_EQ(read(ticket, 7), "new");
}

TEST_F(Follower, IgnoresSnapshotsFromAWatchThatHasEnded) {
  pass(replica_idle_time);  // A snapshot with the new lease is on its way as the watch ends.
  deliver();
  write("new");
  EXPECT_FALSE(read());
  deliver();
  EXPECT_EQ(read(), "new");
}

TEST_F(Follower, KeepsAReplicaOnlyWhileItIsUsed) {
  auto ticket = std::make_optional<SnapshotReadGate::ReadTicket>();
  read(*ticket);
  for (const bool is_used : {true, false}) {
    pass(2 * replica_idle_time);
    deliver();
    store->advance();
    EXPECT_EQ(store->find("strong") != nullptr, is_used);
    ticket.reset();
  }
}

}  // namespace
}  // namespace sakia::impl
