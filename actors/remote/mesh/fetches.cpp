#include "actors/remote/mesh/fetches.hpp"

#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

FetchError owner_has_left() { return {FetchError::Kind::gone, "it has left the cluster"}; }

}  // namespace

Fetches::Fetches(Loop& loop, Inbox& inbox, const AddressBook& book, DataFetcher& fetcher,
                 Overflow& overflow)
    : loop_{loop}, inbox_{inbox}, book_{book}, fetcher_{fetcher}, overflow_{overflow} {
  loop_.add(*this);
}

Fetches::~Fetches() { loop_.remove(*this); }

void Fetches::add(ByteSource source, std::uint64_t offset, std::uint64_t size,
                  std::shared_ptr<AppStore> into, Done done) {
  if (pending_.size() >= fetch_limits::fetches) {
    return inbox_.post([done = std::move(done)] {
      done(FetchFailure{true, "too many fetches: " + std::to_string(fetch_limits::fetches) +
                                  " objects are on their way to this node (send fewer, larger "
                                  "objects)"});
    });
  }
  const Number number = ++last_number_;
  PendingFetch fetch{source, offset, size, std::move(into), std::move(done)};
  start(number, pending_.emplace(number, std::move(fetch)).first->second);
}

void Fetches::start(Number number, PendingFetch& fetch) {
  // If this object is gone by then, the closed inbox drops the action.
  const auto answer = [this, &inbox = inbox_, number](Fetched fetched) {
    inbox.post([this, number, fetched = std::move(fetched)]() mutable {
      on_fetched(number, std::move(fetched));
    });
  };
  const ByteSource& source = fetch.source;
  if (source.has_overflowed) {
    fetch.origin = "PostgreSQL";
    return overflow_.fetch(source.owner, source.offer, fetch.offset, fetch.size, fetch.into,
                           answer);
  }
  const AddressBook::Entry* owner = book_.find(source.owner);
  if (owner == nullptr) {
    return answer(book_.has_left(source.owner)
                      ? owner_has_left()
                      : FetchError{FetchError::Kind::unreachable, "it is not in the cluster"});
  }
  if (!owner->flaw.empty()) return answer(FetchError{FetchError::Kind::gone, owner->flaw});
  const Peer peer{owner->id, owner->data};
  fetch.origin = describe(peer);
  fetch.under_way =
      fetcher_.fetch({peer, source.offer, fetch.offset, fetch.size}, fetch.into, answer);
}

void Fetches::on_left(NodeId node) {
  std::vector<Number> doomed;
  for (const auto& [number, fetch] : pending_) {
    if (fetch.source.has_overflowed || fetch.source.owner != node) continue;
    if (fetch.under_way) fetcher_.cancel(*fetch.under_way);
    doomed.push_back(number);
  }
  std::sort(doomed.begin(), doomed.end());
  for (const Number number : doomed) on_fetched(number, owner_has_left());
}

void Fetches::on_fetched(Number number, Fetched fetched) {
  using Kind = FetchError::Kind;
  const auto found = pending_.find(number);
  if (found == pending_.end()) return;
  PendingFetch& fetch = found->second;
  fetch.under_way.reset();
  const auto* error = std::get_if<FetchError>(&fetched);
  if (error == nullptr) {
    return pending_.extract(found).mapped().done(std::get<Payload>(std::move(fetched)));
  }

  const Time now = loop_.now();
  fetch.last_retry = std::min(fetch.last_retry, now + fetch_limits::retry_time);
  // `Overflow` has already waited for PostgreSQL as long as it may.
  if ((error->kind == Kind::unreachable || error->kind == Kind::damaged) &&
      !fetch.source.has_overflowed && now < fetch.last_retry) {
    retries_.emplace(std::min(now + fetch.pause, fetch.last_retry), number);
    fetch.pause *= 2;
    alarm = retries_.begin()->first;
    return;
  }
  FetchFailure failure{
      error->kind == Kind::store_full,
      "cannot fetch " + format_size(fetch.size) + " from " + fetch.origin + ": " + error->reason};
  pending_.extract(found).mapped().done(std::move(failure));
}

void Fetches::on_alarm() {
  const Time now = loop_.now();
  while (!retries_.empty() && retries_.begin()->first <= now) {
    const auto found = pending_.find(retries_.extract(retries_.begin()).mapped());
    if (found != pending_.end()) start(found->first, found->second);
  }
  alarm = retries_.empty() ? never : retries_.begin()->first;
}

}  // namespace sakia::impl
