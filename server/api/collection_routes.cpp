#include "server/api/bodies.hpp"
#include "server/api/routes.hpp"

namespace sakia::impl::routes {
namespace {

Reply<std::string> typed_reply(const Responder& responder, const char* type) {
  return reply_to<std::string>(
      responder, [type](std::string body) { return typed_response(200, type, std::move(body)); });
}

}  // namespace

void list_rows(const Routed& call) {
  RowQuery query{.limit = call.query.number("limit", 1, most_listed).value_or(most_listed)};
  if (const std::string* prefix = call.query.find("prefix")) query.prefix = *prefix;
  if (const std::string* after = call.query.find("after")) query.after = *after;
  call.backend.service.list_rows(call.names[0], call.names[1], std::move(query),
                                 typed_reply(call.responder, "application/x-ndjson"));
}

void get_value(const Routed& call) {
  const std::string* key = call.query.find("key");
  if (key == nullptr) throw UsageError{"the query must have a key, as in ?key=NAME"};
  call.backend.service.get_value(call.names[0], call.names[1], *key,
                                 typed_reply(call.responder, "application/octet-stream"));
}

void import_rows(const Routed& call) {
  const auto take = [&service = call.backend.service, names = call.names,
                     reply = no_content_reply(call.responder)](std::string_view body) {
    service.import_rows(names[0], names[1], std::string{body}, reply);
  };
  call.responder.read_body(read_whole_body(limits::import_size, take));
}

}  // namespace sakia::impl::routes
