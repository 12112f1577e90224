#include "actors/deploys/version_loader.hpp"

#include "buckets/collections/collection_catalog.hpp"
#include "buckets/collections/stored_rows.hpp"

#include <algorithm>

namespace sakia::impl {

Async<VersionPtr> VersionLoader::load(const std::string& app, const StoredVersion& stored,
                                      ThreadPool& pool) {
  VersionPtr version;
  co_await context_.strand.run(pool, [&] { version = code_.load(context_.node, app, stored); });
  co_return version;
}

Async<> VersionLoader::warm_up(const ServedVersion& version, VersionPtr old) {
  std::size_t executors = 0;
  const auto count = [&](const Strand::Job& done) {
    context_.node.inspect(old->handle, [&executors, done](const AppActivity& activity) {
      executors = std::max<std::size_t>(activity.executors, 1);
      done();
    });
  };
  if (old) co_await context_.strand.until_called(count);
  old.reset();

  std::string failure;
  const auto warm = [&](const Strand::Job& done) {
    context_.node.warm(version.handle, executors, [&failure, done](std::string cause) {
      failure = std::move(cause);
      done();
    });
  };
  co_await context_.strand.until_called(warm);
  if (failure.empty()) co_return;
  throw Refused{Refusal::Kind::invalid, "the new version's executors do not start: " + failure};
}

Async<> VersionLoader::open_collections(const ServedAppPtr& app, const ServedVersion& version,
                                        ThreadPool& pool) {
  if (version.handle.plan->spec.collections.empty()) co_return;
  if (app->catalog) {
    app->catalog->check(version.handle.plan->spec);
    co_return;
  }
  const auto catalog = context_.node.new_catalog();
  const bool is_alone = context_.cluster == nullptr;
  if (!is_alone) {
    catalog->is_sure = std::bind_front(&AppStorage::is_sure, app->storage);
    catalog->name_of = std::bind_front(&Ownership::name_of, context_.cluster);
    catalog->has_history = !app->record().versions.empty();
    catalog->birth = static_cast<std::uint64_t>(app->slot->number);
    delegation_.connect(app, *catalog);
  }
  co_await context_.strand.run(pool, [&] {
    if (is_alone) catalog->lock = lock_collections(context_.options.node.data_folder, app->name());
    catalog->read(*app->storage->reader.connect(), app->name());
  });
  app->catalog = catalog;
}

Async<> VersionLoader::unload_on_failure(Async<> step, const std::vector<VersionPtr>& versions) {
  std::exception_ptr failure;
  try {
    co_await step;
    co_return;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (const VersionPtr& version : versions) {
    co_await context_.strand.until_called(
        [&](Strand::Job done) { context_.node.retire(version->handle, std::move(done)); });
  }
  std::rethrow_exception(failure);
}

Async<> VersionLoader::remove_files(std::set<std::uint64_t> versions, ThreadPool& pool) {
  if (versions.empty()) co_return;
  co_await context_.strand.run(pool, [&] {
    for (const std::uint64_t version : versions) code_.remove(version);
  });
}

}  // namespace sakia::impl
