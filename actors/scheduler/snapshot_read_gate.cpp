#include "actors/scheduler/snapshot_read_gate.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Adds to an attempt's reads and scans what they have found in `table`.
void note_findings(ReadWriteSet& found, const RowTable& table) {
  for (auto& [key, stamp] : found.reads) stamp = table.stamp_of(key);
  for (ReadWriteSet::Scan& scan : found.scans) {
    const RowTable::Summary rows = table.summary(scan.range);
    scan.count = rows.count;
    scan.newest = rows.newest;
  }
}

/// Whether they have met no row that may have changed, or that has expired by `now`.
bool is_beyond_doubt(const ReadWriteSet& found, const RowTable& table, Time now,
                     const SnapshotReadGate::ReadTicket& ticket) {
  const std::optional<RowTable>& announced = ticket.announced;
  const auto is_key_sure = [&](const ReadWriteSet::Read& read) {
    return table.expiry_of(read.key) > now && !(announced && announced->find(read.key));
  };
  const auto is_range_sure = [&](const ReadWriteSet::Scan& scan) {
    return table.summary(scan.range).first_expiry > now &&
           !(announced && announced->summary(scan.range).count > 0);
  };
  return (!ticket.prepared || ticket.prepared->agrees_with(found)) &&
         std::ranges::all_of(found.reads, is_key_sure) &&
         std::ranges::all_of(found.scans, is_range_sure);
}

}  // namespace

SnapshotReadGate::SnapshotReadGate(const Plan& plan, std::vector<Event>& events)
    : plan_{plan},
      events_{events},
      tables_(plan.spec.collections.size()),
      uses_(plan.functions.size()) {
  for (auto& use : uses_) use = std::make_shared<char>();
}

void SnapshotReadGate::on(event::ReplicaChanged changed) {
  Table& table = tables_[changed.collection];
  const ReplicaSnapshot* snapshot = changed.snapshot.get();
  if (snapshot == nullptr) return;
  // One from a watch that has ended may have missed writes since.
  const bool is_watched = table.first_watch != 0 && snapshot->watch >= table.first_watch;
  if (snapshot->is_primary || is_watched) table.snapshot = std::move(changed.snapshot);
}

bool SnapshotReadGate::runs_on_draft(const Invocation& invocation) const {
  return plan_.functions[invocation.function].writes_strong && invocation.request->remote_task == 0;
}

bool SnapshotReadGate::is_unsettled(const FunctionPlan& function, const ReadTicket& ticket) const {
  return (ticket.prepared || ticket.announced) &&
         tables_[*function.strong].snapshot->settled < ticket.settled;
}

void SnapshotReadGate::begin(const Invocation& invocation, ReadTicket& ticket, Time now) {
  const FunctionPlan& function = plan_.functions[invocation.function];
  ticket.use = uses_[invocation.function];
  ticket.must_wait = function.writes_strong || function.spec.side_effects ||
                     invocation.repeats() == Repeats::not_at_all;
  // A remote task does not come through this node's engine, and so may have overtaken a change.
  if (invocation.request->remote_task != 0) ticket.watch = ++last_watch_;
  for (const CollectionIndex index : function.collections) {
    Table& table = tables_[index];
    table.used_at = now;
    if (ticket.watch == 0 && (table.snapshot || table.first_watch != 0)) continue;
    if (ticket.watch == 0) ++last_watch_;
    events_.emplace_back(event::Watch{index, last_watch_});
    if (table.first_watch == 0) table.first_watch = last_watch_;
    sweep_at_ = std::min(sweep_at_, now + replica_idle_time);
  }
}

bool SnapshotReadGate::admit(const Invocation& invocation, ReadTicket& ticket, Time now) {
  if (!ticket.use) begin(invocation, ticket, now);
  const FunctionPlan& function = plan_.functions[invocation.function];
  const auto has_snapshot = [&](CollectionIndex index) {
    return tables_[index].snapshot && tables_[index].snapshot->watch >= ticket.watch;
  };
  if (!std::ranges::all_of(function.collections, has_snapshot)) return false;
  if (!function.strong || runs_on_draft(invocation)) return true;
  const ReplicaSnapshot& strong = *tables_[*function.strong].snapshot;
  if (!ticket.has_looked) {
    if (!strong.lease.holds(now)) return false;
    ticket.has_looked = true;
    ticket.prepared = strong.prepared;
    ticket.announced = strong.announced;
    ticket.settled = strong.settled + (strong.prepared ? 1 : 0) + (strong.announced ? 1 : 0);
  }
  if (!ticket.must_wait) return true;
  if (!ticket.swept_until) {
    // A writer may be what keeps its leader from sweeping, so it waits for no more than is done.
    ticket.swept_until = function.writes_strong ? invocation.swept_until : app_time(now);
  }
  ticket.has_waited =
      !is_unsettled(function, ticket) && strong.stable.first_expiry() > *ticket.swept_until;
  return ticket.has_waited;
}

std::shared_ptr<const Views> SnapshotReadGate::views(const Invocation& invocation,
                                                     const ReadTicket& ticket, Time now) const {
  const FunctionPlan& function = plan_.functions[invocation.function];
  auto made = std::make_shared<Views>();
  made->tables.reserve(function.collections.size());
  for (const CollectionIndex index : function.collections) {
    const Table& table = tables_[index];
    made->tables.push_back(table.draft && runs_on_draft(invocation) ? *table.draft
                                                                    : table.snapshot->stable);
  }
  made->eventual_time = app_time(now);
  const bool may_meet_expired =
      function.strong && !function.writes_strong && !ticket.has_waited &&
      tables_[*function.strong].snapshot->stable.first_expiry() <= made->eventual_time;
  if (may_meet_expired) made->strong_time = made->eventual_time;
  made->notes_reads = function.writes_strong || may_meet_expired || is_unsettled(function, ticket);
  return made;
}

bool SnapshotReadGate::judge(const Invocation& invocation, ReadTicket& ticket, const Views& views,
                             Commit* commit) const {
  const FunctionPlan& function = plan_.functions[invocation.function];
  const bool is_writer = function.writes_strong;
  bool is_sound = commit != nullptr || is_writer || !views.notes_reads;
  if (ReadWriteSet* read_write_set = commit == nullptr ? nullptr : commit->read_write_set.get()) {
    for (std::size_t i = 0; i < views.tables.size(); ++i) {
      const RowTable& table = views.tables[i];
      read_write_set->seen = std::max(read_write_set->seen, table.newest());
      if (function.collections[i] != function.strong || !views.notes_reads) continue;
      note_findings(*read_write_set, table);
      is_sound = is_writer || is_beyond_doubt(*read_write_set, table, views.strong_time, ticket);
    }
    if (!is_writer) {
      read_write_set->reads.clear();
      read_write_set->scans.clear();
    }
  }
  ticket.must_wait = ticket.must_wait || !is_sound;
  return is_sound;
}

void SnapshotReadGate::ring_timers(Time now) {
  if (now < sweep_at_) return;
  for (FunctionIndex function = 0; function < uses_.size(); ++function) {
    if (uses_[function].use_count() == 1) continue;
    for (const CollectionIndex index : plan_.functions[function].collections)
      tables_[index].used_at = now;
  }
  sweep_at_ = never;
  for (CollectionIndex index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    if (table.first_watch == 0 || (table.snapshot && table.snapshot->is_primary)) continue;
    if (now < table.used_at + replica_idle_time) {
      sweep_at_ = std::min(sweep_at_, table.used_at + replica_idle_time);
      continue;
    }
    table.snapshot.reset();
    table.first_watch = 0;
    events_.emplace_back(event::Watch{index, 0});
  }
}

}  // namespace sakia::impl
