#include "actors/coordinator/request_table.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

std::optional<Outcome> RequestTable::Entry::end_after_loss(RequestId id,
                                                           const std::string& cause) const {
  constexpr int most_crashes = 3;
  constexpr int most_losses = 10;
  if (is_cancelled) return Outcome{id, Outcome::State::cancelled, cancelled_text};
  const Checkpoint* last = checkpoints.newest();
  const bool may_repeat = last != nullptr && last->repeats != Repeats::not_at_all;
  if (may_repeat && crashes < most_crashes && losses < most_losses) return std::nullopt;
  return Outcome{id, Outcome::State::failed, cause};
}

RequestTable::Entry& RequestTable::place(RequestId id, OwnerId owner) {
  Entry& entry = entries_[id];
  if (entry.number_ == 0) entry.number_ = ++last_number_;
  if (entry.owner_ != OwnerId::own) --remote_count_;
  if (owner != OwnerId::own) ++remote_count_;
  entry.owner_ = owner;
  return entry;
}

RequestTable::Entry* RequestTable::find(RequestId id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

RequestTable::Entry RequestTable::take(RequestId id) {
  const auto taken = entries_.extract(id);
  if (!taken) return {};
  if (taken.mapped().owner_ != OwnerId::own) --remote_count_;
  return std::move(taken.mapped());
}

OwnerId RequestTable::owner_of(RequestId id) const {
  const auto found = remote_count_ == 0 ? entries_.end() : entries_.find(id);
  return found == entries_.end() ? OwnerId::own : found->second.owner_;
}

std::vector<RequestId> RequestTable::list(std::optional<OwnerId> owner) const {
  std::vector<std::pair<std::uint64_t, RequestId>> numbered;
  for (const auto& [id, entry] : entries_) {
    if (owner.value_or(entry.owner_) == entry.owner_) numbered.emplace_back(entry.number_, id);
  }
  std::ranges::sort(numbered);
  std::vector<RequestId> ids;
  ids.reserve(numbered.size());
  for (const auto& [number, id] : numbered) ids.push_back(id);
  return ids;
}

}  // namespace sakia::impl
