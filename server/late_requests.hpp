// Failed requests that keep a trigger's late objects. They outlast the retention, within their
// app's `late_quota`, until they are retried or deleted.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// As a request ends, before its record is written: has it kept if it holds late objects and there
/// is room, and otherwise says in its error that there is none. It needs the books' mutex.
void keep_if_late(const Books& books, LiveRequest& request, Ended& ended);

/// Deletes the objects of a kept request, which then counts as cancelled.
void delete_late(Books& books, RequestId id, Reply<RequestSummary> reply);

}  // namespace sakia::impl
