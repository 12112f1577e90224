#pragma once

#include "server/api/api.hpp"
#include "server/gateway/retry_backoff.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A call that one app's home answers, or one of its followers.
struct Destination {
  /// What its caller is told of a problem. The public learn only its status.
  [[nodiscard]] HttpResponse explain(HttpResponse problem) const;
  /// Takes the value of a `holder_field`, or an empty one. A call makes at most one detour.
  void take_detour(std::string_view holder);

  std::optional<RequestId> request;  ///< If its path names one.
  std::optional<std::string> app;    ///< Unknown at first for a request.
  Repeat repeat = Repeat::may_do_harm;
  std::string edge_request{};  ///< For a request at the edge: the value of `edge_request_field`.
  bool is_new_call = false;    ///< It starts a request, so any partition may take it.
  /// The node that is tried first, since the call's collections are there or it is a follower's
  /// turn.
  NodeId shortcut{};
  bool has_made_detour = false;
  bool skips_holder = false;  ///< For the next try, since the request's holder has turned it down.
  bool is_event_stream = false;  ///< It has no end in sight, and its client can go on elsewhere.
};

/// None for a route that is about no one app. Throws as the route would for a wrong name.
std::optional<Destination> destination_of(const FoundRoute& found, const HttpRequest& request);

}  // namespace sakia::impl
