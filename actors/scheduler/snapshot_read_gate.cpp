#include "actors/scheduler/snapshot_read_gate.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

bool is_unsettled(const SnapshotReadGate::ReadTicket& read_ticket) {
  return read_ticket.prepared && read_ticket.strong->settled == read_ticket.settled;
}

}  // namespace

SnapshotReadGate::SnapshotReadGate(const Plan& plan, std::shared_ptr<CollectionAccess> access,
                                   ReplicaStore::Bell on_change)
    : plan_{plan},
      access_{std::move(access)},
      bell_{std::make_shared<ReplicaStore::Bell>(std::move(on_change))} {}

bool SnapshotReadGate::runs_on_draft(const Invocation& invocation) const {
  return plan_.functions[invocation.function].writes_strong && invocation.request->remote_task == 0;
}

bool SnapshotReadGate::admit(const Invocation& invocation, ReadTicket& read_ticket) {
  ReplicaStore& replica_store = *access_->replica_store;
  if (!std::exchange(is_listening_, true)) replica_store.listen(bell_);
  const FunctionPlan& function = plan_.functions[invocation.function];
  if (read_ticket.replicas.empty()) {
    for (const CollectionIndex index : function.collections) {
      const CollectionSpec& spec = plan_.spec.collections[index];
      read_ticket.replicas.push_back(replica_store.replica(spec.name, spec.is_strong));
      if (spec.is_strong) read_ticket.strong = read_ticket.replicas.back().get();
    }
    read_ticket.must_wait = function.writes_strong || function.spec.side_effects ||
                            invocation.repeats() == Repeats::not_at_all;
  }
  if (!std::ranges::all_of(read_ticket.replicas, &Replica::is_live)) return false;
  if (read_ticket.strong == nullptr || runs_on_draft(invocation)) return true;
  if (!read_ticket.has_looked) {
    if (!replica_store.has_lease()) return false;
    read_ticket.has_looked = true;
    read_ticket.prepared = read_ticket.strong->prepared;
    read_ticket.settled = read_ticket.strong->settled;
  }
  return !read_ticket.must_wait || !is_unsettled(read_ticket);
}

std::shared_ptr<const Views> SnapshotReadGate::views(const Invocation& invocation,
                                                     const ReadTicket& read_ticket) const {
  auto made = std::make_shared<Views>();
  made->tables.reserve(read_ticket.replicas.size());
  for (const auto& replica : read_ticket.replicas) {
    const auto& lead = replica->lead;
    made->tables.push_back(lead && runs_on_draft(invocation) ? lead->draft : replica->stable);
  }
  made->notes_reads =
      plan_.functions[invocation.function].writes_strong || is_unsettled(read_ticket);
  return made;
}

bool SnapshotReadGate::judge(const Invocation& invocation, ReadTicket& read_ticket,
                             const Views& views, Commit* commit) const {
  const bool is_writer = plan_.functions[invocation.function].writes_strong;
  bool is_sound = commit != nullptr || is_writer || !views.notes_reads;
  if (ReadWriteSet* read_write_set = commit == nullptr ? nullptr : commit->read_write_set.get()) {
    for (std::size_t i = 0; i < views.tables.size(); ++i) {
      const RowTable& table = views.tables[i];
      read_write_set->seen = std::max(read_write_set->seen, table.newest());
      if (read_ticket.replicas[i].get() != read_ticket.strong || !views.notes_reads) continue;
      for (auto& [key, stamp] : read_write_set->reads) {
        stamp = table.stamp_of(key);
        if (!is_writer && read_ticket.prepared && read_ticket.prepared->stamp_of(key) != stamp)
          is_sound = false;
      }
    }
    if (!is_writer) read_write_set->reads.clear();
  }
  read_ticket.must_wait = read_ticket.must_wait || !is_sound;
  return is_sound;
}

}  // namespace sakia::impl
