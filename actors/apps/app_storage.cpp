#include "actors/apps/app_storage.hpp"

#include "actors/apps/limits.hpp"
#include "core/units.hpp"

namespace sakia::impl {

struct AppStorage::Disk {
  Disk(JournalReader::Open open_reader, std::unique_ptr<DurableStore> writer, Duration retention,
       const ServerClock& clock, Journal::Chores chores)
      : reader{std::move(open_reader)}, journal{std::move(writer), retention, clock, chores} {}

  JournalReader reader;
  Journal journal;
};

AppStorage::AppStorage(std::string claimed, PartitionId own, JournalReader::Open open_reader,
                       std::unique_ptr<DurableStore> writer, Duration retention,
                       const ServerClock& clock, Role role)
    : app{std::move(claimed)},
      is_follower{role == Role::follower},
      durable_origin{origin_in(own, 0, true)},
      disk_{std::make_shared<Disk>(
          std::move(open_reader), std::move(writer), retention, clock,
          Journal::Chores{.sweeps = !is_follower, .keeps_clock = app.empty()})},
      reader{disk_->reader},
      journal{disk_->journal} {}

AppStorage::AppStorage(const AppStorage& first, std::uint32_t shard)
    : app{first.app},
      durable_origin{origin_in(first.partition(), shard, true)},
      disk_{first.disk_},
      reader{first.reader},
      journal{first.journal} {}

bool AppStorage::was_non_durable(RequestId id) const {
  if (id.origin == non_durable_origin) return id.serial <= non_durable_count;
  return (partition_of(id) == partition() || others.contains(partition_of(id))) &&
         id.origin % 2 == 0;
}

std::size_t AppStorage::shard_of(RequestId id) const {
  return partition_of(id) == partition() ? impl::shard_of(id) : 0;
}

Refusal AppStorage::unless_moved(Refusal refusal) const {
  using enum Refusal::Kind;
  const bool is_in_doubt = refusal.kind == unavailable || refusal.kind == not_found;
  return is_in_doubt && !is_sure() ? app_has_moved(app) : std::move(refusal);
}

std::optional<Refusal> AppStorage::write_refusal() const {
  if (journal.is_failing()) {
    return Refusal{Refusal::Kind::unavailable,
                   "nothing can be stored now: " + journal.unhealthy_reason()};
  }
  if (journal.backlog() < limits::journal_backlog) return std::nullopt;
  return at_limit(format_size(limits::journal_backlog) + " of records wait for the disk");
}

JournalEntry AppStorage::bare_entry() const {
  return {.app = std::make_shared<AppSlot>(AppSlot{AppNumber{}, app}), .may_fail = true};
}

}  // namespace sakia::impl
