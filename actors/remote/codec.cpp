#include "actors/remote/codec.hpp"

#include "buckets/packing.hpp"

namespace sakia::impl {

auto fields(Outcome& v) { return std::tie(v.request, v.state, v.error, v.replies); }
auto fields(Ended& v) { return std::tie(v.outcome, v.last, v.put_keys); }
auto fields(OutboxEntryId& v) { return std::tie(v.at, v.origin, v.serial); }
auto fields(Changes::Fired& v) { return std::tie(v.trigger, v.checkpoint); }
auto fields(Changes::Persisted& v) { return std::tie(v.bucket, v.object); }
auto fields(Changes::StreamChange& v) { return std::tie(v.trigger, v.image, v.events); }
auto fields(RequestActivity::Invocation& v) {
  return std::tie(v.function, v.serial, v.state, v.attempts, v.time);
}
auto fields(RequestActivity::Wait& v) {
  return std::tie(v.bucket, v.trigger, v.text, v.held, v.is_external, v.until);
}
auto fields(RequestActivity& v) { return std::tie(v.unfinished, v.invocations, v.waits); }
auto fields(AppActivity::Function& v) { return std::tie(v.queued, v.running); }
auto fields(AppActivity::Trigger& v) { return std::tie(v.held, v.paused_firings); }
auto fields(AppActivity& v) { return std::tie(v.functions, v.triggers, v.executors); }

namespace {

template <class T>
T unpack_from_peer(std::string_view bytes, const std::vector<ObjectPtr>& objects) {
  T value;
  if (Unpacker{objects}.unpack(bytes, cluster_protocol, value) == cluster_protocol) return value;
  throw Error{"a message from another node is damaged"};
}

}  // namespace

Packed pack_message(const Message& message) { return Packer{}.pack(cluster_protocol, message); }

Message unpack_message(std::string_view bytes, const std::vector<ObjectPtr>& objects) {
  return unpack_from_peer<Message>(bytes, objects);
}

std::string pack_bundle(const Bundle& bundle) {
  return Packer{}.pack(cluster_protocol, bundle).bytes;
}

Bundle unpack_bundle(std::string_view bytes) { return unpack_from_peer<Bundle>(bytes, {}); }

}  // namespace sakia::impl
