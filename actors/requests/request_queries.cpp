#include "actors/requests/request_queries.hpp"

#include "actors/apps/limits.hpp"
#include "actors/requests/stored_requests.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

constexpr Duration store_poll_time = std::chrono::milliseconds{100};

RequestResult result_of(const RequestSummary& summary, std::vector<ObjectPtr> replies = {}) {
  return {summary.id, summary.state, summary.is_timed_out, summary.error, std::move(replies)};
}

Refusal result_gone(RequestId id) {
  return {Refusal::Kind::gone, "the result of the request " + to_string(id) +
                                   " is not kept; only async and keyed calls are durable"};
}

}  // namespace

void RequestQueries::describe(RequestId id, Duration wait, Reply<RequestDetails> reply) {
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  const LivePtr request = requests_.find(id);
  auto summary = request ? requests_.summary_of(request->head) : std::nullopt;
  const auto again = [this, id, reply](Duration rest) { describe(id, rest, reply); };
  if (!summary) {
    const auto on_read = [this, wait, again, reply](Answer<RequestDetails> read) {
      const auto* details = std::get_if<RequestDetails>(&read);
      const bool runs = details != nullptr && details->summary.state == RequestState::running;
      if (!runs || !ask_later(wait, again)) reply(std::move(read));
    };
    return context_.answer(read_details(storage, id), on_read, storage);
  }
  if (request->is_running() && wait > Duration{}) {
    const auto wake = [again](const RequestResult*) { again({}); };
    if (requests_.watch(request, wait, wake, reply)) return;
  }
  RequestDetails details = details_of(std::move(*summary), request->params, request->timeline);
  if (!request->version) return reply(std::move(details));
  context_.node.inspect(
      request->version->handle, id,
      [details = std::move(details), reply = std::move(reply)](RequestActivity activity) mutable {
        details.activity = std::move(activity);
        reply(std::move(details));
      });
}

void RequestQueries::result(RequestId id, Duration wait, Reply<RequestResult> reply) {
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  const LivePtr request = requests_.find(id);
  if (request && request->is_running()) {
    const auto wake = [id, reply](const RequestResult* end) {
      reply(end != nullptr ? *end : RequestResult{id});
    };
    if (wait <= Duration{} || !requests_.watch(request, wait, wake, reply)) wake(nullptr);
    return;
  }
  if (request && request->result) return reply(result_of(request->head.summary, *request->result));
  if (request && !request->is_stored) return reply(result_gone(id));
  const auto on_read = [this, id, wait, reply = std::move(reply)](Answer<RequestResult> read) {
    const auto* found = std::get_if<RequestResult>(&read);
    const bool runs = found != nullptr && found->state == RequestState::running;
    if (runs && wait == Duration::max()) return await_stored_end(id, reply);
    const auto again = [this, id, reply](Duration rest) { result(id, rest, reply); };
    if (!runs || !ask_later(wait, again)) reply(std::move(read));
  };
  context_.answer(read_result(storage, id), on_read, storage);
}

void RequestQueries::await_stored_end(RequestId id, const Reply<RequestResult>& reply) {
  std::vector<Reply<RequestResult>>& waiting = awaiting_store_[id];
  if (waiting.size() >= limits::waiters) {
    return reply(at_limit(std::to_string(limits::waiters) + " callers wait for this request"));
  }
  waiting.push_back(reply);
  if (waiting.size() == 1) look_again(id, std::chrono::milliseconds{1});
}

void RequestQueries::look_again(RequestId id, Duration pause) {
  const auto answer_all = [this, id](const Answer<RequestResult>& answer) {
    const auto waiting = awaiting_store_.extract(id);
    for (const Reply<RequestResult>& reply : waiting.mapped()) reply(answer);
  };
  if (context_.phase >= ServicePhase::drained) return answer_all(RequestResult{id});
  context_.strand.after(pause, [this, id, pause, answer_all] {
    result(id, {}, [this, id, pause, answer_all](const Answer<RequestResult>& answer) {
      const auto* found = std::get_if<RequestResult>(&answer);
      if (found == nullptr || found->state != RequestState::running) return answer_all(answer);
      look_again(id, std::min(2 * pause, store_poll_time));
    });
  });
}

std::string RequestQueries::why_waiting(const RequestHead& head) const {
  const ServedAppPtr app = apps_.find(head.app);
  if (!app || head.summary.state != RequestState::running) return {};
  if (app->storage->may_be_elsewhere(head.summary.id) &&
      StoredRequests::is_with_its_partition(head)) {
    return {};
  }
  if (!app->error.empty()) return "waits for its app, which cannot be loaded: " + app->error;
  const auto version = app->unloaded.find(head.summary.version);
  if (version == app->unloaded.end()) return {};
  return "waits for its version " + version->first +
         ", which cannot be loaded (to run it on the current one, cancel and retry it): " +
         version->second.error;
}

Async<RequestDetails> RequestQueries::read_details(AppStoragePtr storage, RequestId id) {
  std::optional<StoredRequest> stored;
  const Strand::Job read = [&] { stored = storage->reader.request(id, {}); };
  bool has_waited = false;
  // The first read may be from a former primary.
  const std::function<bool()> is_in_doubt = [&] {
    return !stored && storage->may_be_elsewhere(id) && !std::exchange(has_waited, true);
  };
  co_await context_.read_settled(*storage, read, is_in_doubt);
  if (!stored) refuse(apps_.unknown_request(id));
  RequestDetails details = details_of(visible(stored->head), std::move(stored->body.params),
                                      std::move(stored->body.timeline));
  if (std::string why = why_waiting(stored->head); !why.empty()) {
    details.activity.waits.emplace_back().text = std::move(why);
  }
  co_return details;
}

Async<RequestResult> RequestQueries::read_result(AppStoragePtr storage, RequestId id) {
  AppStore& scratch = *context_.scratch;
  std::optional<RequestHead> head;
  std::optional<StoredRequest> whole;
  const Strand::Job read = [&] {
    head = storage->reader.head(id);
    if (!head || head->summary.state != RequestState::succeeded) return;
    whole = storage->reader.request(id, [&](auto) -> AppStore& { return scratch; });
  };
  // What another node has written counts only if it is the same after a wait for the standbys.
  std::optional<RequestState> before = RequestState::running;
  const std::function<bool()> is_in_doubt = [&] {
    const auto state = head ? std::optional{head->summary.state} : std::nullopt;
    return storage->may_be_elsewhere(id) && state != RequestState::running &&
           std::exchange(before, state) != state;
  };
  co_await context_.read_settled(*storage, read, is_in_doubt);
  if (!head && storage->was_non_durable(id)) refuse(result_gone(id));
  if (!head) refuse(apps_.unknown_request(id));
  const RequestSummary summary = visible(*head);
  if (summary.state != RequestState::succeeded) co_return result_of(summary);
  if (!whole) refuse(apps_.unknown_request(id));
  co_return result_of(summary, std::move(whole->body.replies));
}

RequestSummary RequestQueries::visible(const RequestHead& head) const {
  auto summary = requests_.summary_of(head);
  if (!summary) refuse(apps_.unknown_request(head.summary.id));
  return std::move(*summary);
}

RequestDetails RequestQueries::details_of(RequestSummary summary, Params params,
                                          Timeline timeline) const {
  const ServedAppPtr app = apps_.find(summary.app);
  std::ranges::stable_sort(timeline.attempts, {}, &AttemptRecord::started_at);
  std::ranges::sort(timeline.children, {}, &ChildRecord::id);
  return {std::move(summary),
          std::move(params),
          {},
          std::move(timeline.attempts),
          timeline.omitted,
          app ? app->live_watermarks() : std::vector<Watermark>{},
          std::move(timeline.children),
          timeline.child_count};
}

bool RequestQueries::ask_later(Duration wait, std::function<void(Duration)> again) const {
  if (wait <= Duration{} || context_.phase >= ServicePhase::drained) return false;
  const Duration pause = std::min(wait, store_poll_time);
  const Duration rest = wait == Duration::max() ? wait : wait - pause;
  context_.strand.after(pause, [again = std::move(again), rest] { again(rest); });
  return true;
}

}  // namespace sakia::impl
