#include "actors/service/collection_rows.hpp"

#include "buckets/collections/lines/row_lines.hpp"
#include "core/plan_collections.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

std::vector<Row> rows_in(std::string_view lines) {
  if (static_cast<std::size_t>(std::ranges::count(lines, '\n')) > limits::import_lines) {
    refuse({Refusal::Kind::too_large, "an import may have at most " +
                                          std::to_string(limits::import_lines) +
                                          " lines; split the file"});
  }
  return parse_lines(lines);
}

Answer<Done> answer_of_import(PutResult result) {
  if (result == PutResult::taken) return Done{};
  if (result == PutResult::full) {
    return Refusal{
        Refusal::Kind::too_large,
        "with these rows, collections take all the memory that they may, so none was written "
        "(raise --store-size)"};
  }
  return Refusal{Refusal::Kind::unavailable,
                 "the app has started again meanwhile, and the rows may or may not be stored"};
}

}  // namespace

CollectionRows::Found CollectionRows::find(std::string_view app,
                                           std::string_view collection) const {
  if (context_.phase >= ServicePhase::drained) refuse(server_is_stopping());
  const ServedAppPtr found = apps_.get(app);
  if (!found->current) refuse(found->not_loaded());
  try {
    return {found->current,
            collection_named(found->current->handle.plan->spec, std::string{collection})};
  } catch (const UsageError& error) {
    refuse({Refusal::Kind::not_found, error.what()});
  }
}

Async<std::string> CollectionRows::list(std::string app, std::string collection, RowQuery query,
                                        Duration lag) {
  const AppStoragePtr storage = find(app, collection).version->app->storage;
  std::string lines;
  co_await context_.strand.run(context_.readers, [&] {
    auto rows = read_page(*storage->reader.connect(), app, collection, query, context_.now());
    move_expiries(rows, lag);
    lines = to_lines(rows);
  });
  co_return lines;
}

Async<std::string> CollectionRows::get(std::string app, std::string collection, std::string key) {
  const AppStoragePtr storage = find(app, collection).version->app->storage;
  std::string value;
  co_await context_.strand.run(context_.readers, [&] {
    const auto row = read_row(*storage->reader.connect(), app, collection, key, context_.now());
    if (!row) refuse({Refusal::Kind::not_found, no_such_key(collection, key)});
    value = *row->value;
  });
  co_return value;
}

Async<std::shared_ptr<RowSnapshot>> CollectionRows::snapshot(std::string app,
                                                             std::string collection,
                                                             std::string prefix) {
  const VersionPtr version = find(app, collection).version;
  std::optional<RowTable> table;
  const auto ask = [&](const Strand::Job& done) {
    context_.node.snapshot(version->handle, collection,
                           [&table, done](std::optional<RowTable> found) {
                             table = std::move(found);
                             done();
                           });
  };
  co_await context_.strand.until_called(ask);
  if (!table) throw Refused{Refusal::Kind::unavailable, "the app is starting; try again"};
  auto snapshot = std::make_shared<RowSnapshot>(RowSnapshot{std::move(*table)});
  co_await context_.strand.run(
      context_.readers, [&] { snapshot->rows = snapshot->table.sorted(prefix, context_.now()); });
  co_return snapshot;
}

Answer<AdmittedInput> CollectionRows::admit_import(std::string_view app,
                                                   std::string_view collection) const {
  return answer_of<AdmittedInput>([&] {
    static_cast<void>(find(app, collection));
    return AdmittedInput{{.app = std::string{app},
                          .store = context_.scratch,
                          .most_objects = 1,
                          .most_bytes = limits::import_body_size}};
  });
}

void CollectionRows::import(std::string_view collection, AdmittedInput lines, Duration lag,
                            Reply<Done> reply) {
  const auto write = [this, reply = std::move(reply)](Answer<Found> parsed) {
    if (auto* refusal = std::get_if<Refusal>(&parsed)) return reply(std::move(*refusal));
    Found& found = std::get<Found>(parsed);
    if (found.rows.empty()) return reply(Done{});
    context_.node.import(
        found.version->handle, found.index, std::move(found.rows),
        [pin = found.version, reply](PutResult end) { reply(answer_of_import(end)); });
  };
  context_.answer(parse_import(std::string{collection}, std::move(lines), lag), write);
}

Async<CollectionRows::Found> CollectionRows::parse_import(std::string collection,
                                                          AdmittedInput lines, Duration lag) {
  Found found = find(lines.terms().app, collection);
  if (const auto refusal = found.version->app->storage->write_refusal()) refuse(*refusal);
  co_await context_.strand.run(context_.readers, [&] {
    found.rows = rows_in(lines.take_objects().at(0)->payload().bytes());
    move_expiries(found.rows, -lag);
  });
  co_return found;
}

}  // namespace sakia::impl
