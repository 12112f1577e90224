// Keeps a response's head true to its body, on its way to a function and from one. No clock, thread
// or socket.
#pragma once

#include "server/edge/heads.hpp"

namespace sakia::impl {

// These are for an origin's response whose `body` has been gathered for a function.

/// Whether it has only a range of the body, or a difference from another.
bool is_partial(const HttpResponse& response);
/// If so, `make_whole` may take long.
bool is_encoded(const HttpResponse& response);
/// Decodes its body, and erases the headers that offer or describe the origin's own bytes. Throws
/// `Error`, as `decode_content` does.
void make_whole(HttpResponse& response, std::uint64_t most);

/// What the visitor gets for a verdict that answers. `of_origin` is what `on_response` was given.
HttpResponse visitor_response(Verdict verdict, std::optional<HttpResponse> of_origin,
                              bool is_head_request);

}  // namespace sakia::impl
