#include "actors/requests/live_request_table.hpp"

#include "actors/apps/limits.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Those who wait for requests whose ends they will not hear. They are answered once the table is
/// in order, since an answer may call the service.
class Stranded {
 public:
  void take_from(LiveRequest& request) {
    if (request.caller) callers_.push_back(std::exchange(request.caller, {}));
    for (auto& [number, waiter] : std::exchange(request.waiters, {})) {
      wakes_.push_back(std::move(waiter.wake));
    }
  }

  void answer(const Refusal& to_callers) const {
    for (const auto& wake : wakes_) wake(nullptr);
    for (const auto& caller : callers_) caller(to_callers);
  }

 private:
  std::vector<LiveRequest::Wake> wakes_;
  std::vector<Reply<RequestResult>> callers_;
};

}  // namespace

LivePtr LiveRequestTable::find(RequestId id) const {
  const auto found = requests_.find(id);
  if (found == requests_.end()) return nullptr;
  const auto expiry = expiry_of(found->second->head.summary);
  return expiry && *expiry <= context_.now() ? nullptr : found->second;
}

LiveRequest* LiveRequestTable::peek(RequestId id) const {
  const auto found = requests_.find(id);
  return found == requests_.end() ? nullptr : found->second.get();
}

bool LiveRequestTable::holds(RequestId id) const {
  const LivePtr request = find(id);
  if (!request || !request->head.summary.is_retryable) return request != nullptr;
  const ServedAppPtr app = apps_.find(request->head.app);
  return app && app->storage->has_terms();
}

const LiveRequestTable::OfApp& LiveRequestTable::of(const ServedApp& app) const {
  const auto found = by_app_.find(app.slot->number);
  return found == by_app_.end() ? none_ : found->second;
}

std::set<RequestId> LiveRequestTable::ids_of(const ServedApp& app) const {
  std::set<RequestId> ids;
  for (const auto& [id, request] : requests_) {
    if (request->head.app == app.slot->number) ids.insert(id);
  }
  return ids;
}

Time LiveRequestTable::oldest_call(const ServedApp& app) const {
  Time oldest = app.edge_requests->since();
  for (const LiveRequest* call : of(app).non_durable) {
    oldest = std::min(oldest, call->head.summary.created_at);
  }
  return oldest;
}

std::optional<Time> LiveRequestTable::expiry_of(const RequestSummary& request) const {
  if (!request.ended_at || request.kept_size > 0) return std::nullopt;
  return context_.clock.expiry(*request.ended_at, context_.options.retention);
}

std::optional<RequestSummary> LiveRequestTable::summary_of(const RequestHead& head) const {
  const ServedAppPtr app = apps_.find(head.app);
  if (!app) return std::nullopt;
  RequestSummary summary = head.summary;
  summary.app = app->name();
  summary.expires_at = expiry_of(summary);
  if (!summary.expires_at || *summary.expires_at > context_.now()) return summary;
  // A child is there until the journal has heard that its parent is done with it.
  if (!summary.parent) return std::nullopt;
  summary.expires_at.reset();
  return summary;
}

bool LiveRequestTable::add(const LivePtr& request) {
  VersionPtr version = apps_.find_version(request->head.deployment);
  if (!version || version->app->is_gone()) return false;
  ServedApp& app = *version->app;
  OfApp& listed = by_app_[app.slot->number];
  listed.storage = app.storage.get();
  if (request->is_durable()) {
    request->permit.mark_stored();
  } else {
    request->place = listed.non_durable.size();
    listed.non_durable.push_back(request.get());
  }
  ++version->active_requests;
  ++app.active_requests;
  ++active_;
  app.note_news();
  request->version = std::move(version);
  requests_[request->id()] = request;
  return true;
}

VersionPtr LiveRequestTable::finish(const LivePtr& request, const std::vector<ObjectPtr>& replies) {
  VersionPtr version = std::move(request->version);
  ServedApp& app = *version->app;
  OfApp& listed = by_app_.at(app.slot->number);
  if (!request->is_durable()) {
    listed.non_durable.back()->place = request->place;
    listed.non_durable[request->place] = listed.non_durable.back();
    listed.non_durable.pop_back();
  }
  --version->active_requests;
  --app.active_requests;
  --active_;
  request->slot_use.reset();
  app.note_news();
  if (app.is_deleted) {
    requests_.erase(request->id());
    forget_ended(app);
    return version;
  }
  if (request->is_forgotten(request->head.summary.state == RequestState::succeeded)) {
    requests_.erase(request->id());
    return version;
  }
  request->keep_result(replies);
  while (!listed.recent.empty() &&
         (listed.recent.size() >= limits::recent_requests ||
          listed.recent_size + request->footprint > limits::recent_size)) {
    forget_oldest(listed);
  }
  listed.recent.push_back(request);
  listed.recent_size += request->footprint;
  return version;
}

void LiveRequestTable::forget_oldest(OfApp& app) {
  const LivePtr& oldest = app.recent.front();
  // A retry may have taken its place.
  const auto listed = requests_.find(oldest->id());
  if (listed != requests_.end() && listed->second == oldest) requests_.erase(listed);
  app.recent_size -= oldest->footprint;
  app.recent.pop_front();
}

void LiveRequestTable::forget_ended(const ServedApp& app) {
  const auto found = by_app_.find(app.slot->number);
  if (found == by_app_.end()) return;
  while (!found->second.recent.empty()) forget_oldest(found->second);
  if (app.active_requests == 0) by_app_.erase(found);
}

void LiveRequestTable::close(AppStorage& storage) {
  storage.is_closed = true;
  if (const ServedAppPtr app = apps_.find(storage.app)) app->active_requests = 0;
  std::erase_if(by_app_, [&](const auto& entry) { return entry.second.storage == &storage; });
  Stranded stranded;
  // Not by the IDs' tags, which requests from a single server's backup lack.
  std::erase_if(requests_, [&](const auto& entry) {
    if (by_app_.contains(entry.second->head.app)) return false;
    if (entry.second->is_running()) --active_;
    stranded.take_from(*entry.second);
    return true;
  });
  stranded.answer({Refusal::Kind::unavailable, "the app " + quote(storage.app) +
                                                   " has left its node before the call ended; " +
                                                   "only async and keyed calls go on elsewhere"});
}

std::optional<Refusal> LiveRequestTable::add_waiter(const LivePtr& request, Duration wait,
                                                    LiveRequest::Wake wake) {
  if (request->waiters.size() >= limits::waiters) {
    return Refusal{
        Refusal::Kind::overloaded,
        std::to_string(limits::waiters) + " callers wait for this request, which is the limit"};
  }
  const std::uint64_t number = ++waiter_count_;
  LiveRequest::Waiter& waiter = request->waiters[number] = {std::move(wake)};
  if (wait == Duration::max()) return std::nullopt;
  waiter.timer = context_.strand.after(wait, [request, number] {
    if (const auto left = request->waiters.extract(number)) left.mapped().wake(nullptr);
  });
  return std::nullopt;
}

void LiveRequestTable::release_all() {
  Stranded stranded;
  for (const auto& [id, request] : requests_) stranded.take_from(*request);
  stranded.answer(server_is_stopping());
}

}  // namespace sakia::impl
