// What is sent of the types inside messages. Those that are also stored have their `fields` in
// buckets/packing.hpp. A member that is not listed arrives with its default.
#pragma once

#include "actors/remote/messages.hpp"
#include "buckets/packing.hpp"

namespace sakia::impl {

inline auto fields(CodeName& v) { return std::tie(v.app, v.deployment, v.hash); }
inline auto fields(ByteSource& v) { return std::tie(v.has_overflowed, v.owner, v.offer); }
inline auto fields(Put& v) { return std::tie(v.request, v.bucket, v.objects, v.idempotency_key); }
namespace event {
inline auto fields(ChildResult& v) {
  return std::tie(v.request, v.number, v.child, v.error, v.result);
}
}  // namespace event
inline auto fields(RemoteAsyncCall& v) {
  return std::tie(v.entry, v.params, v.idempotency_key, v.input);
}
inline auto fields(RequestInfo& v) { return std::tie(v.id, v.params, v.repeats, v.parent); }
inline auto fields(Invocation& v) {
  return std::tie(v.serial, v.hop, v.function, v.hop_budget, v.inputs, v.attempts, v.is_suspect,
                  v.needs_draft, v.swept_until);
}
inline auto fields(Outcome& v) { return std::tie(v.request, v.state, v.error, v.replies); }
inline auto fields(Ended& v) { return std::tie(v.outcome, v.last, v.put_keys, v.unstarted); }
inline auto fields(OutboxEntryId& v) { return std::tie(v.at, v.origin, v.serial); }
inline auto fields(Changes::Fired& v) { return std::tie(v.trigger, v.checkpoint); }
inline auto fields(Changes::Persisted& v) { return std::tie(v.bucket, v.object); }
inline auto fields(Changes::StreamChange& v) { return std::tie(v.trigger, v.image, v.events); }
inline auto fields(Changes& v) {
  return std::tie(v.checkpoints, v.ended, v.persisted, v.new_outbox_entries, v.fired, v.streams,
                  v.delivered_outbox_entries, v.edits, v.edge_calls, v.sink_objects);
}
inline auto fields(RequestActivity::Invocation& v) {
  return std::tie(v.function, v.serial, v.state, v.attempts, v.time);
}
inline auto fields(RequestActivity::Wait& v) {
  return std::tie(v.bucket, v.trigger, v.text, v.held, v.is_external, v.until);
}
inline auto fields(RequestActivity& v) { return std::tie(v.unfinished, v.invocations, v.waits); }
inline auto fields(AppActivity::Function& v) { return std::tie(v.queued, v.running); }
inline auto fields(AppActivity::Trigger& v) { return std::tie(v.held, v.paused_firings); }
inline auto fields(AppActivity& v) { return std::tie(v.functions, v.triggers, v.executors); }

}  // namespace sakia::impl
