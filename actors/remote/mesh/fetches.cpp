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
  if (wishes_.size() >= fetch_limits::fetches) {
    return inbox_.post([done = std::move(done)] {
      done(FetchFailure{true, "too many fetches: " + std::to_string(fetch_limits::fetches) +
                                  " objects are on their way to this node (send fewer, larger "
                                  "objects)"});
    });
  }
  const Number number = ++last_number_;
  Wish wish{source, offset, size, std::move(into), std::move(done)};
  start(number, wishes_.emplace(number, std::move(wish)).first->second);
}

void Fetches::start(Number number, Wish& wish) {
  // It may be called after this object is gone, but its action is then dropped.
  const auto answer = [this, &inbox = inbox_, number](Fetched fetched) {
    inbox.post([this, number, fetched = std::move(fetched)]() mutable {
      on_fetched(number, std::move(fetched));
    });
  };
  const ByteSource& source = wish.source;
  if (source.has_overflowed) {
    wish.origin = "Redis";
    return overflow_.fetch(source.owner, source.offer, wish.offset, wish.size, wish.into, answer);
  }
  const AddressBook::Entry* owner = book_.find(source.owner);
  if (owner == nullptr) {
    return answer(book_.has_left(source.owner)
                      ? owner_has_left()
                      : FetchError{FetchError::Kind::unreachable, "it is not in the cluster"});
  }
  if (!owner->flaw.empty()) return answer(FetchError{FetchError::Kind::gone, owner->flaw});
  const Peer peer{owner->id, owner->data};
  wish.origin = describe(peer);
  wish.under_way = fetcher_.fetch({peer, source.offer, wish.offset, wish.size}, wish.into, answer);
}

void Fetches::on_left(NodeId node) {
  std::vector<Number> doomed;
  for (const auto& [number, wish] : wishes_) {
    if (wish.source.has_overflowed || wish.source.owner != node) continue;
    if (wish.under_way) fetcher_.cancel(*wish.under_way);
    doomed.push_back(number);
  }
  std::sort(doomed.begin(), doomed.end());
  for (const Number number : doomed) on_fetched(number, owner_has_left());
}

void Fetches::on_fetched(Number number, Fetched fetched) {
  using Kind = FetchError::Kind;
  const auto found = wishes_.find(number);
  if (found == wishes_.end()) return;
  Wish& wish = found->second;
  wish.under_way.reset();
  const auto* error = std::get_if<FetchError>(&fetched);
  if (error == nullptr) {
    return wishes_.extract(found).mapped().done(std::get<Payload>(std::move(fetched)));
  }

  const Time now = loop_.now();
  wish.last_retry = std::min(wish.last_retry, now + fetch_limits::retry_time);
  // Redis has had its patience already.
  if ((error->kind == Kind::unreachable || error->kind == Kind::damaged) &&
      !wish.source.has_overflowed && now < wish.last_retry) {
    retries_.emplace(std::min(now + wish.pause, wish.last_retry), number);
    wish.pause *= 2;
    alarm = retries_.begin()->first;
    return;
  }
  FetchFailure failure{
      error->kind == Kind::store_full,
      "cannot fetch " + format_size(wish.size) + " from " + wish.origin + ": " + error->reason};
  wishes_.extract(found).mapped().done(std::move(failure));
}

void Fetches::on_alarm() {
  const Time now = loop_.now();
  while (!retries_.empty() && retries_.begin()->first <= now) {
    const auto found = wishes_.find(retries_.extract(retries_.begin()).mapped());
    if (found != wishes_.end()) start(found->first, found->second);
  }
  alarm = retries_.empty() ? never : retries_.begin()->first;
}

}  // namespace sakia::impl
