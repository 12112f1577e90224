#include "server/gateway/gateway.hpp"

#include "actors/partitions/traffic_meter.hpp"
#include "core/text.hpp"
#include "server/api/detour.hpp"
#include "server/gateway/forwarded_call.hpp"
#include "server/gateway/scatter_gather.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration tick_time = std::chrono::milliseconds{20};

// Bodies of up to these sizes are kept for another try.
constexpr std::size_t kept_when_passed = 256 * limits::kib;
constexpr std::size_t kept_when_served = detour_body_size;

ProxiedRequest for_coordinator(const Destination& destination, const HttpRequest& request,
                               std::size_t most_kept) {
  if (!destination.edge_request.empty())
    return {request, most_kept, {incarnation_field, edge_request_field}};
  return {
      request, most_kept, {"Authorization", incarnation_field, edge_request_field, detour_field}};
}

}  // namespace

/// Passes a call on after all, if its app turns out not to be served here.
class Gateway::Fallback final : public ResponseInterceptor {
 public:
  Fallback(Gateway& gateway, Destination destination, const HttpRequest& request)
      : gateway_{gateway},
        destination_{std::move(destination)},
        request_{for_coordinator(destination_, request, kept_when_served)} {}

  void on_body(std::string_view piece) override { request_.keep(piece); }

  bool takes_over(const HttpResponse& response, const Responder& responder) override {
    if (response.status != static_cast<int>(Refusal::Kind::moved)) return false;
    if (request_.is_at_hand) {
      request_.most_kept = kept_when_passed;
      destination_.take_detour(response.field(holder_field));
      gateway_.pass_on(std::move(destination_), std::move(request_), responder);
    } else {
      responder.send(destination_.explain(
          problem(503, "the app " + quote(*destination_.app) +
                           " has moved to another node; send the call again")));
    }
    return true;
  }

 private:
  Gateway& gateway_;
  Destination destination_;
  ProxiedRequest request_;
};

Gateway::Gateway(Loop& loop, const Api& api, Edge& edge, const Directory& directory,
                 PartitionCaller& partitions, GatewayCounters& counts,
                 std::optional<TlsContext> tls)
    : loop_{loop},
      api_{api},
      edge_{edge},
      partitions_{partitions},
      self_{directory.self()},
      client_{loop},
      nodes_{directory, client_, std::move(tls), &counts} {
  loop_.add(ticker_);
}

void Gateway::on_request(const HttpRequest& request, const Responder& responder) {
  const FoundRoute found = find_route(request);
  if (found.needs_token) api_.check_token(request);
  if (is_stopping_) throw HttpError{503, "the server is stopping"};
  if (!self_.is_gateway) return serve_without_role(found, request, responder);
  if (found.route == nullptr || !found.needs_token) return api_.serve(found, request, responder);

  if (auto destination = destination_of(found, request)) {
    if (destination->request) destination->app = nodes_.directory.app_of(*destination->request);
    const bool is_call = found.route->handle == routes::call_app;
    if (const auto sign =
            is_call ? api_.backend().service.routing_table(*destination->app) : nullptr) {
      const Query query{found.query, found.route->query_keys};
      const NodeId target = steer(*sign, sign->entry_named(query.text("entry").value_or("")));
      if (!query.flag("async") && !request.field("Idempotency-Key")) destination->shortcut = target;
    }
    if (!lead(std::move(*destination), request, responder)) return;
  } else if (auto cluster_query = cluster_query_for(found)) {
    // Until it has joined, it would show an empty cluster.
    if (nodes_.directory.view()->members.empty()) {
      throw HttpError{503, api_.backend().service.unhealthy_reason()};
    }
    return add(std::make_shared<ScatterGather>(nodes_, api_.backend().reporter,
                                               std::move(cluster_query), responder));
  }
  api_.serve(found, request, responder);
}

void Gateway::on_edge_request(const HttpRequest& request, const Responder& responder) {
  if (is_stopping_) return responder.send(plain_error(503));
  const Arrival arrival{request, {request.client, request.has_tls}};
  const Directory& directory = nodes_.directory;
  const auto view = directory.view();
  const auto app = directory.app_at(arrival.host, request.method, arrival.path.segments);
  if (!app) return responder.send(plain_error(view->members.empty() ? 503 : 404));

  const auto facts = view->facts.find(*app);
  const bool is_harmless = is_idempotent(request.method) && facts != view->facts.end() &&
                           facts->second.repeats_by_method;
  Destination destination{.app = app,
                          .repeat = is_harmless ? Repeat::is_harmless : Repeat::may_do_harm};
  destination.is_new_call = true;
  destination.edge_request = (request.has_tls ? "https " : "http ") + std::string{request.client} +
                             " " + percent_encoded(*app);
  if (const auto sign = api_.backend().service.routing_table(*app)) {
    const auto* route =
        sign->endpoint->routes->find(arrival.host, request.method, arrival.path.segments);
    // What only goes to the origin needs no data.
    destination.shortcut = route == nullptr ? NodeId{self_.incarnation}
                                            : steer(*sign, sign->entry_named(route->spec.run));
  }
  if (lead(std::move(destination), request, responder)) edge_.serve(arrival, *app, responder);
}

NodeId Gateway::steer(const RoutingTable& sign, std::optional<FunctionIndex> entry) {
  if (!entry) return {};
  ++sign.endpoint->tallies[*entry].arrived;
  return sign.targets[*entry];
}

bool Gateway::lead(Destination destination, const HttpRequest& request,
                   const Responder& responder) {
  if (destination.shortcut == NodeId{self_.incarnation} || comes_first(destination)) {
    destination.shortcut = {};
    responder.intercept(std::make_unique<Fallback>(*this, std::move(destination), request));
    return true;
  }
  ProxiedRequest passed = for_coordinator(destination, request, kept_when_passed);
  pass_on(std::move(destination), std::move(passed), responder);
  return false;
}

void Gateway::serve_without_role(const FoundRoute& found, const HttpRequest& request,
                                 const Responder& responder) const {
  if (found.path == "/healthz" || found.path == "/metrics" || found.path == "/v1/status") {
    return api_.serve(found, request, responder);
  }
  throw HttpError{421, "the node " + quote(self_.name) +
                           " is no gateway, and answers only /healthz, /metrics and /v1/status; "
                           "call a node that has that role"};
}

std::unique_ptr<ClusterQuery> Gateway::cluster_query_for(const FoundRoute& found) const {
  const auto handle = found.route->handle;
  const Query query{found.query, found.route->query_keys};
  if (handle == routes::status) return query_status({api_.backend().service.status(), facts()});
  if (handle == routes::list_apps) return query_apps();
  if (handle == routes::list_requests) return query_requests(request_filter_in(query));
  if (handle != routes::logs) return nullptr;
  return query_logs(log_query_in(query), query.parsed("after", LogCursor::parse),
                    query.duration("wait"));
}

bool Gateway::comes_first(Destination& destination) {
  if (!destination.app) return false;
  const std::string& app = *destination.app;
  const auto view = nodes_.directory.view();
  if (const Member* holder =
          destination.request ? find_holder(*view, app, *destination.request) : nullptr) {
    if (holder->incarnation != self_.incarnation) return false;
    destination.skips_holder = true;
    return api_.backend().service.holds(*destination.request);
  }
  const auto owner = view->owners.find(app);
  if (owner != view->owners.end() && owner->second.is(self_)) return true;
  if (!destination.is_new_call) return false;
  const auto facts = view->facts.find(app);
  return facts != view->facts.end() && facts->second.is_spread &&
         takes_spread_call(*view, destination);
}

bool Gateway::takes_spread_call(const ClusterView& view, Destination& destination) {
  const std::string& app = *destination.app;
  Service& service = api_.backend().service;
  const bool is_busy = service.traffic().count(app, uptime());
  if (self_.is_coordinator) return service.follows(app);
  if (is_busy) partitions_.invite(app);
  const std::vector<const FollowerClaim*> followers = view.followers_of(app);
  // Steps of the golden ratio, so that apps whose calls alternate are each spread evenly.
  turn_ += 0x9e3779b9;
  const std::size_t place = (std::uint64_t{turn_} * (followers.size() + 1)) >> 32;
  if (place < followers.size()) destination.shortcut = NodeId{followers[place]->incarnation};
  return false;
}

void Gateway::pass_on(Destination destination, ProxiedRequest request, const Responder& responder) {
  const auto forwarded_call = std::make_shared<ForwardedCall>(nodes_, std::move(destination),
                                                              std::move(request), responder);
  add(forwarded_call);
  forwarded_call->begin();
}

void Gateway::add(std::shared_ptr<GatewayCall> gateway_call) {
  if (gateway_calls_.empty()) ticker_.alarm = loop_.now() + tick_time;
  gateway_calls_.push_back(std::move(gateway_call));
}

NodeFacts Gateway::facts() const {
  const Member self = nodes_.directory.self();
  return {self.name, roles_of(self), self.is_draining,
          self.is_gateway ? std::optional{nodes_.counts->read()} : std::nullopt, self.position};
}

void Gateway::tick() {
  const Duration now = uptime();
  const auto former = std::exchange(view_, nodes_.directory.view());
  std::erase_if(gateway_calls_,
                [](const auto& gateway_call) { return gateway_call->is_finished(); });
  for (const auto& gateway_call : gateway_calls_)
    gateway_call->tick(now, view_ != former ? view_.get() : nullptr);
  if (!gateway_calls_.empty()) ticker_.alarm = loop_.now() + tick_time;
}

bool Gateway::has_stopped() const {
  return is_stopping_ && std::ranges::none_of(gateway_calls_, &GatewayCall::is_worth_waiting_for);
}

void Gateway::give_up() {
  for (const auto& gateway_call : gateway_calls_) gateway_call->give_up();
}

}  // namespace sakia::impl
