#include "server/api/bodies.hpp"
#include "server/api/routes.hpp"

namespace sakia::impl::routes {
namespace {

/// Linux allows a variable 128 KiB.
constexpr std::size_t most_secret_size = 64 * limits::kib;

}  // namespace

void list_secrets(const Routed& call) {
  const Service& service = call.backend.service;
  call.responder.send(to_response(service.secrets(call.query.text("app")), service.secret_key()));
}

void set_secret(const Routed& call) {
  call.responder.read_body(read_whole_body(
      most_secret_size, [&service = call.backend.service, names = call.names,
                         reply = no_content_reply(call.responder)](std::string_view value) {
        service.set_secret({names[0], names[1]}, std::string{value}, reply);
      }));
}

void delete_secret(const Routed& call) {
  call.backend.service.delete_secret({call.names[0], call.names[1]},
                                     no_content_reply(call.responder));
}

}  // namespace sakia::impl::routes
