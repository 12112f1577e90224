#include "server/program/shard_router.hpp"

#include "core/text.hpp"
#include "server/edge/responses.hpp"

namespace sakia::impl {

bool ShardRouter::moves_to(std::size_t shard, const Responder& responder) const {
  if (shard == service_.shard_index()) return false;
  if (!responder.move_to(shard)) throw HttpError{503, server_is_stopping().detail};
  return true;
}

bool ShardRouter::moves_call(std::string_view app, const HttpRequest& request,
                             const Responder& responder) const {
  if (port_->size() == 1) return false;
  if (!service_.is_spread(app)) return moves_to(0, responder);
  if (request.moves > 0) return false;
  const std::size_t idlest = port_->least_loaded();
  return port_->load_of(service_.shard_index()) > port_->load_of(idlest) + 1 &&
         responder.move_to(idlest);
}

void ApiRouter::on_request(const HttpRequest& request, const Responder& responder) {
  const FoundRoute found = find_route(request);
  if (found.needs_token) api_.check_token(request);
  if (!moves(found, request, responder)) api_.serve(found, request, responder);
}

bool ApiRouter::moves(const FoundRoute& found, const HttpRequest& request,
                      const Responder& responder) const {
  if (found.route == nullptr || service_.shard_count() == 1) return false;
  const auto handle = found.route->handle;
  if (handle == routes::health) return false;
  if (handle == routes::call_app || handle == routes::put_into_app) {
    const std::string app = percent_decoded(found.names[0]);
    if (handle == routes::put_into_app &&
        service_.keeps_puts(app, percent_decoded(found.names[1]))) {
      return moves_to(0, responder);
    }
    return moves_call(app, request, responder);
  }
  if (!found.route->path.starts_with("/v1/requests/{id}")) return moves_to(0, responder);

  const RequestId id = request_named(percent_decoded(found.names[0]));
  if (request.moves == 0 && moves_to(service_.shard_of(id), responder)) return true;
  auto holds = &Service::holds;
  if (handle == routes::retry) holds = &Service::holds_for_retry;
  if (handle == routes::follow_events) holds = &Service::holds_events;
  return !(service_.*holds)(id) && moves_to(0, responder);
}

void EdgeRouter::on_request(const HttpRequest& request, const Responder& responder) {
  const Arrival arrival{request, {request.client, request.has_tls}};
  const auto app = service_.app_at(arrival.host, request.method, arrival.path.segments);
  if (!app) return responder.send(plain_error(404));
  if (!moves_call(*app, request, responder)) edge_.serve(arrival, *app, responder);
}

}  // namespace sakia::impl
