#include "buckets/journal/sweeper.hpp"

#include "buckets/journal/encoding.hpp"
#include "buckets/journal/keys.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;
using enum DurableStore::Order;

constexpr std::size_t step_size = 1000;

/// Of that request or, if the scan of its shelf ends with it, of the rest of the shelf.
Time earliest_end(const keys::IndexEntry& entry, std::string_view ended_at, bool ends_shelf) {
  if (entry.state == RequestState::running) return Time::max();
  return ends_shelf ? entry.created_at : keys::to_time(keys::last_number(ended_at));
}

}  // namespace

void Sweeper::read_deleted() {
  deleted_.clear();
  disk_.scan(records, keys::under(keys::deleted_apps), rising, [&](auto key, auto) {
    return deleted_.insert(AppNumber{keys::last_number(key)}).second;
  });
}

bool Sweeper::step(Time cutoff) {
  children_.clear();
  is_at_rest_ = false;
  DurableStore::Range rest = keys::under(keys::index);
  if (next_.empty()) {
    oldest_ = Time::max();
    read_deleted();
  } else {
    rest.from = std::exchange(next_, {});
  }

  std::vector<Due> expired;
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
      const Time end = is_deleted ? Time::min() : earliest_end(entry, ended_at, ends_shelf);
      if (end < cutoff) {
        expired.push_back({std::string{key}, std::string{ended_at}});
      }
      oldest_ = std::min(oldest_, end);
      has_more = ++seen >= step_size || ends_shelf;
      if (has_more)
        next = keys::under(ends_shelf ? keys::shelf(entry.app, entry.state) : key).before;
      return !has_more;
    });
    rest.from = std::move(next);
  }
  expire(std::move(expired));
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
  is_at_rest_ = !has_more;
  return has_more;
}

void Sweeper::read(std::vector<Due>& requests) {
  std::vector<std::string> wanted;
  for (const Due& request : requests) {
    wanted.push_back(keys::request(keys::IndexEntry{request.index_key}.request));
  }
  const auto rows = disk_.get_records(wanted);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (!rows[i]) continue;
    try {
      const auto head = unpack<RequestHead>(unpack<JournalRow>(*rows[i]).head);
      if (!deleted_.contains(head.app)) requests[i].parent = head.summary.parent;
      if (head.idempotency_key.empty()) continue;
      requests[i].idempotency_key = keys::idempotency(head.app, head.idempotency_key);
    } catch (const Error&) {  // A damaged record goes too.
    }
  }
  drop_taken_keys(requests);
}

void Sweeper::drop_taken_keys(std::vector<Due>& requests) {
  std::vector<Due*> keyed;
  std::vector<std::string> wanted;
  for (Due& request : requests) {
    if (request.idempotency_key.empty()) continue;
    keyed.push_back(&request);
    wanted.push_back(request.idempotency_key);
  }
  const auto stored = disk_.get_records(wanted);
  for (std::size_t i = 0; i < keyed.size(); ++i) {
    const RequestId id = keys::IndexEntry{keyed[i]->index_key}.request;
    keyed[i]->key_row = stored[i].value_or("");
    try {
      if (!stored[i] || unpack<StoredKey>(*stored[i]).request != id) {
        keyed[i]->idempotency_key.clear();
      }
    } catch (const Error&) {  // A damaged key goes too.
    }
  }
}

void Sweeper::erase(DurableStore::Batch& batch, const Due& request) {
  batch.erase(records, request.index_key);
  if (!request.idempotency_key.empty()) batch.release(request.idempotency_key, request.key_row);
  const auto range = keys::under(keys::request(keys::IndexEntry{request.index_key}.request));
  batch.erase(records, range);
  batch.erase(pieces, range);
}

void Sweeper::expire(std::vector<Due> requests) {
  if (requests.empty()) return;
  read(requests);
  std::vector<Due> others;
  for (Due& request : requests) {
    (request.parent ? children_ : others).push_back(std::move(request));
  }
  if (others.empty()) return;
  disk_.write([&](DurableStore::Batch& batch) {
    for (const Due& request : others) erase(batch, request);
  });
}

std::set<RequestId> Sweeper::parents() const {
  std::set<RequestId> parents;
  for (const Due& child : children_) parents.insert(*child.parent);
  return parents;
}

void Sweeper::settle(const std::set<RequestId>& done, Time next_cutoff) {
  std::vector<Due> noted = std::exchange(children_, {});
  if (noted.empty()) return;
  // One may have been retried since the step.
  std::vector<std::string> index_keys;
  for (const Due& child : noted) index_keys.push_back(child.index_key);
  const auto index_values = disk_.get_records(index_keys);
  std::vector<Due> children;
  for (std::size_t i = 0; i < noted.size(); ++i) {
    if (index_values[i] == noted[i].index_value) children.push_back(std::move(noted[i]));
  }
  if (children.empty()) return;
  disk_.write([&](DurableStore::Batch& batch) {
    for (const Due& child : children) {
      if (done.contains(*child.parent)) {
        erase(batch, child);
      } else {
        batch.put(records, child.index_key, keys::with({}, keys::from_time(next_cutoff)));
      }
    }
  });
}

}  // namespace sakia::impl
