#include "buckets/journal/encoding.hpp"

#include "buckets/packing.hpp"

#include <algorithm>
#include <type_traits>

namespace sakia::impl {

constexpr std::uint64_t format_version = 1;
/// For what a reader of the first format would take for an older state than the request's.
constexpr std::uint64_t format_with_deltas = 2;

auto fields(BlobName& v) { return std::tie(v.number, v.size); }
auto fields(StoredPayload& v) { return std::tie(v.ref, v.blob, v.offset, v.bytes); }
auto fields(Document& v) { return std::tie(v.value, v.objects); }
auto fields(JournalRow& v) { return std::tie(v.head, v.document, v.blob); }
auto fields(StoredVersion& v) { return std::tie(v.number, v.hash, v.deployed_at); }
auto fields(Tally& v) { return std::tie(v.calls, v.failures); }
auto fields(StoredRollback& v) { return std::tie(v.version, v.at, v.reason); }
auto fields(StoredRollout& v) {
  return std::tie(v.previous, v.candidate, v.percent, v.watch_time, v.watched_until, v.baseline,
                  v.last_rollback);
}
auto fields(StoredApp& v) { return std::tie(v.number, v.name, v.versions, v.controls, v.rollout); }
auto fields(StoredFiles& v) { return std::tie(v.files); }
auto fields(StoredKey& v) { return std::tie(v.request, v.digest, v.delay); }
auto fields(StoredPosition& v) { return std::tie(v.source, v.partition, v.text); }
auto fields(RequestHead& v) {
  RequestSummary& s = v.summary;
  return std::tie(s.id, v.app, v.deployment, s.version, v.idempotency_key, s.kind, s.entry, s.state,
                  s.is_timed_out, s.error, s.is_durable, s.created_at, s.ended_at, s.deadline,
                  s.retries, s.is_retryable, s.result_size, s.late_objects, s.kept_size, s.parent);
}
auto fields(AttemptRecord& v) {
  return std::tie(v.function, v.serial, v.hop, v.attempt, v.executor, v.started_at, v.ended_at,
                  v.error, v.node);
}
auto fields(ChildRecord& v) { return std::tie(v.id, v.app, v.entry); }
auto fields(Timeline& v) { return std::tie(v.attempts, v.omitted, v.children, v.child_count); }
auto fields(RequestBody& v) {
  return std::tie(v.params, v.timeline, v.checkpoint, v.replies, v.puts);
}
auto fields(TimelineChanges& v) {
  return std::tie(v.attempts, v.omitted, v.children, v.child_count);
}
auto fields(RequestDelta& v) { return std::tie(v.checkpoint, v.timeline, v.puts); }
auto fields(StreamRow& v) {
  return std::tie(v.deployment, v.change.trigger, v.change.image, v.change.events);
}

namespace {

std::uint64_t format_of(const auto& /*value*/) { return format_version; }
std::uint64_t format_of(const RequestDelta& /*delta*/) { return format_with_deltas; }
std::uint64_t format_of(const JournalRow& row) {
  return row.is_delta ? format_with_deltas : format_version;
}
std::uint64_t format_of(const RequestBody& body) {
  const auto has_log = [](const TriggerImage& image) { return !image.log.empty(); };
  const bool needs_replay =
      body.checkpoint && std::ranges::any_of(body.checkpoint->triggers, has_log);
  return needs_replay ? format_with_deltas : format_version;
}

template <class T>
constexpr std::uint64_t newest_format =
    std::is_same_v<T, RequestBody> || std::is_same_v<T, JournalRow> ? format_with_deltas
                                                                    : format_version;

}  // namespace

template <class T>
Packed pack(const T& value) {
  return Packer{}.pack(format_of(value), value);
}

template <class T>
T unpack(std::string_view bytes, const std::vector<ObjectPtr>& objects) {
  T value;
  const Unpacker unpacker{objects};
  std::uint64_t format = format_of(value);
  auto found = unpacker.unpack(bytes, format, value);
  if (found != format && found == newest_format<T>)
    found = unpacker.unpack(bytes, format = *found, value);
  if (!found) throw Error{"a stored record is damaged; restore the data folder, or delete the app"};
  if (*found == format) return value;
  throw Error{"a stored record has the format " + std::to_string(*found) +
              ", which needs a newer Sakia"};
}

#define SAKIA_STORED(T)           \
  template Packed pack(const T&); \
  template T unpack(std::string_view, const std::vector<ObjectPtr>&)

SAKIA_STORED(RequestBody);
SAKIA_STORED(RequestDelta);
SAKIA_STORED(StreamRow);
SAKIA_STORED(OutboxEntry);
SAKIA_STORED(SinkObjects);
SAKIA_STORED(SinkPosition);
SAKIA_STORED(DetachedCall);
SAKIA_STORED(StoredFiles);
SAKIA_STORED(StoredApp);
SAKIA_STORED(StoredKey);
SAKIA_STORED(StoredPosition);
SAKIA_STORED(RequestHead);
SAKIA_STORED(AttemptRecord);
SAKIA_STORED(Document);
SAKIA_STORED(JournalRow);

}  // namespace sakia::impl
