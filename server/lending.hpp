// A coordinator's side of the calls that other nodes serve. Theirs is in visits.hpp.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Fills in what the deposit tells and hears of them.
void lend_calls(Books& books, const ServedAppPtr& app, Deposit& deposit);

}  // namespace sakia::impl
