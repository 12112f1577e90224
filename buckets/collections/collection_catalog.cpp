#include "buckets/collections/collection_catalog.hpp"

#include <sakia/error.hpp>
#include "buckets/collections/stored_rows.hpp"
#include "core/text.hpp"

namespace sakia::impl {

void CollectionCatalog::read(DurableStore& store, const std::string& app) {
  read_rows(store, app, [this](const std::string& collection, const Row& row) {
    tables.try_emplace(collection, arena).first->second.set(row);
  });
}

void CollectionCatalog::check(const AppSpec& app) const {
  const std::lock_guard lock{mutex_};
  for (const CollectionSpec& spec : app.collections) {
    const auto found = states_.find(spec.name);
    if (found == states_.end() || found->second.is_strong == spec.is_strong) continue;
    throw UsageError{spec.origin.at("consistency") + "the collection " + quote(spec.name) + " is " +
                     (spec.is_strong ? "eventual" : "strong") +
                     " in the app as it runs, and cannot change; give it a new name, and export "
                     "and import its rows"};
  }
}

}  // namespace sakia::impl
