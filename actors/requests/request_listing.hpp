#pragma once

#include "actors/requests/live_request_table.hpp"

#include <vector>

namespace sakia::impl {

/// The newest requests that pass the filter, from memory and from the store. `others` are what
/// `list_unstored` has given at followers.
Async<RequestPage> list_requests(const ServiceContext& context, const AppTable& apps,
                                 const LiveRequestTable& requests, RequestFilter filter,
                                 std::vector<RequestHead> others);

/// Those that a page may need of what only this shard's memory has. None for a wrong filter.
std::vector<RequestHead> list_unstored(const ServiceContext& context, const ServedApp& app,
                                       const LiveRequestTable& requests,
                                       const RequestFilter& filter);

}  // namespace sakia::impl
