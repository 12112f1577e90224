#include "sdk/runtime/embedded_collections.hpp"

#include "buckets/collections/collection_catalog.hpp"
#include "buckets/collections/stored_rows.hpp"
#include "buckets/durable_store.hpp"

#include <future>
#include <utility>

namespace sakia::impl {

void EmbeddedCollections::open(Node& node, const AppHandle& app) {
  const AppSpec& spec = app.plan->spec;
  const std::lock_guard lock{mutex_};
  std::shared_ptr<CollectionCatalog>& catalog = catalogs_[spec.name];
  if (!catalog) {
    auto opened = node.new_catalog();
    const auto store = open_sqlite_store(node.data_folder());
    opened->lock = lock_collections(node.data_folder(), spec.name);
    opened->read(*store, spec.name);
    catalog = std::move(opened);
  }
  catalog->check(spec);
  // The next check must see what this app declares.
  const auto installed = std::make_shared<std::promise<void>>();
  node.install({{.app = app.id, .catalog = catalog}}, {}, [installed] { installed->set_value(); });
  installed->get_future().wait();
}

}  // namespace sakia::impl
