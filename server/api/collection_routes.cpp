#include "buckets/collections/lines/row_lines.hpp"
#include "buckets/collections/table.hpp"
#include "server/api/bodies.hpp"
#include "server/api/routes.hpp"

namespace sakia::impl::routes {
namespace {

Reply<std::string> typed_reply(const Responder& responder, const char* type) {
  return reply_to<std::string>(
      responder, [type](std::string body) { return typed_response(200, type, std::move(body)); });
}

class SnapshotSource final : public BodySource {
 public:
  SnapshotSource(std::shared_ptr<RowSnapshot> snapshot, Duration lag)
      : snapshot_{std::move(snapshot)}, lag_{lag} {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }

  std::string_view next() override {
    constexpr std::size_t piece_size = 64 * limits::kib;
    std::vector<Row> rows;
    for (std::size_t size = 0; size < piece_size && next_ < snapshot_->rows.size();) {
      const auto [key, value, expires] = snapshot_->rows[next_++];
      rows.push_back({std::string{key}, std::make_shared<const std::string>(value), {}, expires});
      size += sizeof(Row) + rows.back().size();
    }
    move_expiries(rows, lag_);
    return piece_ = to_lines(rows);
  }

 private:
  const std::shared_ptr<RowSnapshot> snapshot_;
  const Duration lag_;
  std::size_t next_ = 0;
  std::string piece_;
};

void export_rows(const Routed& call, std::string prefix) {
  const auto respond =
      [lag = call.backend.service.clock_lag()](std::shared_ptr<RowSnapshot> snapshot) {
        HttpResponse response = typed_response(200, "application/x-ndjson");
        response.source = std::make_unique<SnapshotSource>(std::move(snapshot), lag);
        return response;
      };
  call.backend.service.export_rows(call.names[0], call.names[1], std::move(prefix),
                                   reply_to<std::shared_ptr<RowSnapshot>>(call.responder, respond));
}

}  // namespace

void list_rows(const Routed& call) {
  RowQuery query{.limit = call.query.number("limit", 1, most_listed).value_or(most_listed)};
  if (const std::string* prefix = call.query.find("prefix")) query.prefix = *prefix;
  if (const std::string* after = call.query.find("after")) query.after = *after;
  if (!query.after && call.query.find("limit") == nullptr) {
    return export_rows(call, std::move(query.prefix));
  }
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
  Service& service = call.backend.service;
  BodyFormat format{call.request, call.query};
  format.kind = BodyFormat::Kind::plain;
  Answer<AdmittedInput> admitted = service.admit_import(call.names[0], call.names[1]);
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) {
    return call.responder.send(problem(*refusal));
  }
  call.responder.read_body(read_objects(
      std::move(format), std::get<AdmittedInput>(std::move(admitted)),
      [&service, collection = call.names[1], reply = no_content_reply(call.responder)](
          AdmittedInput body) { service.import_rows(collection, std::move(body), reply); }));
}

}  // namespace sakia::impl::routes
