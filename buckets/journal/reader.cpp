#include "buckets/journal/reader.hpp"

#include "buckets/journal/keys.hpp"
#include "buckets/workflow/checkpoint_log.hpp"

#include <algorithm>
#include <iterator>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;
using enum DurableStore::Order;

using Rows = std::vector<std::pair<std::string, std::string>>;

Rows rows_under(DurableStore& disk, std::string_view prefix) {
  Rows rows;
  disk.scan(records, keys::under(prefix), rising, [&](auto key, auto value) {
    rows.emplace_back(key, value);
    return true;
  });
  return rows;
}

std::map<std::string, Time> times_under(DurableStore& disk, const std::string& prefix) {
  std::map<std::string, Time> times;
  for (const auto& [key, value] : rows_under(disk, prefix)) {
    times[key.substr(prefix.size())] = keys::to_time(keys::last_number(value));
  }
  return times;
}

/// A running request's body, brought up to date. It reads no payload that the deltas have dropped.
RequestBody read_with_deltas(RowReader& reader, const JournalRow& row,
                             std::span<const Rows::value_type> deltas, bool has_objects) {
  auto body = reader.read_unloaded<RequestBody>(row);
  if (!body.checkpoint) throw MissingPiece{};
  CheckpointLog checkpoints;
  checkpoints.add(body.checkpoint);
  for (const auto& [key, value] : deltas) {
    auto delta = reader.read_unloaded<RequestDelta>(unpack<JournalRow>(value));
    if (!delta.checkpoint) throw MissingPiece{};
    if (has_objects) checkpoints.add(std::move(delta.checkpoint));
    body.timeline.apply(std::move(delta.timeline));
    std::ranges::move(delta.puts, std::back_inserter(body.puts));
  }
  body.checkpoint = checkpoints.whole();
  if (!body.checkpoint) throw MissingPiece{};
  if (has_objects) body = reader.load(body);
  return body;
}

std::optional<StoredRequest> read_request(DurableStore& disk, RequestId id,
                                          const JournalReader::StoreOf& store_of) {
  const std::string key = keys::request(id);
  const Rows rows = rows_under(disk, key);
  if (rows.empty() || rows.front().first != key) return std::nullopt;
  const auto row = unpack<JournalRow>(rows.front().second);
  StoredRequest request{unpack<RequestHead>(row.head)};
  RowReader reader{disk, key, store_of ? &store_of(request.head.deployment) : nullptr};
  const std::string deltas = keys::request_deltas(id);
  const auto late_rows = std::partition_point(
      rows.begin() + 1, rows.end(), [&](const auto& one) { return one.first.starts_with(deltas); });
  if (request.head.summary.state == RequestState::running && late_rows != rows.begin() + 1) {
    request.body =
        read_with_deltas(reader, row, {rows.begin() + 1, late_rows}, store_of != nullptr);
  } else {
    request.body = reader.read<RequestBody>(row);
  }
  request.blobs = std::move(reader).blobs();
  if (request.body.checkpoint) request.body.params = request.body.checkpoint->params;

  Timeline& timeline = request.body.timeline;
  for (const auto& [late_key, value] : std::span{late_rows, rows.end()}) {
    auto late = unpack<AttemptRecord>(value);
    // A retry has taken those before it into the record.
    const bool is_known = std::ranges::any_of(timeline.attempts, [&](const AttemptRecord& known) {
      return known.started_at == late.started_at && known.executor == late.executor;
    });
    if (!is_known) timeline.add(std::move(late));
  }
  return request;
}

std::map<std::string, StoredSink> read_sinks(DurableStore& disk, AppNumber app,
                                             const JournalReader::StoreOf& store_of) {
  std::map<std::string, StoredSink> sinks;
  for (const auto& [key, value] : rows_under(disk, keys::sinks(app))) {
    if (keys::last_number(key) == 0) {
      const auto position = unpack<SinkPosition>(value);
      sinks[position.sink].position = position;
      continue;
    }
    auto row = RowReader{disk, key, &store_of(0)}.read<SinkObjects>(unpack<JournalRow>(value));
    StoredSink& sink = sinks[row.sink];
    sink.position.sink = row.sink;
    const bool follows = sink.backlog.empty() ? row.first <= sink.position.written
                                              : row.first == sink.backlog.back().end();
    if (!follows) throw MissingPiece{};
    sink.backlog.push_back(std::move(row));
  }
  return sinks;
}

}  // namespace

JournalReader::Connection JournalReader::connect() {
  std::unique_ptr<DurableStore> disk;
  if (const std::lock_guard lock{mutex_}; !idle_.empty()) {
    disk = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!disk) disk = open_();
  return {disk.release(), [this](DurableStore* used) {
            const std::lock_guard lock{mutex_};
            idle_.emplace_back(used);
          }};
}

std::vector<StoredApp> JournalReader::apps() {
  std::vector<StoredApp> apps;
  for (const auto& [key, value] : rows_under(*connect(), keys::apps)) {
    apps.push_back(unpack<StoredApp>(value));
  }
  return apps;
}

std::vector<AppNumber> JournalReader::deleted_apps() {
  std::vector<AppNumber> apps;
  for (const auto& [key, value] : rows_under(*connect(), keys::deleted_apps)) {
    apps.push_back(AppNumber{keys::last_number(key)});
  }
  return apps;
}

std::vector<ObjectPtr> JournalReader::files(std::uint64_t version, AppStore& into) {
  const Connection disk = connect();
  const std::string key = keys::with(keys::files, version);
  const auto row = disk->get(records, key);
  if (!row) return {};
  return RowReader{*disk, key, &into}.read<StoredFiles>(unpack<JournalRow>(*row)).files;
}

std::vector<std::optional<KeyedRequest>> JournalReader::keyed(
    AppNumber app, std::span<const std::string> idempotency_keys) {
  std::vector<std::string> row_keys;
  for (const std::string& key : idempotency_keys) row_keys.push_back(keys::idempotency(app, key));
  const auto values = connect()->get_records(row_keys);
  std::vector<std::optional<KeyedRequest>> found(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto& value = values[i];
    if (!value) continue;
    auto key = unpack<StoredKey>(*value);
    auto stored = head(key.request);
    found[i] = {std::move(key), std::move(stored), *value};
  }
  return found;
}

std::optional<RequestHead> JournalReader::head(RequestId request) {
  const auto value = connect()->get(records, keys::request(request));
  return value ? std::optional{unpack<RequestHead>(unpack<JournalRow>(*value).head)} : std::nullopt;
}

std::optional<StoredRequest> JournalReader::request(RequestId request, const StoreOf& store_of) {
  constexpr int most_tries = 3;
  const Connection disk = connect();
  for (int tries = 1;; ++tries) {
    try {
      return read_request(*disk, request, store_of);
    } catch (const MissingPiece&) {
      if (tries == most_tries) throw;
    }
  }
}

std::vector<RequestId> JournalReader::running(AppNumber app) {
  std::vector<RequestId> requests;
  for (const auto& [key, value] : rows_under(*connect(), keys::shelf(app, RequestState::running))) {
    requests.push_back(keys::IndexEntry{key}.request);
  }
  return requests;
}

std::uint64_t JournalReader::late_size(AppNumber app) {
  std::uint64_t size = 0;
  connect()->scan(records, keys::under(keys::kept(app)), rising, [&](auto, auto value) {
    size += keys::last_number(value);
    return true;
  });
  return size;
}

std::map<std::string, Time> JournalReader::schedules(AppNumber app) {
  return times_under(*connect(), keys::schedules(app));
}

std::vector<StoredPosition> JournalReader::source_positions(AppNumber app) {
  std::vector<StoredPosition> positions;
  for (const auto& [key, value] : rows_under(*connect(), keys::source_positions(app))) {
    auto& text = positions.emplace_back(unpack<StoredPosition>(value)).text;
    if (!text) text.emplace();
  }
  return positions;
}

std::map<std::string, Time> JournalReader::gates(AppNumber app) {
  return times_under(*connect(), keys::gates(app));
}

std::vector<DetachedCall> JournalReader::detached_calls(AppStore& into, const OnBadCall& on_bad,
                                                        std::optional<PartitionId> only) {
  const Connection disk = connect();
  std::vector<DetachedCall> calls;
  for (const auto& [key, value] : rows_under(*disk, keys::detached_calls)) {
    if (only && partition_of(keys::parent_of_detached_call(key)) != *only) continue;
    try {
      calls.push_back(RowReader{*disk, key, &into}.read<DetachedCall>(unpack<JournalRow>(value)));
    } catch (const Error& error) {
      on_bad(keys::parent_of_detached_call(key), error);
    }
  }
  return calls;
}

bool JournalReader::may_repeat_calls(RequestId parent) {
  // In this order, since its detached calls are written with its end.
  const auto stored = head(parent);
  if (stored && (stored->summary.state == RequestState::running || stored->summary.is_retryable)) {
    return true;
  }
  bool has_call = false;
  connect()->scan(records, keys::under(keys::detached_calls_of(parent)), rising, [&](auto, auto) {
    has_call = true;
    return false;
  });
  return has_call;
}

StoredStreams JournalReader::streams(AppNumber app, const StoreOf& store_of) {
  const Connection disk = connect();
  StoredStreams found;
  const Rows rows = rows_under(*disk, keys::streams(app));
  for (auto next = rows.begin(); next != rows.end();) {
    const std::string owner = next->first.substr(0, next->first.size() - sizeof(std::uint64_t));
    const auto first =
        RowReader{*disk, owner, nullptr}.read<StreamRow>(unpack<JournalRow>(next->second));
    Stream& stream = found.streams.triggers[first.change.trigger];
    StreamSlot& slot = found.slots[first.change.trigger];
    stream.deployment = first.deployment;
    stream.image.name = first.change.trigger;
    RowReader reader{*disk, owner, &store_of(first.deployment)};
    for (; next != rows.end() && next->first.starts_with(owner); ++next) {
      auto change = reader.read<StreamRow>(unpack<JournalRow>(next->second)).change;
      if (change.image) stream.image = std::move(*change.image);
      std::ranges::move(change.events, std::back_inserter(stream.log));
      slot.last_row = keys::last_number(next->first);
    }
    slot.blobs = std::move(reader).blobs();
  }
  for (const auto& [key, value] : rows_under(*disk, keys::outbox_entries(app))) {
    found.streams.outbox_entries[keys::outbox_entry_of(key)] =
        RowReader{*disk, key, &store_of(0)}.read<OutboxEntry>(unpack<JournalRow>(value));
  }
  found.streams.sinks = read_sinks(*disk, app, store_of);
  return found;
}

std::set<std::pair<Time, RequestId>> JournalReader::newest(std::span<const std::string> shelves,
                                                           std::string_view before,
                                                           std::size_t limit, Time cutoff) {
  const Connection disk = connect();
  std::set<std::pair<Time, RequestId>> found;
  for (const std::string& shelf : shelves) {
    DurableStore::Range range = keys::under(shelf);
    if (!before.empty()) range.before = shelf + std::string{before};
    disk->scan(records, range, falling, [&](std::string_view key, std::string_view ended_at) {
      const keys::IndexEntry entry{key};
      const std::pair position{entry.created_at, entry.request};
      if (found.size() == limit && position < *found.begin()) return false;
      if (!ended_at.empty() && keys::to_time(keys::last_number(ended_at)) < cutoff) return true;
      found.insert(position);
      if (found.size() > limit) found.erase(found.begin());
      return true;
    });
  }
  return found;
}

}  // namespace sakia::impl
