// A coordinator's side of the calls that other nodes serve. Theirs is in edge requests.hpp.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Fills in what the catalog tells and hears of them.
void lend_calls(Books& books, const ServedAppPtr& app, CollectionCatalog& catalog);

}  // namespace sakia::impl
