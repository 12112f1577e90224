// Requests that run by the store and are not in the node, because their code is not loaded.
#pragma once

#include "server/books.hpp"

namespace sakia::impl {

/// Why such a request waits. Empty if it is only about to start. It needs the books' mutex.
std::string why_waiting(const Books& books, const RequestHead& head);

/// Stores its end, from which it can be retried. Returns false if it had ended. It blocks, and
/// nothing may resume the request meanwhile.
bool end_stored_request(Books& books, ServedApp& app, RequestId id, RequestState state,
                        std::string error);

/// Cancels the request, if it waits for its code. It blocks, and takes `Books::admin_mutex`.
void cancel_if_waiting(Books& books, AppStorage& storage, RequestId id);

/// Fails the requests on which a plug-in has crashed the server. Call it before they are resumed.
void fail_crashed_requests(Books& books, ServedApp& app);

}  // namespace sakia::impl
