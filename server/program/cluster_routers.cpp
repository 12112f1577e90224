#include "server/program/cluster_routers.hpp"

#include "server/gateway/remote_child_host.hpp"

#include <algorithm>
#include <string>

namespace sakia::impl {
namespace {

/// Whether any shard of the node may answer a call of that app.
bool may_serve(Service& service, const Directory& directory, NodeId self, const std::string& app) {
  if (service.is_spread(app) || service.has_routing_table(app)) return true;
  const auto view = directory.view();
  const auto owner = view->owners.find(app);
  if (owner != view->owners.end() && NodeId{owner->second.incarnation} == self) return true;
  return std::ranges::any_of(view->followers_of(app), [self](const FollowerClaim* claim) {
    return NodeId{claim->incarnation} == self;
  });
}

}  // namespace

void GatewayRouter::on_request(const HttpRequest& request, const Responder& responder) {
  if (service_.shard_count() > 1) {
    const FoundRoute found = find_route(request);
    if (found.needs_token) api_.check_token(request);
    if (!is_only_passed_on(found, request) && moves(found, request, responder)) return;
  }
  gateway_.on_request(request, responder);
}

bool GatewayRouter::is_only_passed_on(const FoundRoute& found, const HttpRequest& request) const {
  const auto destination = found.route != nullptr ? destination_of(found, request) : std::nullopt;
  // The app may come here at any moment, and only the first shard could answer the others then.
  if (!destination || !(destination->is_new_call || destination->request)) return false;
  const auto app =
      destination->request ? directory_.app_of(*destination->request) : destination->app;
  return !app || !may_serve(service_, directory_, self_, *app);
}

void VisitorRouter::on_request(const HttpRequest& request, const Responder& responder) {
  if (service_.shard_count() > 1) {
    const Arrival arrival{request, {request.client, request.has_tls}};
    const auto app = directory_.app_at(arrival.host, request.method, arrival.path.segments);
    if (app && may_serve(service_, directory_, self_, *app) &&
        moves_call(*app, request, responder)) {
      return;
    }
  }
  gateway_.visitors().on_request(request, responder);
}

void CallsRouter::on_request(const HttpRequest& request, const Responder& responder) {
  if (service_.shard_count() > 1) {
    calls_.check_caller(request);
    if (moves_any(request, responder)) return;
  }
  calls_.on_request(request, responder);
}

bool CallsRouter::moves_any(const HttpRequest& request, const Responder& responder) const {
  if (const auto app = CallsPort::visited_app(request)) return moves_call(*app, request, responder);
  const FoundRoute found = find_route(request);
  if (found.route != nullptr) return moves(found, request, responder);
  if (const auto parent = parent_asked_for(found, request)) {
    if (request.moves == 0 && moves_to(service_.shard_of(*parent), responder)) return true;
    if (service_.holds(*parent)) return false;
  }
  return moves_to(0, responder);
}

}  // namespace sakia::impl
