#include "buckets/journal/entry.hpp"

#include "buckets/collections/stored_rows.hpp"
#include "buckets/journal/keys.hpp"

#include <set>
#include <utility>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;
using Batch = DurableStore::Batch;

void erase_rows(Batch& batch, const DurableStore::Range& range) {
  batch.erase(records, range);
  batch.erase(pieces, range);
}

void erase_under(Batch& batch, std::string_view prefix) { erase_rows(batch, keys::under(prefix)); }

void write_files(Batch& batch, const StoredApp& app, const std::vector<ObjectPtr>& new_files) {
  DurableStore::Range rest = keys::under(keys::files);
  std::string key;
  std::set<std::uint64_t> numbers;
  for (const StoredVersion& version : app.versions) numbers.insert(version.number);
  for (const std::uint64_t number : numbers) {
    key = keys::with(keys::files, number);
    erase_rows(batch, {std::exchange(rest.from, keys::under(key).before), key});
  }
  erase_rows(batch, rest);
  if (new_files.empty()) return;
  const Packed packed = pack(StoredFiles{new_files});
  batch.put(records, key, Blobs{}.write(batch, key, {}, packed, Blobs::Mode::add));
}

void write_request(Batch& batch, const RequestWrite& write) {
  const RequestSummary& summary = write.head.summary;
  const std::string key = keys::request(summary.id);
  if (write.erases) {
    erase_under(batch, key);
    return batch.erase(
        records, keys::shelf(write.head.app, RequestState::running) + keys::position(summary));
  }
  if (write.delta) {
    // The key depends on no earlier write, so a write that is repeated adds no second row.
    const std::uint64_t number = write.delta->checkpoint->delta->number;
    return batch.put(
        records, keys::with(keys::request_deltas(summary.id), number),
        write.blobs->write(batch, key, {}, pack(*write.delta), Blobs::Mode::add_delta));
  }
  if (write.blobs->may_have_added_rows()) {
    batch.erase(records, keys::under(keys::request_deltas(summary.id)));
  }
  batch.put(
      records, key,
      write.blobs->write(batch, key, to_bytes(write.head), pack(write.body), Blobs::Mode::replace));
  if (write.was_kept) batch.erase(records, keys::kept(write.head.app, summary.id));
  if (summary.kept_size > 0) {
    batch.put(records, keys::kept(write.head.app, summary.id), keys::with({}, summary.kept_size));
  }
  if (write.before == summary.state) return;
  const std::string position = keys::position(summary);
  if (write.before) batch.erase(records, keys::shelf(write.head.app, *write.before) + position);
  // The retention counts from this time.
  const auto ended_at = summary.kept_size > 0 ? never : summary.ended_at;
  batch.put(records, keys::shelf(write.head.app, summary.state) + position,
            ended_at ? keys::with({}, keys::from_time(*ended_at)) : "");
}

void write_stream(Batch& batch, AppSlot& app, const StreamRow& row) {
  StreamSlot& slot = app.streams[row.change.trigger];
  const std::string owner = keys::stream(app.number, row.change.trigger);
  if (row.change.image) batch.erase(records, keys::under(owner));
  const auto mode = row.change.image ? Blobs::Mode::replace : Blobs::Mode::add;
  batch.put(records, keys::with(owner, ++slot.last_row),
            slot.blobs.write(batch, owner, {}, pack(row), mode));
}

void write_sinks(Batch& batch, AppNumber app, const Changes& changes) {
  for (const SinkObjects& objects : changes.sink_objects) {
    const std::string key = keys::sink_row(app, objects.sink, objects.end());
    batch.put(records, key, Blobs{}.write(batch, key, {}, pack(objects), Blobs::Mode::add));
  }
  for (const SinkPosition& position : changes.sink_positions) {
    batch.put(records, keys::sink_row(app, position.sink, 0), to_bytes(position));
    if (position.written == 0) continue;
    erase_rows(batch, {keys::sink_row(app, position.sink, 1),
                       keys::sink_row(app, position.sink, position.written + 1)});
  }
}

void write_lasting(Batch& batch, AppSlot& app, const Changes& changes) {
  write_rows(batch, app.name, changes.edits);
  write_sinks(batch, app.number, changes);
  for (const auto& change : changes.streams) write_stream(batch, app, {changes.deployment, change});

  std::set<OutboxEntryId> delivered{changes.delivered_outbox_entries.begin(),
                                    changes.delivered_outbox_entries.end()};
  for (const auto& [id, outbox_entry] : changes.new_outbox_entries) {
    if (delivered.erase(id) > 0) continue;
    const std::string key = keys::outbox_entry(app.number, id);
    batch.put(records, key, Blobs{}.write(batch, key, {}, pack(outbox_entry), Blobs::Mode::add));
  }
  for (const OutboxEntryId& id : delivered) erase_under(batch, keys::outbox_entry(app.number, id));
}

void write_time(Batch& batch, const std::string& key, std::optional<Time> time) {
  if (!time) return batch.erase(records, key);
  batch.put(records, key, keys::with({}, keys::from_time(*time)));
}

/// Its requests go later, in small steps.
void delete_app(Batch& batch, const AppSlot& app) {
  batch.erase(records, keys::app(app.name));
  batch.put(records, keys::deleted_app(app.number), {});
  batch.erase_objects(app.name);
  erase_collections(batch, app.name);
  erase_under(batch, keys::streams(app.number));
  erase_under(batch, keys::outbox_entries(app.number));
  erase_under(batch, keys::sinks(app.number));
  erase_under(batch, keys::kept(app.number));
  erase_under(batch, keys::schedules(app.number));
  erase_under(batch, keys::source_positions(app.number));
  erase_under(batch, keys::gates(app.number));
  if (app.has_files) erase_under(batch, keys::files);
}

}  // namespace

void JournalEntry::write(Batch& batch) const {
  if (app->is_deleted) return;
  for (const RequestWrite& request : requests) write_request(batch, request);
  if (lasting) write_lasting(batch, *app, *lasting);
  for (const auto& [request, attempt] : late_attempts) {
    const std::uint64_t number = keys::from_time(attempt.started_at) + attempt.executor;
    batch.put(records, keys::late_attempt(request, number), to_bytes(attempt));
  }
  if (schedule) write_time(batch, keys::schedule(app->number, schedule->key), schedule->time);
  for (const StoredPosition& position : positions) {
    const std::string key = keys::source_position(app->number, position);
    position.text ? batch.put(records, key, to_bytes(position)) : batch.erase(records, key);
  }
  if (gate) write_time(batch, keys::gate(app->number, gate->function), gate->time);
  for (const DetachedCall& call : new_calls) {
    const std::string key = keys::detached_call(call);
    batch.put(records, key, Blobs{}.write(batch, key, {}, pack(call), Blobs::Mode::add));
  }
  if (!settled_call.empty()) erase_under(batch, settled_call);
  if (app_record) batch.put(records, keys::app(app->name), to_bytes(*app_record));
  if (app_record && app->has_files) write_files(batch, *app_record, new_files);
  if (deletes_app) {
    delete_app(batch, *app);
    app->is_deleted = true;
  }
}

void JournalEntry::doubt() const {
  for (const RequestWrite& request : requests) request.blobs->doubt();
  if (deletes_app) app->is_deleted = false;
  if (!lasting) return;
  for (const auto& change : lasting->streams) app->streams[change.trigger].blobs.doubt();
}

std::uint64_t JournalEntry::weight() const {
  constexpr std::uint64_t of_record = 1024;
  std::uint64_t size = of_record * (requests.size() + late_attempts.size() + new_calls.size());
  for (const RequestWrite& request : requests) {
    size += request.head.summary.error.size() + request.body.timeline.error_bytes() +
            request.body.timeline.attempts.size() * sizeof(AttemptRecord);
  }
  return size;
}

}  // namespace sakia::impl
