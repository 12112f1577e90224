#include "server/api/api.hpp"

#include "core/log.hpp"
#include "core/text.hpp"

namespace sakia::impl {
namespace {

using namespace routes;

constexpr auto table = std::to_array<ApiRoute>({
    {"POST", "/v1/apps/{app}/call", call_app,
     "entry async timeout param.NAME key group event_time"},
    {"POST", "/v1/apps/{app}/buckets/{bucket}", put_into_app,
     "delay timeout param.NAME key group event_time"},
    {"GET", "/v1/apps", list_apps},
    {"PUT", "/v1/apps/{app}", deploy, "percent watch"},
    {"POST", "/v1/apps/{app}/promote", promote, "percent watch"},
    {"POST", "/v1/apps/{app}/rollback", roll_back},
    {"GET", "/v1/apps/{app}", describe_app},
    {"PATCH", "/v1/apps/{app}", pause_app},
    {"DELETE", "/v1/apps/{app}", delete_app},
    {"POST", "/v1/apps/{app}/drain", drain_app, "timeout"},
    {"GET", "/v1/apps/{app}/triggers", list_triggers},
    {"PATCH", "/v1/apps/{app}/triggers/{trigger}", pause_trigger},
    {"DELETE", "/v1/apps/{app}/triggers/{trigger}", delete_trigger},
    {"GET", "/v1/apps/{app}/collections/{collection}", list_rows, "prefix after limit"},
    {"POST", "/v1/apps/{app}/collections/{collection}", import_rows},
    {"GET", "/v1/apps/{app}/collections/{collection}/value", get_value, "key"},
    {"GET", "/v1/secrets", list_secrets, "app"},
    {"PUT", "/v1/secrets/{app}/{secret}", set_secret},
    {"DELETE", "/v1/secrets/{app}/{secret}", delete_secret},
    {"GET", "/v1/requests", list_requests, "app state limit before"},
    {"GET", "/v1/requests/{id}", describe_request, "wait"},
    {"DELETE", "/v1/requests/{id}", cancel},
    {"GET", "/v1/requests/{id}/result", get_result, "wait"},
    {"GET", "/v1/requests/{id}/events", follow_events},
    {"POST", "/v1/requests/{id}/retry", retry, "timeout"},
    {"POST", "/v1/requests/{id}/buckets/{bucket}", put_into_request, "key group event_time"},
    {"GET", "/v1/logs", logs, "app request after limit wait"},
    {"GET", "/v1/status", status},
    {"GET", "/v1/backup", backup},
    {"GET", "/v1/openapi.json", openapi},
    {"GET", "/metrics", metrics},
    {"GET", "/healthz", health},
    {"GET", "/", dashboard},
    {"GET", "/dashboard/{file}", dashboard},
});

/// Only names are percent-decoded, so no other spelling of a path reaches its route.
bool needs_token(std::string_view path) {
  return path == "/v1" || path.starts_with("/v1/") || path == "/metrics";
}

using Names = std::array<std::string_view, 2>;

std::optional<Names> match(std::string_view pattern, std::string_view path) {
  Names names;
  for (std::string_view& name : names) {
    const std::size_t brace = pattern.find('{');
    if (brace == std::string_view::npos) break;
    if (!path.starts_with(pattern.substr(0, brace))) return std::nullopt;
    name = path.substr(brace, path.find('/', brace) - brace);
    if (name.empty()) return std::nullopt;
    path.remove_prefix(brace + name.size());
    pattern.remove_prefix(pattern.find('}') + 1);
  }
  return pattern == path ? std::optional{names} : std::nullopt;
}

HttpResponse refuse_route(std::string_view method, std::string_view path) {
  std::string allowed;
  for (const ApiRoute& route : table) {
    if (!match(route.path, path)) continue;
    allowed.append(allowed.empty() ? "" : ", ").append(route.method);
    if (route.method == "GET") allowed += ", HEAD";
  }
  if (allowed.empty()) {
    return problem(404, "there is no route " + quote(path) + "; /v1/openapi.json lists them");
  }
  HttpResponse response =
      problem(405, quote(path) + " takes " + allowed + ", not " + quote(method));
  response.add_field("Allow", allowed);
  return response;
}

}  // namespace

HttpResponse problem(const std::exception& error) {
  if (const auto* refused = dynamic_cast<const Refused*>(&error))
    return problem(refused->refusal());
  if (dynamic_cast<const UsageError*>(&error) != nullptr) return problem(400, error.what());
  if (const auto* http = dynamic_cast<const HttpError*>(&error)) {
    HttpResponse response = problem(http->status(), error.what());
    if (response.status == 401) response.add_field("WWW-Authenticate", R"(Bearer realm="sakia")");
    return response;
  }
  log(LogLevel::error, std::string{"an HTTP request failed: "} + error.what());
  return problem(500, error.what());
}

void Api::check_token(const HttpRequest& request) const {
  const auto authorization = request.field("Authorization");
  if (authorization && token_.admits(*authorization)) return;
  throw HttpError{401, std::string{authorization ? "the token is wrong" : "the token is missing"} +
                           "; send \"Authorization: Bearer TOKEN\" with the server's SAKIA_TOKEN, "
                           "or else with what the file \"token\" in its data folder holds"};
}

FoundRoute find_route(const HttpRequest& request) {
  FoundRoute found{.query = split_target(request.target).rest};
  found.path = take_until(found.query, '?');
  if (found.path.empty()) found.path = "/";
  found.needs_token = needs_token(found.path);
  const std::string_view method = request.method == "HEAD" ? "GET" : request.method;
  for (const ApiRoute& route : table) {
    const auto names = route.method == method ? match(route.path, found.path) : std::nullopt;
    if (!names) continue;
    found.route = &route;
    found.names = *names;
    break;
  }
  return found;
}

void Api::serve(const FoundRoute& found, const HttpRequest& request,
                const Responder& responder) const {
  if (found.route == nullptr) return responder.send(refuse_route(request.method, found.path));
  // Browsers and probes add queries of their own.
  const std::string_view query = found.needs_token ? found.query : "";
  found.route->handle({backend_,
                       request,
                       responder,
                       {percent_decoded(found.names[0]), percent_decoded(found.names[1])},
                       {query, found.route->query_keys}});
}

}  // namespace sakia::impl
