#include "actors/requests/child_calls.hpp"

#include "core/log.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <chrono>

namespace sakia::impl {
namespace {

/// Open tries for one app. A wide fan-out must leave the store's readers and the journal to other
/// calls too, and a node that does not answer must not take all connections.
constexpr std::size_t most_local_starts = 512;
constexpr std::size_t most_remote_starts = 64;
constexpr Duration child_cancel_patience = std::chrono::minutes{10};

bool may_pass(const Refusal& refusal) {
  using enum Refusal::Kind;
  return refusal.kind == moved || refusal.kind == overloaded || refusal.kind == unavailable ||
         refusal.kind == internal || refusal.kind == timed_out;
}

}  // namespace

template <class T, class Step>
void ChildCalls::ask(Step step, Reply<T> reply) {
  step(local_, [this, step, reply = std::move(reply)](Answer<T> answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    if (refusal != nullptr && refusal->kind == Refusal::Kind::moved && remote_ != nullptr) {
      return step(*remote_, reply);
    }
    reply(std::move(answer));
  });
}

void ChildCalls::reach_with(ChildHost* remote) { remote_ = remote; }

void ChildCalls::start(ChildStart start, const ChildCaller& caller) {
  if (has_stopped()) return;
  const LiveRequest* parent = requests_.peek(start.parent.request);
  if (parent != nullptr && parent->attribution.kind == FailureAttribution::Kind::replay) {
    // The visitor has had an answer, and nothing may follow from a second look at its input.
    return caller.answer({start.parent.request,
                          start.call.number,
                          {},
                          start.parent.waits ? "a replay starts no child requests" : ""});
  }
  if (parent != nullptr) start.parent_version = parent->head.deployment;
  CallPtr& call = calls_[{start.parent.request, start.call.number}];
  const AppStoragePtr storage = caller.is_at_edge ? nullptr : apps_.find_storage(caller.app);
  if (call && (!call->is_abandoned || !start.parent.waits)) {
    call->is_abandoned = false;
    call->start.call.retries = start.call.retries;
    call->caller = caller;
    if (storage) call->parent_storage = storage;
    return;
  }
  if (call) call->is_over = true;  // Its parent has been retried.
  call = std::make_shared<Call>(Call{std::move(start), caller, storage});
  call->may_have_started = caller.is_resumed;
  queue(call);
}

void ChildCalls::start_stored(const AppStoragePtr& storage, const DetachedCall& stored,
                              std::function<void()> settled) {
  if (has_stopped() || storage->is_closed) return;
  CallPtr& call = calls_[{stored.parent.request, stored.call.number}];
  const bool is_new = call == nullptr;
  if (is_new) {
    call = std::make_shared<Call>(Call{
        .start = {stored.call, stored.parent}, .caller = {stored.caller}, .is_abandoned = true});
  }
  call->parent_storage = storage;
  call->settled = std::move(settled);
  if (is_new) queue(call);
}

void ChildCalls::ask_if_done(RequestId parent, std::function<void(bool)> answer) {
  const auto step = [parent](ChildHost& host, const Reply<RequestId>& reply) {
    host.find_caller(parent, reply);
  };
  ask<RequestId>(step, [answer = std::move(answer)](const Answer<RequestId>& found) {
    const auto* refusal = std::get_if<Refusal>(&found);
    answer(refusal != nullptr && refusal->kind == Refusal::Kind::not_found);
  });
}

void ChildCalls::queue(CallPtr call) {
  const std::string app = call->start.call.app;
  const bool is_nested = call->start.parent.depth > 1;
  targets_[app].queue.add(std::move(call), is_nested);
  start_queued(app);
}

void ChildCalls::start_queued(const std::string& app) {
  Target& target = targets_[app];
  if (has_stopped() || std::exchange(target.is_dequeuing, true)) return;
  const std::size_t most = apps_.find(app) ? most_local_starts : most_remote_starts;
  while (const auto call = target.queue.take(most)) try_to_start(*call);
  target.is_dequeuing = false;
  if (const auto pause = target.queue.begin_pause()) {
    context_.strand.after(*pause, [this, app] { end_pause(app); });
  }
  if (target.queue.is_idle()) targets_.erase(app);
}

void ChildCalls::try_to_start(const CallPtr& call) {
  if (call->is_over) return;
  // The app's next coordinator makes the call too, and then lets the child's key expire.
  if (call->has_moved()) return forget(*call);
  if (call->parent_storage && !call->parent_storage->is_sure()) {
    return repeat(call, [this, call] { queue(call); });
  }
  if (call->is_abandoned && call->start.parent.waits) return find(call, "its parent has ended");
  call->may_have_started = true;
  targets_[call->start.call.app].queue.begin_try();
  const auto step = [call](ChildHost& host, const Reply<RequestId>& reply) {
    host.start(call->start, reply);
  };
  ask<RequestId>(step, [this, call](Answer<RequestId> answer) {
    const std::string& app = call->start.call.app;
    const auto* refusal = std::get_if<Refusal>(&answer);
    targets_[app].queue.end_try(refusal != nullptr && may_pass(*refusal));
    on_started(call, std::move(answer));
    start_queued(app);
  });
}

void ChildCalls::end_pause(const std::string& app) {
  targets_[app].queue.end_pause([now = context_.now()](const CallPtr& call) {
    return call->is_over || call->has_moved() || now >= call->parked_until ||
           (call->is_abandoned && call->start.parent.waits);
  });
  start_queued(app);
}

void ChildCalls::on_started(const CallPtr& call, Answer<RequestId> answer) {
  if (call->is_over || has_stopped()) return;
  if (const auto* refusal = std::get_if<Refusal>(&answer)) return on_refused(call, *refusal);
  ChildStart& start = call->start;
  call->child = std::get<RequestId>(answer);
  call->pause = {};
  start.call.input.reset();
  if (LiveRequest* parent = requests_.peek(start.parent.request)) {
    parent->timeline.add({*call->child, start.call.app, start.call.entry}, start.call.number);
  }
  if (!start.parent.waits) return this->answer(*call, {});
  call->is_abandoned ? cancel(call) : await(call);
}

void ChildCalls::on_refused(const CallPtr& call, const Refusal& refusal) {
  const Time now = context_.now();
  const ChildStart& start = call->start;
  // A child that is on its own must not be lost, and so waits for as long as it takes.
  const bool is_impatient = start.parent.waits && !call->is_abandoned;
  if (refusal.kind != Refusal::Kind::overloaded || !is_impatient) {
    call->overloaded_since.reset();
  } else if (!call->overloaded_since) {
    call->overloaded_since = now;
  }
  const Time patient_until = call->overloaded_since.value_or(now) + overload_patience_;
  if (!may_pass(refusal) || now >= patient_until || now >= call->give_up_at) {
    // An earlier run of the parent, or a try whose answer was lost, may have started it.
    return find(call, refusal.detail);
  }
  Target& target = targets_[start.call.app];
  if (target.queue.pause() == last_child_pause && !std::exchange(target.has_warned, true)) {
    log(LogLevel::warn,
        "its call of the app " + quote(start.call.app) + " waits: " + refusal.detail,
        {call->caller.app, start.parent.request});
  }
  call->parked_until = is_impatient ? patient_until : never;
  target.queue.park(call);
}

void ChildCalls::find(const CallPtr& call, const std::string& otherwise) {
  const auto step = [call](ChildHost& host, const Reply<RequestId>& reply) {
    host.find(call->start, reply);
  };
  ask<RequestId>(step, [this, call, otherwise](Answer<RequestId> found) {
    if (call->is_over || has_stopped()) return;
    const auto* refusal = std::get_if<Refusal>(&found);
    if (refusal == nullptr) return on_started(call, std::move(found));
    if (!may_pass(*refusal) || context_.now() >= call->give_up_at) return answer(*call, otherwise);
    repeat(call, [this, call, otherwise] { find(call, otherwise); });
  });
}

void ChildCalls::await(const CallPtr& call) {
  if (call->is_abandoned) return;
  const auto step = [call](ChildHost& host, const Reply<RequestResult>& reply) {
    host.result(call->start.call.app, *call->child, true, reply);
  };
  ask<RequestResult>(step,
                     [this, call](Answer<RequestResult> end) { on_result(call, std::move(end)); });
}

void ChildCalls::on_result(const CallPtr& call, Answer<RequestResult> answer) {
  if (call->is_over || call->is_abandoned || has_stopped()) return;
  const auto* refusal = std::get_if<Refusal>(&answer);
  if (refusal != nullptr && !may_pass(*refusal)) return this->answer(*call, refusal->detail);
  auto* end = std::get_if<RequestResult>(&answer);
  if (end == nullptr || end->state == RequestState::running) {
    return repeat(call, [this, call] { await(call); });
  }
  if (end->state != RequestState::succeeded) {
    return this->answer(*call, end->error.empty() ? "it gave no cause" : std::move(end->error));
  }
  try {
    const bool is_needed = !call->start.call.reply_to.empty();
    this->answer(*call, {}, is_needed ? call->caller.store->join(end->replies) : nullptr);
  } catch (const Error& error) {
    this->answer(*call, std::string{"its result does not fit: "} + error.what());
  }
}

void ChildCalls::abandon(RequestId parent) {
  if (has_stopped()) return;  // The parent goes on at the next start.
  std::vector<CallPtr> open;
  for (auto call = calls_.lower_bound({parent, 0});
       call != calls_.end() && call->first.first == parent; ++call) {
    if (!call->second->is_abandoned) open.push_back(call->second);
  }
  for (const CallPtr& call : open) {
    const bool waits = call->start.parent.waits;
    // At the edge, a child that is on its own is left to the coordinator's `ChildOutbox`.
    if (call->has_moved() || (waits ? !call->may_have_started : !call->parent_storage)) {
      forget(*call);
      continue;
    }
    call->is_abandoned = true;
    call->caller = {call->caller.app};
    if (waits) {
      call->parent_storage.reset();
      call->give_up_at = later(context_.now(), child_cancel_patience);
    }
    if (call->child) cancel(call);
  }
}

void ChildCalls::cancel(const CallPtr& call) {
  const auto step = [call](ChildHost& host, const Reply<Done>& reply) {
    host.cancel(call->start.call.app, *call->child, reply);
  };
  ask<Done>(step, [this, call](Answer<Done> answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    if (refusal == nullptr || !may_pass(*refusal) || context_.now() >= call->give_up_at) {
      return forget(*call);
    }
    repeat(call, [this, call] { cancel(call); });
  });
}

void ChildCalls::on_awaited(RequestId child, RequestId parent) {
  // A parent on this node cancels it, unless the node dies. The child is then resumed.
  if (requests_.peek(parent) == nullptr) check_parent(child, parent, last_child_pause);
}

void ChildCalls::on_resumed(const Checkpoint& child) {
  if (child.parent.waits) check_parent(child.request, child.parent.request, last_child_pause);
}

void ChildCalls::check_parent(RequestId child, RequestId parent, Duration pause) {
  const auto on_answer = [this, child, parent, pause](Answer<RequestResult> answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    if (refusal != nullptr && !may_pass(*refusal)) return;  // The parent was not durable.
    if (refusal != nullptr || std::get<RequestResult>(answer).state == RequestState::running) {
      return check_parent(child, parent, std::min<Duration>(2 * pause, std::chrono::minutes{1}));
    }
    const LiveRequest* request = requests_.peek(child);
    if (request != nullptr && request->is_running()) {
      context_.node.cancel(request->version->handle, child);
    }
  };
  if (has_stopped()) return;
  context_.strand.after(pause, [this, child, parent, on_answer] {
    const LiveRequest* request = requests_.peek(child);
    if (has_stopped() || request == nullptr || !request->is_running()) return;
    const auto step = [parent](ChildHost& host, const Reply<RequestResult>& reply) {
      host.result({}, parent, false, reply);
    };
    ask<RequestResult>(step, on_answer);
  });
}

void ChildCalls::repeat(const CallPtr& call, std::function<void()> step) {
  if (has_stopped()) return;
  call->pause = std::clamp(2 * call->pause, first_child_pause, last_child_pause);
  context_.strand.after(call->pause, [this, call, step = std::move(step)] {
    if (!call->is_over && !has_stopped()) step();
  });
}

void ChildCalls::answer(Call& call, std::string error, ObjectPtr result) {
  const ChildStart& start = call.start;
  if (!call.is_abandoned) {
    call.caller.answer({start.parent.request, start.call.number, call.child.value_or(RequestId{}),
                        std::move(error), std::move(result)});
  } else if (!start.parent.waits && !error.empty() && !is_running(start.parent.request)) {
    log(LogLevel::error,
        "its child request to " + quote(start.call.entry) + " cannot start: " + error,
        {call.caller.app, start.parent.request});
  }
  if (const auto settled = std::exchange(call.settled, {})) settled();
  forget(call);
}

bool ChildCalls::is_running(RequestId id) const {
  const LiveRequest* request = requests_.peek(id);
  return request != nullptr && request->is_running() && !request->is_ending;
}

void ChildCalls::forget(Call& call) {
  if (std::exchange(call.is_over, true)) return;
  call.caller = {};
  call.parent_storage.reset();
  calls_.erase({call.start.parent.request, call.start.call.number});
}

}  // namespace sakia::impl
