#include "actors/apps/app_storage.hpp"

#include "actors/apps/limits.hpp"
#include "core/units.hpp"

namespace sakia::impl {

AppStorage::AppStorage(std::string claimed, JournalReader::Open open_reader,
                       std::unique_ptr<DurableStore> writer, Duration retention,
                       const ServerClock& clock)
    : app{std::move(claimed)},
      reader{std::move(open_reader)},
      journal{std::move(writer), retention, clock, app.empty()} {}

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

}  // namespace sakia::impl
