#include "actors/requests/request_events.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

RequestEvents::LogPtr RequestEvents::log_of(const LiveRequest& request) {
  const RequestId id = request.id();
  Kept& kept = logs_[id];
  const bool is_new = !kept.log;
  if (is_new) {
    // An earlier run has numbered its events from an earlier time, or from zero.
    const auto now = std::chrono::floor<std::chrono::microseconds>(context_.now());
    kept.log = std::make_shared<EventLog>(request.is_resumed ? now.time_since_epoch().count() : 0);
  }
  LogPtr log = kept.log;
  if (kept.is_watched || (!is_new && !request.is_running())) return log;
  const LivePtr live = requests_.find(id);
  bool is_watched = live && live->is_running();
  if (is_watched) {
    const auto wake = [this, id](const RequestResult* end) {
      on_end(id, end != nullptr ? end->state : RequestState::running);
    };
    bool is_refused = false;
    const Reply<Done> refuse = [&](const auto&) { is_refused = true; };
    is_watched = requests_.watch(live, Duration::max(), wake, refuse) && !is_refused;
  }
  kept.is_watched = is_watched;
  if (is_watched) {
    log->reopen();
  } else {
    log->close(request.head.summary.state);
    if (is_new) ended_.push_back(id);
  }
  return log;
}

void RequestEvents::on_end(RequestId id, RequestState state) {
  Kept& kept = logs_.at(id);
  kept.is_watched = false;
  kept.log->close(state);
  if (state == RequestState::running || kept.log->size() == 0) return erase(id);
  ended_.push_back(id);
  make_room();
}

void RequestEvents::on_span(LiveRequest& request, const Span& span) {
  // All that counts comes before the end. The rest is from attempts that are being cancelled.
  if (span.published && !request.is_running()) return;
  request.has_published = true;
  const auto add = [&](RequestEvent event) {
    const LogPtr log = log_of(request);
    size_ -= log->size();
    log->add(std::move(event));
    log->trim(most_of_request);
    size_ += log->size();
    make_room();
  };
  if (span.missed > 0) return add({.kind = RequestEvent::Kind::gap, .missed = span.missed});
  attempts_.on(span, [&](std::uint32_t attempt, std::optional<std::string_view> bytes) {
    add({bytes ? RequestEvent::Kind::published : RequestEvent::Kind::reset,
         std::string{span.function}, span.serial, span.hop, attempt,
         std::string{bytes.value_or("")}});
  });
}

void RequestEvents::make_room() {
  for (; !ended_.empty() && (size_ > most_of_all || ended_.size() > most_ended_requests);
       ended_.pop_front()) {
    const auto oldest = logs_.find(ended_.front());
    if (oldest == logs_.end() || oldest->second.is_watched) continue;
    const LogPtr log = oldest->second.log;
    erase(ended_.front());
    log->trim(0);  // A slow reader may keep the log itself for long.
  }
  if (size_ <= most_of_all) return;
  // Only running requests are left. Each keeps an equal part, with room for the next events.
  const std::uint64_t share = most_of_all / 2 / logs_.size();
  for (const auto& [id, kept] : logs_) {
    size_ -= kept.log->size();
    kept.log->trim(share);
    size_ += kept.log->size();
  }
}

void RequestEvents::erase(RequestId id) { size_ -= logs_.extract(id).mapped().log->size(); }

std::optional<EventLog> RequestEvents::copy_of(RequestId id) const {
  const auto kept = logs_.find(id);
  if (kept == logs_.end()) return std::nullopt;
  return kept->second.log->copy();
}

void RequestEvents::take_over(RequestId id, EventLog log) {
  if (has(id)) return;
  if (!log.end()) log.close(RequestState::failed);  // The shard was about to hear of the end.
  size_ += log.size();
  logs_[id].log = std::make_shared<EventLog>(std::move(log));
  ended_.push_back(id);
  make_room();
}

void RequestEvents::forget_all(PartitionId partition) {
  std::vector<RequestId> ids;
  for (const auto& [id, kept] : logs_) {
    if (partition_of(id) == partition && !kept.is_watched) ids.push_back(id);
  }
  for (const RequestId id : ids) erase(id);
}

void RequestEvents::follow(RequestId id, Reply<std::shared_ptr<EventLog>> reply) {
  queries_.describe(id, {}, [this, id, reply = std::move(reply)](Answer<RequestDetails> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    if (context_.phase >= ServicePhase::drained) return reply(server_is_stopping());
    const LiveRequest* request = requests_.peek(id);
    if (request != nullptr && request->is_running()) return reply(log_of(*request));
    if (const auto kept = logs_.find(id); kept != logs_.end()) return reply(kept->second.log);
    const RequestSummary& summary =
        request != nullptr ? request->head.summary : std::get<RequestDetails>(answer).summary;
    if (summary.state == RequestState::running) {
      auto refusal = apps_.why_not_in_memory(summary);
      if (refusal && refusal->kind == Refusal::Kind::moved) return reply(std::move(*refusal));
      return reply(Refusal{Refusal::Kind::unavailable,
                           "the request " + to_string(id) + " waits for its app to be loaded"});
    }
    auto none = std::make_shared<EventLog>(0);
    none->close(summary.state);
    reply(std::move(none));
  });
}

}  // namespace sakia::impl
