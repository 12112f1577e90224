#include "buckets/journal/sweeper.hpp"

#include "buckets/journal/encoding.hpp"
#include "buckets/journal/keys.hpp"

#include <utility>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;
using enum DurableStore::Order;

constexpr std::size_t step_size = 1000;

/// The request's idempotency key in the store, unless a later request has taken it.
std::optional<std::string> key_of(DurableStore& disk, RequestId request) {
  const auto row = disk.get(records, keys::request(request));
  if (!row) return std::nullopt;
  try {
    const auto head = unpack<RequestHead>(unpack<JournalRow>(*row).head);
    if (head.idempotency_key.empty()) return std::nullopt;
    std::string key = keys::idempotency(head.app, head.idempotency_key);
    const auto stored = disk.get(records, key);
    if (stored && unpack<StoredKey>(*stored).request == request) return key;
  } catch (const Error&) {  // A damaged record goes too.
  }
  return std::nullopt;
}

}  // namespace

bool Sweeper::step(Time cutoff) {
  DurableStore::Range rest = keys::under(keys::index);
  if (next_.empty()) {
    deleted_.clear();
    disk_.scan(records, keys::under(keys::deleted_apps), rising, [&](auto key, auto) {
      return deleted_.insert(AppNumber{keys::last_number(key)}).second;
    });
  } else {
    rest.from = std::exchange(next_, {});
  }

  std::vector<std::string> expired;
  std::size_t seen = 0;
  bool has_more = true;
  while (has_more && seen < step_size) {
    has_more = false;
    std::string next;
    disk_.scan(records, rest, rising, [&](std::string_view key, std::string_view ended_at) {
      const keys::IndexEntry entry{key};
      const bool is_deleted = deleted_.contains(entry.app);
      const bool ends_shelf =
          !is_deleted && (entry.state == RequestState::running || entry.created_at >= cutoff);
      if (is_deleted || (!ends_shelf && keys::to_time(keys::last_number(ended_at)) < cutoff)) {
        expired.emplace_back(key);
      }
      has_more = ++seen >= step_size || ends_shelf;
      if (has_more)
        next = keys::under(ends_shelf ? keys::shelf(entry.app, entry.state) : key).before;
      return !has_more;
    });
    rest.from = std::move(next);
  }
  if (!expired.empty()) erase(expired);
  if (has_more) {
    next_ = std::move(rest.from);
  } else if (!deleted_.empty()) {
    disk_.write([&](DurableStore::Batch& batch) {
      for (const AppNumber app : deleted_) {
        batch.erase(records, keys::under(keys::idempotency(app, {})));
        batch.erase(records, keys::deleted_app(app));
      }
    });
  }
  return has_more;
}

void Sweeper::erase(const std::vector<std::string>& index_keys) {
  std::vector<std::string> single = index_keys;
  for (const std::string& key : index_keys) {
    if (auto found = key_of(disk_, keys::IndexEntry{key}.request)) single.push_back(*found);
  }
  disk_.write([&](DurableStore::Batch& batch) {
    for (const std::string& key : single) batch.erase(records, key);
    for (const std::string& key : index_keys) {
      const auto range = keys::under(keys::request(keys::IndexEntry{key}.request));
      batch.erase(records, range);
      batch.erase(pieces, range);
    }
  });
}

}  // namespace sakia::impl
