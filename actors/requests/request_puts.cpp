#include "actors/requests/request_puts.hpp"

#include "actors/requests/admission.hpp"
#include "actors/requests/idempotency_keys.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// How long the repeat of a put waits for an end that is being stored.
constexpr Duration time_to_store_end = std::chrono::seconds{5};

/// For any result but `taken`.
Refusal refusal_of_put(RequestId id, PutResult result) {
  using enum Refusal::Kind;
  const std::string request = "the request " + to_string(id);
  if (result == PutResult::ended) return {conflict, request + " has ended"};
  if (result == PutResult::try_again)
    return {unavailable, request + " is being resumed; try again"};
  return {conflict, request + " has taken " + std::to_string(limits::keyed_puts) +
                        " puts with idempotency keys, which is the limit"};
}

}  // namespace

void RequestPuts::admit(RequestId id, std::string_view bucket, std::string idempotency_key,
                        std::optional<std::uint64_t> size, Reply<AdmittedInput> reply) {
  const LivePtr request = requests_.find(id);
  CallOptions options{.bucket = std::string{bucket}, .idempotency_key = std::move(idempotency_key)};
  if (!request || !request->version) {
    return queries_.describe(id, {}, [this, options, size, reply](Answer<RequestDetails> answer) {
      if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
      reply(admit_late(std::get<RequestDetails>(answer).summary, options, size));
    });
  }
  const AppHandle& handle = request->version->handle;
  const AppStorage& storage = *request->version->app->storage;
  if (!storage.is_sure()) return reply(app_has_moved(storage.app));
  reply(answer_of<AdmittedInput>([&] {
    const BucketIndex index = bucket_named(*handle.plan, bucket);
    if (!handle.plan->buckets[index].is_external) {
      refuse({Refusal::Kind::invalid,
              "the bucket " + quote(bucket) +
                  " is not external; give it \"external = true\" in the manifest"});
    }
    const auto refusal = storage.write_refusal();
    if (refusal && request->is_durable()) refuse(*refusal);
    return open({.options = std::move(options),
                 .request = id,
                 .bucket = index,
                 .store = handle.store,
                 .body_size = size});
  }));
}

AdmittedInput RequestPuts::open(AdmittedInput::Terms terms) const {
  terms.permit = Permit{admitted_};
  terms.most_bytes_of_others = context_.options.app_input_bytes;
  return AdmittedInput{std::move(terms)};
}

Answer<AdmittedInput> RequestPuts::admit_late(const RequestSummary& request,
                                              const CallOptions& options,
                                              std::optional<std::uint64_t> size) const {
  if (request.state == RequestState::running) {
    if (auto refusal = apps_.why_not_in_memory(request)) return std::move(*refusal);
    return Refusal{Refusal::Kind::unavailable,
                   "the request " + to_string(request.id) + " waits for its app to be loaded"};
  }
  if (options.idempotency_key.empty()) return refusal_of_put(request.id, PutResult::ended);
  // It may be a repeat, which only its body can show.
  return answer_of<AdmittedInput>([&] {
    return open(
        {.options = options, .request = request.id, .store = context_.scratch, .body_size = size});
  });
}

void RequestPuts::put(AdmittedInput input, Reply<Done> reply) {
  if (auto refusal = input.charge()) return reply(std::move(*refusal));
  AdmittedInput::Terms& terms = input.terms();
  const RequestId id = terms.request;
  const KeyedPut keyed{id, terms.options.idempotency_key, input.take_digest()};
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  const LivePtr request = requests_.find(id);
  const VersionPtr version = request ? request->version : nullptr;
  const bool goes_on = version && !request->is_ending;
  // After a retry on another version, or a move there, the bucket may be another too.
  const bool is_running = goes_on && version->handle.store == terms.store;
  if (is_running && !keyed.key.empty()) {
    auto& puts = request->puts;
    if (puts.size() >= limits::keyed_puts && !puts.contains(keyed.key)) {
      return reply(refusal_of_put(id, PutResult::full));
    }
    if (puts.try_emplace(keyed.key, keyed.digest).first->second != keyed.digest) {
      return reply(key_mismatch(keyed.key));
    }
  }

  const auto permits = std::make_shared<std::pair<Permit, Permit>>(
      std::move(terms.permit), is_running ? Permit{version->app->puts} : Permit{});
  const auto answer = [this, storage, keyed, reply = std::move(reply), permits](PutResult result) {
    if (result == PutResult::taken) return reply(Done{});
    if (storage->is_closed && !keyed.key.empty()) return reply(app_has_moved(storage->app));
    if (storage->is_closed) {
      return reply(Refusal{Refusal::Kind::unavailable,
                           "the app has moved to another node meanwhile, and the "
                           "objects may or may not have been stored"});
    }
    if (result == PutResult::ended && !keyed.key.empty()) {
      return answer_after_end(storage, keyed, reply);
    }
    reply(refusal_of_put(keyed.request, result));
  };
  if (!is_running) return answer(goes_on ? PutResult::try_again : PutResult::ended);
  context_.node.put(version->handle, {id, terms.bucket, input.take_objects(), keyed.key}, answer);
}

void RequestPuts::answer_after_end(const AppStoragePtr& storage, const KeyedPut& put,
                                   const Reply<Done>& reply) {
  queries_.describe(put.request, time_to_store_end, [=, this](Answer<RequestDetails> described) {
    if (auto* refusal = std::get_if<Refusal>(&described)) return reply(std::move(*refusal));
    if (std::get<RequestDetails>(described).summary.state == RequestState::running) {
      return reply(refusal_of_put(put.request, PutResult::try_again));
    }
    context_.answer(read_after_end(storage, put), reply, storage);
  });
}

Async<Done> RequestPuts::read_after_end(AppStoragePtr storage, KeyedPut put) {
  bool is_retried = false;
  PutDigests taken;
  const LivePtr ended = requests_.find(put.request);
  if (ended && !ended->is_stored) {
    is_retried = ended->is_running();
    taken.assign(ended->puts.begin(), ended->puts.end());
  } else {
    std::optional<StoredRequest> stored;
    co_await context_.strand.run(context_.readers,
                                 [&] { stored = storage->reader.request(put.request, {}); });
    if (!stored) refuse(apps_.unknown_request(put.request));
    is_retried = stored->head.summary.state == RequestState::running;
    taken = std::move(stored->body.puts);
  }
  if (is_retried) refuse(refusal_of_put(put.request, PutResult::try_again));
  const auto found = std::ranges::find(taken, put.key, &PutDigests::value_type::first);
  if (found == taken.end()) refuse(refusal_of_put(put.request, PutResult::ended));
  if (found->second != put.digest) refuse(key_mismatch(put.key));
  co_return Done{};
}

}  // namespace sakia::impl
