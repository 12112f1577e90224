#include "actors/scheduler/snapshot_read_gate.hpp"
#include "buckets/collections/collection_access.hpp"
#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/collections/table.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "triggers/registry.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<const std::string> value_of_text(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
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
    engine_->advance(now_);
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
          last_run = run->invocation;
        }
      }
      for (ReplicaCall& call : std::exchange(out.replica_calls, {})) access_.apply(std::move(call));
      for (Persist& writes : std::exchange(out.collection_writes, {})) {
        storing_ = replication_->propose(std::move(writes.edits)).value();
        for (const Edits& edits : replication_->release(storing_)) {
          for (const Row& row : edits.rows) {
            const bool is_gone = !row.value && (edits.is_strong() || row.stamp == Stamp{});
            is_gone ? void(disk.erase(row.key)) : void(disk.insert(row.key));
          }
        }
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
  void note(std::uint64_t request, Row row, std::optional<Duration> ttl = {}) {
    begin(request, 1);
    const ReadWriteSet read_write_set{{}, {{1, std::move(row), ttl}}};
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
  void commit(std::uint64_t request, Stamp read, std::optional<Duration> ttl = {}) {
    commit(request, {{{"k", read}}, {{0, {"k", value_of_text(std::to_string(request))}, ttl}}});
  }
  void commit(std::uint64_t request, const ReadWriteSet& read_write_set) {
    apply(event::Committed{
        {{1, request}, 1}, 0, {{}, std::make_shared<ReadWriteSet>(read_write_set)}});
  }
  /// Scans the draft as it is now, and then writes that row.
  [[nodiscard]] ReadWriteSet scan_and_write(std::string_view prefix, Row row) const {
    const KeyRange range = KeyRange::with_prefix(prefix);
    const RowTable::Summary found = draft_->summary(range);
    return {.writes = {{0, std::move(row)}}, .scans = {{range, found.count, found.newest}}};
  }
  void pass(Duration duration) {
    engine_->advance(now_ += duration);
    deliver();
  }
  [[nodiscard]] Time next_timer() const { return engine_->next_timer(); }
  [[nodiscard]] std::uint64_t memory() const { return budget_.quota->taken; }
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
  InvocationPtr last_run;
  std::set<std::string> disk;  ///< The keys there.

 private:
  Time now_;
  const CollectionBudget budget_{limits::mib};
  const std::shared_ptr<const Plan> plan_ = writing_plan();
  const std::shared_ptr<ReplicationCoordinator> replication_ =
      std::make_shared<ReplicationCoordinator>(
          std::make_shared<CollectionCatalog>(std::make_shared<Arena>(budget_)), 1,
          [] { return Time{}; });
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

TEST_F(Writers, OneThatHasConflictedStaysWithTheDraft) {
  begin(1);
  begin(2);
  EXPECT_FALSE(last_run->needs_draft);
  const Stamp old = look();
  commit(1, old);
  commit(2, old);
  EXPECT_TRUE(last_run->needs_draft);
}

TEST_F(Writers, AScanConflictsWithEachChangeInItsRangeAndWithNoOther) {
  const auto value = value_of_text("v");
  const std::vector<std::pair<std::vector<Row>, std::size_t>> changes{
      {{{"p/1", value}}, 1},
      {{{"p/2", value}}, 1},
      {{{"p/1", value}}, 1},
      {{{"p0", value}}, 0},
      {{{"p/1"}, {"p/3", value}}, 1},
      {{{"p/2"}}, 1},
      {{{"p/9"}}, 0},
      {{{"p", value}}, 0}};
  std::uint64_t request = 0;
  for (const auto& [rows, repeats] : changes) {
    start_engine();
    begin(++request);
    begin(++request);
    take_runs();
    const ReadWriteSet scanner = scan_and_write("p/", {"sum", value});
    ReadWriteSet other;
    for (const Row& row : rows) other.writes.push_back({0, row});
    commit(request - 1, other);
    end_storing();
    commit(request, scanner);
    EXPECT_EQ(take_runs(), repeats) << request / 2;
    if (repeats > 0) commit(request, scan_and_write("p/", {"sum", value}));
    end_storing();
  }
}

TEST_F(Writers, TheLeaderErasesARowAsItExpiresAndItsReadersRunAgain) {
  begin(1);
  commit(1, look(), 10s);
  end_storing();
  EXPECT_EQ(next_timer(), Time{10s});
  begin(2);
  const Stamp alive = look();
  take_runs();
  pass(10s);
  EXPECT_EQ(look(), Stamp{});
  commit(2, alive);
  EXPECT_EQ(take_runs(), 1U);
  EXPECT_EQ(last_run->swept_until, Time{10s});
  end_storing();
  EXPECT_TRUE(disk.empty());
  EXPECT_EQ(memory(), 0U);
  EXPECT_EQ(next_timer(), never);
}

TEST_F(Writers, AnEngineTakesAVacantLeadToSweep) {
  begin(1);
  commit(1, look(), 10s);
  end_storing();
  start_engine();
  pass(10s);
  end_storing();
  EXPECT_TRUE(disk.empty());
}

TEST_F(Writers, ATermThatIsRecalledAtOnceSweepsAlthoughAnotherBatchIsBeingStored) {
  const auto plan = writing_plan();
  const auto arena = std::make_shared<Arena>(CollectionBudget{limits::mib});
  const auto table = std::make_shared<RowTable>(arena);
  table->set({"k", value_of_text("v"), {}, Time{10s}});
  const Time now{11s};
  EngineOutbox out;
  TransactionValidator validator{*plan, out, now, {}};
  validator.on(event::ReplicasAttached{arena});
  std::vector<std::shared_ptr<PutResult>> imported;
  validator.take_edits(imported);
  const auto has_yielded = [&] {
    validator.step();
    return std::ranges::any_of(out.replica_calls, [](const ReplicaCall& call) {
      return std::holds_alternative<replica_call::Yield>(call);
    });
  };

  validator.on(event::Lead{0, Term{1}, table});
  validator.on(event::Recall{0});
  EXPECT_FALSE(has_yielded());
  validator.on_stored();
  const std::vector<Edits> edits = validator.take_edits(imported);
  ASSERT_EQ(edits.size(), 1U);
  EXPECT_EQ(edits[0].rows.at(0).key, "k");
  EXPECT_EQ(edits[0].rows.at(0).value, nullptr);
  validator.on_stored();
  EXPECT_TRUE(has_yielded());
}

TEST_F(Writers, NoSweepComesBetweenALoneWriterAndItsCommit) {
  begin(1);
  commit(1, look(), 10s);
  end_storing();
  begin(2);
  for (int conflict = 0; conflict < 2; ++conflict) commit(2, Stamp{});
  take_runs();
  const Stamp alive = look();
  pass(20s);
  commit(2, alive);
  end_storing();
  EXPECT_EQ(take_runs(), 0U);
  EXPECT_EQ(stored(), "2");
}

TEST_F(Writers, AnExpiredEventualRowLeavesMemoryAndDisk) {
  note(1, {"k", value_of_text("v")}, 10s);
  end_storing();
  pass(11s);
  end_storing();
  EXPECT_EQ(memory(), 0U);
  pass(1s);
  end_storing();
  EXPECT_TRUE(disk.empty());
  EXPECT_EQ(next_timer(), never);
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
  void prepare(Row row) {
    row.stamp = {++writes_, 1};
    hear(note::Prepare{writes_, {row}});
  }
  void write(const std::string& value) {
    prepare({"k", value_of_text(value)});
    hear(note::Settle{true});
  }
  /// Whether an attempt counts that has read and scanned so.
  bool counts(SnapshotReadGate::ReadTicket& ticket, const ReadWriteSet& did) {
    const Invocation invocation{std::make_shared<RequestInfo>(RequestInfo{{1, 1}})};
    EXPECT_TRUE(gate.admit(invocation, ticket, now));
    Commit commit{.read_write_set = std::make_shared<ReadWriteSet>(did)};
    return gate.judge(invocation, ticket, *gate.views(invocation, ticket, now), &commit);
  }
  bool counts(const ReadWriteSet& did) {
    SnapshotReadGate::ReadTicket ticket;
    return counts(ticket, did);
  }
  static ReadWriteSet scan(std::string_view prefix) {
    return {.scans = {{KeyRange::with_prefix(prefix)}}};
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
    return std::string{gate.views(invocation, ticket, now)->tables.at(0).find("k").value_or("")};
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
      std::make_shared<Arena>(CollectionBudget{limits::mib}), 1, [this] { return now; }, NodeId{1},
      [this](NodeId, const Note& note) { ticket_ = std::max(ticket_, note.ticket); }});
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

TEST_F(Follower, AScanWaitsOnlyForAPreparedKeyInItsRange) {
  prepare({"p/1", value_of_text("v")});
  deliver();
  EXPECT_FALSE(counts(scan("p/")));
  EXPECT_TRUE(counts(scan("k")));
}

TEST_F(Follower, AnAnnouncedKeyIsInDoubtUntilItsOwnBatchIsSettled) {
  prepare({"other", value_of_text("v")});
  hear(note::Announce{100, {"k"}});
  deliver();
  EXPECT_TRUE(counts({{{"a"}}}));
  EXPECT_FALSE(counts(scan("k")));
  SnapshotReadGate::ReadTicket ticket;
  EXPECT_FALSE(counts(ticket, {{{"k"}}}));
  hear(note::Settle{true});
  deliver();
  EXPECT_FALSE(read(ticket));
  write("new");
  deliver();
  EXPECT_EQ(read(ticket), "new");
}

TEST_F(Follower, ARetractedKeyCanBeReadAgain) {
  hear(note::Announce{100, {"k"}});
  deliver();
  SnapshotReadGate::ReadTicket ticket;
  EXPECT_FALSE(counts(ticket, {{{"k"}}}));
  hear(note::Retract{});
  deliver();
  EXPECT_EQ(read(ticket), "old");
}

TEST_F(Follower, AReaderOfAnExpiredRowWaitsUntilTheLeaderHasErasedIt) {
  prepare({"k", value_of_text("brief"), {}, now + 1ms});
  hear(note::Settle{true});
  deliver();
  EXPECT_TRUE(counts({{{"k"}}}));
  now += 1ms;
  EXPECT_TRUE(counts({{{"other"}}}));
  EXPECT_FALSE(counts(scan("")));
  SnapshotReadGate::ReadTicket ticket;
  EXPECT_FALSE(counts(ticket, {{{"k"}}}));
  EXPECT_FALSE(read(ticket));
  prepare({"k"});
  hear(note::Settle{true});
  deliver();
  EXPECT_EQ(read(ticket), "");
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

/// A replication coordinator that leads a strong collection, and one follower with a lease.
class FarFollower : public testing::Test {
 protected:
  FarFollower() {
    replication.declare({.collections = {{"strong", true}}});
    replication.connect({NodeId{1},
                         [this](NodeId, const Note& note) {
                           sent.push_back(std::get<Note::ForReplicaStore>(note.body));
                         },
                         [](NodeId, NodeId) { return Duration{}; }});
    hear(note::Join{});
    hear(note::Synced{});
    hear(note::Renew{});
    own.claim("strong", ValidatorId{1});
  }

  void hear(const Note::ForReplicationCoordinator& body) {
    replication.hear(NodeId{2}, {"strong", 1, body});
  }
  /// Returns the number of the follower's note.
  std::uint64_t announce(const std::string& key) {
    own.announce("strong", {key});
    return std::get<note::Announce>(sent.back()).number;
  }
  ProposalId propose(const std::vector<Row>& rows) {
    return replication.propose({{"strong", rows, own.find("strong")->lead.value().term}}).value();
  }

  std::vector<Note::ForReplicaStore> sent;
  ReplicationCoordinator replication{
      std::make_shared<CollectionCatalog>(std::make_shared<Arena>(CollectionBudget{limits::mib})),
      1, [] { return Time{}; }};
  ReplicaStore& own = *replication.replica_store();
};

TEST_F(FarFollower, ABatchOfAnnouncedKeysWaitsOnlyForTheAnswerToThose) {
  const std::uint64_t first = announce("a");
  const std::uint64_t second = announce("b");
  hear(note::Prepared{first});
  const ProposalId proposal = propose({{"a"}, {"b"}});
  EXPECT_FALSE(replication.is_ready(proposal));
  hear(note::Prepared{second});
  EXPECT_TRUE(replication.is_ready(proposal));

  hear(note::Prepared{announce("a")});
  replication.settle(proposal, true);
  EXPECT_TRUE(replication.is_ready(propose({{"a"}})));
}

TEST_F(FarFollower, ABatchWithAnyOtherKeyWaitsInFull) {
  const std::uint64_t number = announce("a");
  const ProposalId proposal = propose({{"a"}, {"b"}});
  hear(note::Prepared{number});
  EXPECT_FALSE(replication.is_ready(proposal));
  hear(note::Prepared{static_cast<std::uint64_t>(proposal)});
  EXPECT_TRUE(replication.is_ready(proposal));
}

TEST_F(FarFollower, WhatALostLeaderHasAnnouncedIsRetracted) {
  announce("a");
  own.yield("strong", ValidatorId{1});
  EXPECT_TRUE(std::holds_alternative<note::Retract>(sent.back()));
}

}  // namespace
}  // namespace sakia::impl
