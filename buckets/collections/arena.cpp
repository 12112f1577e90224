#include "buckets/collections/arena.hpp"

#include "buckets/store/app_quota.hpp"
#include "core/limits.hpp"

#include <utility>

namespace sakia::impl {

CollectionBudget::CollectionBudget(std::uint64_t most, std::uint32_t app_percent)
    : limit{most},
      quota{std::make_shared<Quota>(most + 64 * limits::gib)},
      apps{std::make_shared<AppQuotas>(app_percent)} {}

Arena::Arena(CollectionBudget shared)
    : budget{std::move(shared)},
      own{std::make_shared<const AppQuota>(
          AppQuota{budget.apps, budget.apps->usage_of({}), &AppUsage::memory, budget.limit})},
      segment{std::make_shared<Segment>(
          SegmentKind::collections, make_shared_memory("sakia-collections", budget.quota->limit),
          budget.quota->limit, budget.quota, own)} {}

bool Arena::has_room(std::uint64_t size) const { return own->fits(size, budget.quota->taken); }

std::uint64_t Arena::allowance() const { return own->allowance(); }

}  // namespace sakia::impl
