#include "buckets/transfer/transfers.hpp"

#include <sakia/error.hpp>

#include <algorithm>
#include <limits>
#include <vector>

namespace sakia::impl {
namespace {

/// Of the ranges that start nearest before a new one, so many are tried for one that covers it.
constexpr int ranges_tried = 16;
constexpr std::size_t least_known_to_sweep = 1024;

void refuse_fetch(Fetch& fetch, FetchError::Kind kind, const std::string& reason) {
  fetch.done(FetchError{kind, reason});
}

}  // namespace

Transfers::Key Transfers::key_of(const AppStore* store, const RemoteBytes& source) {
  return {store, source.node.id, source.offer, source.offset, source.size};
}

bool Transfers::is_dead(const Known& known) {
  const auto transfer = known.transfer.lock();
  return known.store.expired() || (known.block.expired() && (!transfer || transfer->has_ended()));
}

std::shared_ptr<Transfer> Transfers::add(Fetch fetch) {
  const RemoteBytes& source = fetch.source;
  if (source.offset > std::numeric_limits<std::uint64_t>::max() - source.size) {
    refuse_fetch(fetch, FetchError::Kind::out_of_range, "no object is so large");
    return nullptr;
  }
  if (share(fetch)) return nullptr;

  auto transfer = std::make_shared<Transfer>();
  transfer->source = source;
  if (source.size <= inline_size) {
    transfer->few_bytes.resize(source.size);
  } else {
    try {
      transfer->lease = fetch.store->lease(source.size);
    } catch (const Error& error) {
      refuse_fetch(fetch, FetchError::Kind::store_full, error.what());
      return nullptr;
    }
  }
  if (known_.size() >= next_sweep_) {
    std::erase_if(known_, [](const auto& entry) { return is_dead(entry.second); });
    next_sweep_ = std::max(2 * known_.size(), least_known_to_sweep);
  }
  known_.insert_or_assign(key_of(fetch.store.get(), source), Known{fetch.store, transfer});
  join(transfer, std::move(fetch));
  return transfer;
}

bool Transfers::share(Fetch& fetch) {
  const RemoteBytes& source = fetch.source;
  Key last = key_of(fetch.store.get(), source);
  last.size = std::numeric_limits<std::uint64_t>::max();
  auto entry = known_.upper_bound(last);
  for (int tried = 0; tried < ranges_tried && entry != known_.begin();) {
    const auto& [key, known] = *--entry;
    if (key.store != last.store || key.node != last.node || key.offer != last.offer) break;
    if (is_dead(known)) {
      entry = known_.erase(entry);
      continue;
    }
    ++tried;
    if (key.offset + key.size < source.offset + source.size) continue;
    if (auto block = known.block.lock()) {
      const std::uint64_t offset = known.block_offset + (source.offset - key.offset);
      fetch.done(Payload{std::move(block), offset, source.size});
      return true;
    }
    if (const auto transfer = known.transfer.lock(); transfer && !transfer->has_ended()) {
      join(transfer, std::move(fetch));
      return true;
    }
  }
  return false;
}

void Transfers::join(const std::shared_ptr<Transfer>& transfer, Fetch fetch) {
  const FetchId id = fetch.id;
  waiting_.emplace(id, transfer);
  transfer->fetches.emplace(id, std::move(fetch));
}

void Transfers::cancel(FetchId id) {
  const auto waiter = waiting_.extract(id);
  if (!waiter) return;
  Transfer& transfer = *waiter.mapped();
  const auto fetch = transfer.fetches.extract(id);
  if (transfer.has_ended()) transfer.lease.reset();
  refuse_fetch(fetch.mapped(), FetchError::Kind::cancelled, "it was cancelled");
}

void Transfers::cancel_all() {
  while (!waiting_.empty()) cancel(waiting_.begin()->first);
}

std::map<FetchId, Fetch> Transfers::end(Transfer& transfer) {
  transfer.lease.reset();
  for (const auto& [id, fetch] : transfer.fetches) waiting_.erase(id);
  return std::exchange(transfer.fetches, {});
}

void Transfers::complete(Transfer& transfer) {
  if (transfer.has_ended()) return;
  const RemoteBytes& source = transfer.source;
  Payload whole{transfer.few_bytes};
  if (transfer.lease) {
    whole = AppStore::seal(std::move(*transfer.lease), source.size);
    const std::shared_ptr<AppStore>& store = transfer.fetches.begin()->second.store;
    known_.insert_or_assign(key_of(store.get(), source),
                            Known{store, {}, whole.block(), whole.locator().offset});
  }
  std::vector<std::pair<std::function<void(Fetched)>, Payload>> answers;
  for (auto& [id, fetch] : end(transfer)) {
    const std::uint64_t skipped = fetch.source.offset - source.offset;
    answers.emplace_back(
        std::move(fetch.done),
        whole.block() ? Payload{whole.block(), whole.locator().offset + skipped, fetch.source.size}
                      : Payload{whole.bytes().substr(skipped, fetch.source.size)});
  }
  whole = {};  // So that the copy is gone as soon as its takers let go.
  for (auto& [done, part] : answers) done(std::move(part));
}

void Transfers::fail(Transfer& transfer, FetchError::Kind kind, const std::string& reason) {
  for (auto& [id, fetch] : end(transfer)) refuse_fetch(fetch, kind, reason);
}

}  // namespace sakia::impl
