// Puts into running requests, and their repeats.
#include "server/books.hpp"
#include "server/intake_state.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using Kind = Refusal::Kind;

/// How long the repeat of a put waits for an end that is being stored.
constexpr Duration end_time = std::chrono::seconds{5};

Answer<Done> answer_of_put(RequestId id, PutResult result) {
  if (result == PutResult::taken) return Done{};
  const std::string request = "the request " + to_string(id);
  if (result == PutResult::ended) return Refusal{Kind::conflict, request + " has ended"};
  if (result == PutResult::try_again) {
    return Refusal{Kind::unavailable, request + " is being resumed; try again"};
  }
  return Refusal{Kind::conflict, request + " has taken " + std::to_string(limits::keyed_puts) +
                                     " puts with idempotency keys, which is the limit"};
}

/// A put with an idempotency key.
struct KeyedPut {
  RequestId request;
  std::string key;
  std::string digest;

  /// `puts` are those that the request has taken.
  template <class Puts>
  [[nodiscard]] Answer<Done> answer_from(const Puts& puts) const {
    const auto found = std::ranges::find(puts, key, [](const auto& put) { return put.first; });
    if (found == puts.end()) return answer_of_put(request, PutResult::ended);
    return found->second == digest ? Answer<Done>{Done{}} : key_mismatch(key);
  }
};

/// The request's engine no longer has it, so its record says whether it had taken that put.
void answer_after_end(Books& books, const AppStoragePtr& storage, const KeyedPut& put,
                      Reply<Done> reply) {
  books.service->describe(put.request, end_time, [=, &books](Answer<RequestDetails> described) {
    if (auto* refusal = std::get_if<Refusal>(&described)) return reply(std::move(*refusal));
    if (std::get<RequestDetails>(described).summary.state == RequestState::running) {
      return reply(answer_of_put(put.request, PutResult::try_again));
    }
    std::unique_lock lock{books.mutex};
    if (const LivePtr ended = books.find_request(put.request); ended && !ended->is_stored) {
      Answer<Done> answer = ended->is_running() ? answer_of_put(put.request, PutResult::try_again)
                                                : put.answer_from(ended->puts);
      lock.unlock();
      return reply(std::move(answer));
    }
    lock.unlock();
    books.readers.post([=, &books] {
      try {
        const auto stored = storage->reader.request(put.request, {});
        if (!stored) refuse(books.unknown_request(put.request));
        const bool is_retried = stored->head.summary.state == RequestState::running;
        reply(is_retried ? answer_of_put(put.request, PutResult::try_again)
                         : put.answer_from(stored->body.puts));
      } catch (const std::exception&) {
        reply(unless_moved(*storage, current_refusal()));
      }
    });
  });
}

}  // namespace

void Service::put(AdmittedInput put, Reply<Done> reply) {
  Books& books = *books_;
  AdmittedInput::State& state = *put.state_;
  if (auto refusal = state.charge()) return reply(std::move(*refusal));
  const RequestId id = state.request;
  const KeyedPut keyed{id, state.options.idempotency_key,
                       state.digest ? state.digest->finish() : ""};
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  const LivePtr request = books.find_request(id);
  const VersionPtr version = request ? request->version : nullptr;
  // After a retry on another version, the bucket may be another too.
  const bool is_running = version && version->handle.store == state.store && !request->is_ending;
  std::optional<Answer<Done>> refusal;
  if (is_running && state.digest) {
    auto& puts = request->puts;
    if (puts.size() >= limits::keyed_puts && !puts.contains(keyed.key)) {
      refusal = answer_of_put(id, PutResult::full);
    } else if (puts.try_emplace(keyed.key, keyed.digest).first->second != keyed.digest) {
      refusal = key_mismatch(keyed.key);
    }
  }
  lock.unlock();
  if (refusal) return reply(std::move(*refusal));

  const auto shares = std::make_shared<std::pair<Permit, Permit>>(
      std::move(state.share), is_running ? Permit{version->app->puts} : Permit{});
  const auto answer = [&books, storage, keyed, reply = std::move(reply), shares](PutResult result) {
    if (result != PutResult::taken && storage->is_closed) {
      if (!keyed.key.empty()) return reply(app_has_moved(storage->app));
      return reply(Refusal{Kind::unavailable,
                           "the app has moved to another node meanwhile, and the "
                           "objects may or may not have been stored"});
    }
    if (result == PutResult::ended && !keyed.key.empty()) {
      return answer_after_end(books, storage, keyed, reply);
    }
    reply(answer_of_put(keyed.request, result));
  };
  if (!is_running) return answer(PutResult::ended);
  books.node->put(version->handle, {id, state.bucket, std::move(state.objects), keyed.key}, answer);
}

}  // namespace sakia::impl
