#include "actors/requests/local_child_host.hpp"

#include <utility>

namespace sakia::impl {

void LocalChildHost::start(const ChildStart& start, Reply<RequestId> reply) {
  Answer<AdmittedInput> admitted = answer_of<AdmittedInput>([&] {
    Answer<AdmittedInput> opened = admit(start);
    if (auto* input = std::get_if<AdmittedInput>(&opened)) input->share(start.call.input);
    return opened;
  });
  if (auto* refusal = std::get_if<Refusal>(&admitted)) return reply(std::move(*refusal));
  this->start(std::get<AdmittedInput>(std::move(admitted)), start.call.retries, std::move(reply));
}

void LocalChildHost::start(AdmittedInput input, std::uint32_t retries, Reply<RequestId> reply) {
  const auto on_stored = [this, retries, parent = input.terms().parent,
                          timeout = input.terms().options.timeout,
                          reply = std::move(reply)](Answer<RequestResult> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    const RequestId id = std::get<RequestResult>(answer).id;
    if (parent.waits) on_started_(id, parent.request);
    retries == 0 ? reply(id) : retry_if_failed(id, timeout, reply);
  };
  starter_.call(std::move(input), on_stored);
}

void LocalChildHost::find(const ChildStart& start, Reply<RequestId> reply) {
  const std::string& name = start.call.app;
  const ServedAppPtr app = apps_.find(name);
  if (!app) return reply(apps_.misdirection(name).value_or(no_such_app(name)));
  if (!app->storage->is_sure() || !app->storage->has_terms()) return reply(app_has_moved(name));
  const auto on_found = [reply = std::move(reply)](Answer<std::optional<StoredKey>> found) {
    if (auto* refusal = std::get_if<Refusal>(&found)) return reply(std::move(*refusal));
    if (const auto& key = std::get<0>(found)) return reply(key->request);
    reply(Refusal{Refusal::Kind::not_found, "the child request has not started"});
  };
  starter_.look_up_key(app, key_of_child(start), on_found);
}

bool LocalChildHost::is_active(RequestId id) const {
  const LiveRequest* request = requests_.peek(id);
  return (request != nullptr && request->is_running()) || requests_.rewrites().contains(id);
}

std::optional<Refusal> LocalChildHost::misdirection(const std::string& app, RequestId id) const {
  if (context_.cluster == nullptr || requests_.holds(id)) return std::nullopt;
  if (apps_.may_be_elsewhere(id)) return app_has_moved(app);
  return app.empty() ? std::nullopt : apps_.misdirection(app);
}

void LocalChildHost::find_caller(RequestId parent, Reply<RequestId> reply) {
  if (auto refusal = misdirection({}, parent)) return reply(std::move(*refusal));
  answer_for_caller(parent, std::move(reply));
}

void LocalChildHost::answer_for_caller(RequestId parent, Reply<RequestId> reply) {
  const AppStoragePtr storage = apps_.storage_or_refuse(parent, reply);
  if (!storage) return;
  if (is_active(parent)) return reply(parent);
  context_.answer(read_caller(storage, parent), std::move(reply), storage);
}

Async<RequestId> LocalChildHost::read_caller(AppStoragePtr storage, RequestId parent) {
  // So that it reads from no former primary.
  if (storage->may_be_elsewhere(parent)) co_await context_.await_standbys(*storage);
  bool may_repeat = false;
  co_await context_.strand.run(context_.readers,
                               [&] { may_repeat = storage->reader.may_repeat_calls(parent); });
  if (!may_repeat && !is_active(parent)) refuse(apps_.unknown_request(parent));
  co_return parent;
}

void LocalChildHost::retry_if_failed(RequestId id, std::optional<Duration> timeout,
                                     const Reply<RequestId>& reply) {
  queries_.describe(id, {}, [this, id, timeout, reply](Answer<RequestDetails> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    const RequestSummary& child = std::get<RequestDetails>(answer).summary;
    if (!child.is_retryable) return reply(id);
    starter_.retry(id, timeout, [id, reply](Answer<Done> retried) {
      auto* refusal = std::get_if<Refusal>(&retried);
      // In a conflict, somebody else has retried it.
      if (refusal == nullptr || refusal->kind == Refusal::Kind::conflict) return reply(id);
      reply(std::move(*refusal));
    });
  });
}

void LocalChildHost::result(const std::string& app, RequestId id, bool may_wait,
                            Reply<RequestResult> reply) {
  if (auto refusal = misdirection(app, id)) return reply(std::move(*refusal));
  queries_.result(id, may_wait ? Duration::max() : Duration{}, std::move(reply));
}

void LocalChildHost::cancel(const std::string& app, RequestId id, Reply<Done> reply) {
  if (auto refusal = misdirection(app, id)) return reply(std::move(*refusal));
  canceller_.cancel(id, [reply = std::move(reply)](Answer<RequestSummary> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    reply(Done{});
  });
}

}  // namespace sakia::impl
