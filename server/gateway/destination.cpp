#include "server/gateway/destination.hpp"

#include "server/edge/heads.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace sakia::impl {
namespace {

/// A second deletion would change nothing either, but would be answered 404.
Repeat repeat_of(const ApiRoute& route, const HttpRequest& request) {
  using namespace routes;
  const auto is_among = [&](std::initializer_list<void (*)(const Routed&)> handlers) {
    return std::ranges::find(handlers, route.handle) != handlers.end();
  };
  if (is_among({call_app, put_into_app, put_into_request})) {
    return request.field("Idempotency-Key") ? Repeat::is_harmless : Repeat::starts_another;
  }
  const bool is_harmless =
      route.method == "GET" || is_among({deploy, pause_app, pause_trigger, drain_app, cancel});
  return is_harmless ? Repeat::is_harmless : Repeat::may_do_harm;
}

}  // namespace

HttpResponse Destination::explain(HttpResponse problem) const {
  return edge_request.empty() ? std::move(problem) : plain_error(problem.status);
}

void Destination::take_detour(std::string_view holder) {
  std::uint64_t node = 0;
  std::from_chars(holder.data(), holder.data() + holder.size(), node);
  if (node != 0 && !std::exchange(has_made_detour, true)) shortcut = NodeId{node};
}

std::optional<Destination> destination_of(const FoundRoute& found, const HttpRequest& request) {
  const ApiRoute& route = *found.route;
  const bool names_app = route.path.starts_with("/v1/apps/{app}");
  if (!names_app && !route.path.starts_with("/v1/requests/{id}")) return std::nullopt;
  Destination destination{.repeat = repeat_of(route, request)};
  destination.is_event_stream = route.handle == routes::follow_events;
  destination.is_new_call =
      route.handle == routes::call_app || route.handle == routes::put_into_app;
  std::string name = percent_decoded(found.names[0]);
  if (names_app) {
    destination.app = std::move(name);
  } else {
    destination.request = request_named(name);
  }
  return destination;
}

}  // namespace sakia::impl
