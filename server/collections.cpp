#include "server/collections.hpp"

#include "buckets/collections/collection_catalog.hpp"
#include "buckets/collections/lines/row_lines.hpp"
#include "buckets/collections/replica_store.hpp"
#include "core/plan_collections.hpp"
#include "core/text.hpp"
#include "net/run_on.hpp"
#include "server/intake_state.hpp"
#include "server/lending.hpp"
#include "server/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

struct FoundCollection {
  VersionPtr version;
  CollectionIndex index = 0;
};

/// Throws `Refused`.
FoundCollection find_collection(Books& books, const std::string& name,
                                const std::string& collection) {
  const std::lock_guard lock{books.mutex};
  if (books.phase >= Books::Phase::drained) refuse(server_is_stopping());
  if (const auto refusal = books.misdirection(name)) refuse(*refusal);
  const ServedAppPtr app = books.find_app(name);
  if (!app) refuse(no_such_app(name));
  if (!app->current) refuse(not_loaded(*app));
  try {
    return {app->current, collection_named(app->current->handle.plan->spec, collection)};
  } catch (const UsageError& error) {
    refuse({Refusal::Kind::not_found, error.what()});
  }
}

/// Answers with what `read` finds in the store, on another thread.
template <class Read>
void read_collection(Books& books, std::string_view app, std::string_view collection,
                     Reply<std::string> reply, Read read) {
  books.readers.post([&books, app = std::string{app}, collection = std::string{collection},
                      reply = std::move(reply), read] {
    reply(answer_of<std::string>([&] {
      const FoundCollection found = find_collection(books, app, collection);
      return read(*found.version->app->storage->reader.connect(), app, collection);
    }));
  });
}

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

void open_collections(Books& books, const ServedAppPtr& app, const ServedVersion& version) {
  if (!version.handle.access) return;
  if (app->catalog) return app->catalog->check(version.handle.plan->spec);
  const auto catalog = books.node->new_catalog();
  if (books.cluster == nullptr) {
    catalog->lock = lock_collections(books.options.node.data_folder, app->name());
  } else {
    catalog->is_sure = [storage = app->storage] { return storage->is_sure(); };
    catalog->name_of = std::bind_front(&Ownership::name_of, books.cluster);
    catalog->has_history = !app->stored.versions.empty();
    catalog->birth = static_cast<std::uint64_t>(app->slot->number);
    lend_calls(books, app, *catalog);
  }
  catalog->read(*app->storage->reader.connect(), app->name());
  const std::lock_guard lock{books.mutex};
  app->catalog = catalog;
  app->cluster = books.cluster;
}

void close_collections(ServedApp& app) {
  if (const auto catalog = std::exchange(app.catalog, {})) catalog->lock = {};
}

std::vector<CollectionSummary> collections_of(const ServedApp& app) {
  std::vector<CollectionSummary> all;
  if (!app.catalog || !app.current) return all;
  auto states = app.catalog->states();
  for (const CollectionSpec& spec : app.current->handle.plan->spec.collections) {
    const CollectionState& state = states[spec.name];
    CollectionSummary& made =
        all.emplace_back(CollectionSummary{spec.name, spec.is_strong, state.keys, state.bytes});
    if (app.cluster == nullptr) continue;
    made.holders.push_back(app.cluster->name_of({}));
    for (const NodeId node : state.holders) made.holders.push_back(app.cluster->name_of(node));
    std::ranges::sort(made.holders);
    if (spec.is_strong) made.leader = app.cluster->name_of(state.leader);
    made.term = static_cast<std::uint64_t>(state.term);
  }
  return all;
}

void Service::list_rows(std::string_view app, std::string_view collection, RowQuery query,
                        Reply<std::string> reply) {
  read_collection(*books_, app, collection, std::move(reply),
                  [query = std::move(query)](DurableStore& store, auto& name, auto& of) {
                    return to_lines(read_page(store, name, of, query));
                  });
}

void Service::get_value(std::string_view app, std::string_view collection, std::string key,
                        Reply<std::string> reply) {
  read_collection(*books_, app, collection, std::move(reply),
                  [key = std::move(key)](DurableStore& store, auto& name, auto& of) {
                    const auto row = read_row(store, name, of, key);
                    if (row && row->value) return *row->value;
                    refuse({Refusal::Kind::not_found, no_such_key(of, key)});
                  });
}

void Service::export_rows(std::string_view app, std::string_view collection, std::string prefix,
                          Reply<std::shared_ptr<RowSnapshot>> reply) {
  Books& books = *books_;
  books.readers.post([&books, app = std::string{app}, collection = std::string{collection},
                      prefix = std::move(prefix), reply = std::move(reply)] {
    reply(answer_of<std::shared_ptr<RowSnapshot>>([&] {
      const VersionPtr version = find_collection(books, app, collection).version;
      std::shared_ptr<RowSnapshot> snapshot;
      run_on(books.node->loop(), [&] {
        const auto& replica_store = version->handle.access->replica_store;
        const Replica* own = replica_store ? replica_store->find(collection) : nullptr;
        if (own != nullptr) snapshot = std::make_shared<RowSnapshot>(RowSnapshot{own->stable});
      });
      if (!snapshot) refuse({Refusal::Kind::unavailable, "the app is starting; try again"});
      snapshot->rows = snapshot->table.sorted(prefix);
      return snapshot;
    }));
  });
}

Answer<AdmittedInput> Service::admit_import(std::string_view app, std::string_view collection) {
  return answer_of<AdmittedInput>([&] {
    auto state = std::make_unique<AdmittedInput::State>();
    state->app = app;
    find_collection(*books_, state->app, std::string{collection});
    state->store = books_->scratch;
    state->most_objects = 1;
    state->most_bytes = limits::import_body_size;
    return AdmittedInput{std::move(state)};
  });
}

void Service::import_rows(std::string_view collection, AdmittedInput lines, Reply<Done> reply) {
  Books& books = *books_;
  const std::shared_ptr<AdmittedInput::State> body = std::move(lines.state_);
  books.readers.post([&books, collection = std::string{collection}, body,
                      reply = std::move(reply)] {
    try {
      const auto [version, index] = find_collection(books, body->app, collection);
      if (const auto refusal = journal_refusal(version->app->storage->journal)) refuse(*refusal);
      std::vector<Row> rows = rows_in(std::exchange(body->objects, {}).at(0)->payload().bytes());
      if (rows.empty()) return reply(Done{});
      // The version does not retire while it is held.
      books.node->import(version->handle, index, std::move(rows),
                         [held = version, reply](PutResult end) { reply(answer_of_import(end)); });
    } catch (const std::exception&) {
      reply(current_refusal());
    }
  });
}

}  // namespace sakia::impl
