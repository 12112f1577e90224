#pragma once

#include "buckets/journal/entry.hpp"

#include <span>
#include <vector>

namespace sakia::impl {

/// Stores entries in one batch. It leaves out those with an idempotency key that is not free, and
/// returns true at their positions. Throws what the store's `write` throws, but for `KeysTaken`.
std::vector<bool> write_group(DurableStore& disk, std::span<const JournalEntry> entries);

}  // namespace sakia::impl
