#include "actors/sources/source_records.hpp"

#include "actors/apps/limits.hpp"
#include "actors/connectors/source_reader.hpp"

#include <charconv>

namespace sakia::impl {
namespace {

std::uint64_t size_to_keep(const Checkpoint& checkpoint) {
  std::uint64_t size = limits::late_request_overhead;
  const auto add = [&size](const ObjectPtr& object) {
    const ObjectRef& ref = object->ref();
    size += limits::late_object_overhead + ref.key.size() + ref.group.size() + ref.size;
  };
  for (const Checkpoint::Call& call : checkpoint.calls) std::ranges::for_each(call.inputs, add);
  for (const Checkpoint::Send& send : checkpoint.sends) add(send.object);
  for (const Checkpoint::Send& kept : checkpoint.kept) add(kept.object);
  for (const TriggerImage& image : checkpoint.triggers) std::ranges::for_each(image.held, add);
  std::ranges::for_each(checkpoint.replies, add);
  return size;
}

}  // namespace

void SourceRecords::restore(ServedApp& app) {
  std::map<std::string, SourcePositions> positions;
  for (StoredPosition& row : app.storage->reader.source_positions(app.slot->number)) {
    if (row.partition.empty()) {
      std::from_chars(row.text->data(), row.text->data() + row.text->size(),
                      app.sources[row.source].set_aside);
    } else {
      positions[row.source][row.partition] = std::move(*row.text);
    }
  }
  for (auto& [name, stored] : positions) app.sources[name].log = SourceLog{std::move(stored)};
}

ServedSource* SourceRecords::source_of(ServedApp& app, const LiveRequest& request) {
  const RequestSummary& summary = request.head.summary;
  const bool has_one = summary.kind == RequestKind::batch || summary.kind == RequestKind::record;
  return has_one ? &app.sources[summary.entry] : nullptr;
}

bool SourceRecords::on_checkpoint(const LiveRequest& request, const Checkpoint& checkpoint) {
  ServedSource* source = source_of(*request.version->app, request);
  if (source == nullptr) return false;
  source->log.on_storing(request.id());
  const bool is_stalled = checkpoint.source && !checkpoint.source->stall.empty();
  if (is_stalled) {
    source->stalls[request.id()] = checkpoint.source->stall;
  } else {
    source->stalls.erase(request.id());
  }
  return is_stalled;
}

void SourceRecords::on_storing_end(LiveRequest& request, const Ended& ended, std::uint64_t quota) {
  ServedApp& app = *request.version->app;
  ServedSource* source = source_of(app, request);
  if (source == nullptr) return;
  source->log.on_storing(request.id());
  const Outcome::State state = ended.outcome.state;
  if (state == Outcome::State::succeeded || state == Outcome::State::cancelled) return;
  RequestSummary& summary = request.head.summary;
  if (summary.retries == 0) {
    ++source->set_aside;
    source->is_count_unstored = true;
  }
  if (!ended.last) return;
  // It is kept even past the quota. The source then waits, so only what is in flight follows.
  app.late_size += summary.kept_size = size_to_keep(*ended.last);
  source->has_filled_quota = source->has_filled_quota || app.late_size >= quota;
}

void SourceRecords::complete(const ServedAppPtr& app, JournalEntry& entry) {
  for (auto& [name, source] : app->sources) add_write(name, source, entry);
}

void SourceRecords::add_write(const std::string& name, ServedSource& source, JournalEntry& entry) {
  SourceLog::Write write = source.log.take_write();
  for (CheckpointPtr& first : write.batches) {
    if (LiveRequest* request = requests_.peek(first->request)) {
      entry.requests.push_back(request->next_write(std::move(first)));
    }
  }
  for (auto& [partition, text] : write.positions) {
    entry.positions.push_back({name, partition, std::move(text)});
  }
  if (std::exchange(source.is_count_unstored, false)) {
    entry.positions.push_back({name, "", std::to_string(source.set_aside)});
  }
}

void SourceRecords::watch(const ServedAppPtr& app, JournalEntry& entry) {
  std::map<std::shared_ptr<SourceReader>, SourcePositions> told;
  for (const auto& [name, partition, text] : entry.positions) {
    const auto& reader = app->sources.at(name).reader;
    if (reader && !partition.empty() && text && !text->empty()) told[reader][partition] = *text;
  }
  if (told.empty()) return;
  // On the loop, since the last owner of a reader waits for its thread.
  auto tell = context_.strand.on_loop([told = std::move(told)] {
    for (const auto& [reader, positions] : told) reader->on_stored(positions);
  });
  entry.done = [tell = std::move(tell), done = std::move(entry.done)](const auto& error) mutable {
    if (error.empty()) tell();
    if (done) done(error);
  };
}

void SourceRecords::on_ended(const ServedAppPtr& app, const LiveRequest& request) {
  ServedSource* source = source_of(*app, request);
  if (source == nullptr) return;
  source->log.on_done(request.id());
  source->stalls.erase(request.id());
  if (const auto size = source->sizes.extract(request.id())) source->size -= size.mapped();
  on_change_(app);
}

void SourceRecords::flush(const ServedAppPtr& app) {
  if (app->is_gone() || !app->storage->is_sure()) return;
  for (auto& [name, source] : app->sources) {
    if (source.is_writing || !source.log.has_write()) continue;
    source.is_writing = true;
    JournalEntry entry{.app = app->slot};
    add_write(name, source, entry);
    entry.done = context_.strand.on_loop([this, app, written = &source](const std::string&) {
      written->is_writing = false;
      flush(app);
    });
    watch(app, entry);
    app->storage->journal.add(std::move(entry));
  }
}

}  // namespace sakia::impl
