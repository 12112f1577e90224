#include "actors/scheduler/snapshot_read_gate.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

bool is_unsettled(const Teller::Slip& slip) {
  return slip.prepared && slip.strong->settled == slip.settled;
}

}  // namespace

Teller::Teller(const Plan& plan, std::shared_ptr<VaultAccess> access, Vault::Bell on_change)
    : plan_{plan},
      access_{std::move(access)},
      bell_{std::make_shared<Vault::Bell>(std::move(on_change))} {}

bool Teller::runs_on_draft(const Invocation& invocation) const {
  return plan_.functions[invocation.function].writes_strong && invocation.request->guest == 0;
}

bool Teller::admit(const Invocation& invocation, Slip& slip) {
  Vault& vault = *access_->vault;
  if (!std::exchange(is_listening_, true)) vault.listen(bell_);
  const FunctionPlan& function = plan_.functions[invocation.function];
  if (slip.replicas.empty()) {
    for (const CollectionIndex index : function.collections) {
      const CollectionSpec& spec = plan_.spec.collections[index];
      slip.replicas.push_back(vault.replica(spec.name, spec.is_strong));
      if (spec.is_strong) slip.strong = slip.replicas.back().get();
    }
    slip.must_wait = function.writes_strong || function.spec.side_effects ||
                     invocation.repeats() == Repeats::not_at_all;
  }
  if (!std::ranges::all_of(slip.replicas, &Replica::is_live)) return false;
  if (slip.strong == nullptr || runs_on_draft(invocation)) return true;
  if (!slip.has_looked) {
    if (!vault.has_lease()) return false;
    slip.has_looked = true;
    slip.prepared = slip.strong->prepared;
    slip.settled = slip.strong->settled;
  }
  return !slip.must_wait || !is_unsettled(slip);
}

std::shared_ptr<const Views> Teller::views(const Invocation& invocation, const Slip& slip) const {
  auto made = std::make_shared<Views>();
  made->tables.reserve(slip.replicas.size());
  for (const auto& replica : slip.replicas) {
    const auto& lead = replica->lead;
    made->tables.push_back(lead && runs_on_draft(invocation) ? lead->draft : replica->stable);
  }
  made->notes_reads = plan_.functions[invocation.function].writes_strong || is_unsettled(slip);
  return made;
}

bool Teller::judge(const Invocation& invocation, Slip& slip, const Views& views,
                   Commit* commit) const {
  const bool is_writer = plan_.functions[invocation.function].writes_strong;
  bool is_sound = commit != nullptr || is_writer || !views.notes_reads;
  if (Dealings* dealings = commit == nullptr ? nullptr : commit->dealings.get()) {
    for (std::size_t i = 0; i < views.tables.size(); ++i) {
      const RowTable& table = views.tables[i];
      dealings->seen = std::max(dealings->seen, table.newest());
      if (slip.replicas[i].get() != slip.strong || !views.notes_reads) continue;
      for (auto& [key, stamp] : dealings->reads) {
        stamp = table.stamp_of(key);
        if (!is_writer && slip.prepared && slip.prepared->stamp_of(key) != stamp) is_sound = false;
      }
    }
    if (!is_writer) dealings->reads.clear();
  }
  slip.must_wait = slip.must_wait || !is_sound;
  return is_sound;
}

}  // namespace sakia::impl
