#include "actors/apps/app_storage.hpp"

#include "actors/apps/limits.hpp"
#include "core/units.hpp"

namespace sakia::impl {

struct AppStorage::Shared {
  Shared(JournalReader::Open open_reader, std::unique_ptr<DurableStore> writer, Duration retention,
         const ServerClock& clock, Journal::Chores chores)
      : reader{std::move(open_reader)}, journal{std::move(writer), retention, clock, chores} {}

  JournalReader reader;
  Journal journal;
  std::atomic<Duration> sure_until{Duration::min()};
  std::atomic<bool> is_leaving{false};
};

AppStorage::AppStorage(std::string claimed, PartitionId own, JournalReader::Open open_reader,
                       std::unique_ptr<DurableStore> writer, Duration retention,
                       const ServerClock& clock, Role role)
    : app{std::move(claimed)},
      is_follower{role == Role::follower},
      durable_origin{origin_in(own, 0, true)},
      shared_{std::make_shared<Shared>(
          std::move(open_reader), std::move(writer), retention, clock,
          Journal::Chores{.sweeps = !is_follower, .keeps_clock = app.empty()})},
      reader{shared_->reader},
      journal{shared_->journal},
      sure_until{shared_->sure_until},
      is_leaving{shared_->is_leaving} {}

AppStorage::AppStorage(const AppStorage& first, std::uint32_t shard)
    : app{first.app},
      is_follower{first.is_follower},
      durable_origin{origin_in(first.partition(), shard, true)},
      shared_{first.shared_},
      reader{first.reader},
      journal{first.journal},
      sure_until{first.sure_until},
      is_leaving{first.is_leaving} {}

bool AppStorage::was_non_durable(RequestId id) const {
  if (id.origin == non_durable_origin) return id.serial <= non_durable_count;
  return (partition_of(id) == partition() || others.contains(partition_of(id))) &&
         id.origin % 2 == 0;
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
