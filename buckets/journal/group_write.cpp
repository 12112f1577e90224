#include "buckets/journal/group_write.hpp"

#include "buckets/journal/keys.hpp"
#include "buckets/journal/write_errors.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

KeysTaken::Claims::value_type claim_of(const RequestWrite& write) {
  return {keys::idempotency(write.head.app, write.head.idempotency_key), to_bytes(*write.key)};
}

/// Returns false, with the batch unchanged, if the entry is to be left out.
bool claim_keys(DurableStore::Batch& batch, const JournalEntry& entry) {
  if (entry.app->is_deleted) return true;
  bool has_claimed = false;
  for (const RequestWrite& write : entry.requests) {
    if (!write.key) continue;
    const auto claim = claim_of(write);
    if (!batch.claim(claim.first, write.expired_key_row, claim.second)) {
      if (has_claimed) throw KeysTaken{KeysTaken::Claims{claim}};
      return false;
    }
    has_claimed = true;
  }
  return true;
}

bool makes_any(const JournalEntry& entry, const KeysTaken::Claims& claims) {
  return std::ranges::any_of(entry.requests, [&](const RequestWrite& write) {
    return write.key && claims.contains(claim_of(write));
  });
}

/// Other nodes may put objects of the same names, so all lock them in one order.
void put_persisted(DurableStore::Batch& batch, const std::vector<const JournalEntry*>& entries) {
  std::vector<DurableStore::Write> objects;
  for (const JournalEntry* entry : entries) {
    if (entry->app->is_deleted) continue;
    for (const auto& [bucket, object] : entry->lasting->persisted) {
      const ObjectRef& ref = object->ref();
      objects.push_back({{entry->app->name, bucket, ref.key},
                         {ref.group, ref.event_time},
                         object->payload().bytes()});
    }
  }
  std::ranges::stable_sort(objects, std::less<>{}, &DurableStore::Write::name);
  for (const DurableStore::Write& object : objects) batch.put(object);
}

void fill_batch(DurableStore::Batch& batch, std::span<const JournalEntry> entries,
                std::vector<bool>& is_left_out) {
  std::vector<const JournalEntry*> lasting;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (is_left_out[i] || !claim_keys(batch, entries[i])) {
      is_left_out[i] = true;
      continue;
    }
    entries[i].write(batch);
    if (entries[i].lasting) lasting.push_back(&entries[i]);
  }
  put_persisted(batch, lasting);
}

}  // namespace

std::vector<bool> write_group(DurableStore& disk, std::span<const JournalEntry> entries) {
  std::vector<bool> has_lost(entries.size());
  // Each further try has fewer entries.
  while (std::find(has_lost.begin(), has_lost.end(), false) != has_lost.end()) {
    // To lose to another entry of the batch counts only if that is stored.
    std::vector<bool> is_left_out = has_lost;
    try {
      disk.write([&](DurableStore::Batch& batch) { fill_batch(batch, entries, is_left_out); });
      return is_left_out;
    } catch (const KeysTaken& taken) {
      for (std::size_t i = 0; i < entries.size(); ++i) {
        entries[i].doubt();
        if (makes_any(entries[i], taken.claims)) has_lost[i] = true;
      }
    }
  }
  return has_lost;
}

}  // namespace sakia::impl
