// Calls that a node serves for an app which another node coordinates.
#pragma once

#include "server/books.hpp"
#include "server/intake_state.hpp"

namespace sakia::impl {

/// Null unless this node has been lent that app.
VersionPtr endpoint_version(const Books& books, std::string_view app);

/// Sets the call's version and share, and returns a refusal or none. It needs the books' mutex.
std::optional<Refusal> admit_edge_request(Books& books, std::string_view app, CallOptions& options,
                                          AdmittedInput::State& call);

/// As `Service::call`, for what that has let in.
std::optional<RequestId> call_edge_request(Books& books, AdmittedInput::State& call,
                                           Reply<RequestResult> reply);

}  // namespace sakia::impl
