#include "server/edge/edge.hpp"

#include "core/log.hpp"
#include "server/edge/edge_request.hpp"

namespace sakia::impl {
namespace {

HttpResponse wrong_method(const std::set<std::string>& methods) {
  std::string list;
  for (const std::string& method : methods) list.append(list.empty() ? "" : ", ") += method;
  HttpResponse response = plain_error(405);
  response.add_field("Allow", list);
  return response;
}

/// Whether it asks that no further server sees it.
bool ends_here(const HttpRequest& request) {
  return (request.method == "OPTIONS" || request.method == "TRACE") &&
         request.field("Max-Forwards") == "0";
}

}  // namespace

Edge::Edge(Loop& loop, Service& service, EdgeSettings settings, OpenVisits& visits)
    : context_{loop, service, std::move(settings)}, visits_{visits} {}

Edge::~Edge() { context_.inbox->close(); }

HttpResponse Edge::explain(const std::exception& error) {
  if (const auto* refused = dynamic_cast<const Refused*>(&error)) {
    return plain_error(public_status(refused->refusal()));
  }
  if (const auto* wrong = dynamic_cast<const HttpError*>(&error)) {
    HttpResponse response = plain_error(wrong->status());
    response.body.append(error.what()) += '\n';
    return response;
  }
  log(LogLevel::error, std::string{"a request at the edge failed: "} + error.what());
  return plain_error(500);
}

void Edge::serve(const Arrival& arrival, const std::string& app, const Responder& responder) {
  if (is_stopping_) return responder.send(plain_error(503));
  Answer<RouteBinding> found = context_.service.binding(app);
  auto* binding = std::get_if<RouteBinding>(&found);
  if (binding == nullptr) return responder.send(plain_error(public_status(std::get<1>(found))));

  const std::string_view method = arrival.request.method;
  RolloutCheck check;
  if (binding->is_watched) {
    check = context_.service.check_rollout(*binding, arrival.host, method, arrival.path.segments,
                                           context_.settings.apps_may_write_files);
  }
  const RouteMap& routes = *binding->routes;
  if (!routes.serves(arrival.host)) return responder.send(plain_error(404));
  const RouteMap::Route* route = routes.find(arrival.host, method, arrival.path.segments);
  if (routes.is_ambiguous(arrival.host, method, arrival.path, route)) {
    throw HttpError{400, "the path can be read in two ways"};
  }
  if (route == nullptr && !routes.origin()) {
    const auto methods = routes.methods_at(arrival.host, arrival.path.segments);
    return responder.send(methods.empty() ? plain_error(404) : wrong_method(methods));
  }
  if (route == nullptr && ends_here(arrival.request)) return responder.send({.status = 204});

  OpenVisits::Count*& open = open_by_app_[app];
  if (open == nullptr) open = &visits_.of(app);
  if (++*open >
      std::min(routes.most_connections().value_or(UINT32_MAX), context_.settings.app_connections)) {
    --*open;
    return responder.send(plain_error(503));
  }
  const auto request = std::make_shared<EdgeRequest>(context_, app, std::move(*binding), route,
                                                     responder, [this](auto& over) { end(over); });
  requests_.emplace(request.get(), request);
  request->begin(arrival, std::move(check));
}

void Edge::end(const EdgeRequest& request) {
  --*open_by_app_.at(request.app());
  requests_.erase(&request);
}

}  // namespace sakia::impl
