#pragma once

#include "actors/requests/live_request_table.hpp"

#include <string>

namespace sakia::impl {

/// The newest requests that pass the filter, from memory and from the store.
Async<RequestPage> list_requests(const ServiceContext& context, const AppTable& apps,
                                 const LiveRequestTable& requests, RequestFilter filter);

}  // namespace sakia::impl
