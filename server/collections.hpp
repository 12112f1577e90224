// An app's collections, as its server keeps them.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Before a version is entered: reads the app's collections, if it is the first to have any. It
/// blocks, and throws `Error`.
void open_collections(Books& books, const ServedAppPtr& app, const ServedVersion& version);

// These need the books' mutex.

/// Once the node has no version of it.
void close_collections(ServedApp& app);
/// Those of its current version.
std::vector<CollectionSummary> collections_of(const ServedApp& app);

}  // namespace sakia::impl
