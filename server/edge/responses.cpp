#include "server/edge/responses.hpp"

#include "net/http/content_coding.hpp"
#include "server/api/bodies.hpp"

namespace sakia::impl {
namespace {

/// Stands for the body in an answer to HEAD.
class OmittedBody final : public BodySource {
 public:
  explicit OmittedBody(std::optional<std::uint64_t> size) : size_{size} {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return size_; }
  std::string_view next() override { return {}; }

 private:
  std::optional<std::uint64_t> size_;
};

/// HTTP clients decode a body and leave its Content-Encoding, which a function may then copy.
void erase_false_encoding(HttpResponse& response, const std::vector<ObjectPtr>& body) {
  const std::string codings = response.field("Content-Encoding");
  if (codings.empty() || response.status == 206) return;
  std::string sample;
  for (const ObjectPtr& part : body) {
    sample += part->payload().bytes().substr(0, coding_sample_size - sample.size());
  }
  if (!may_be_encoded(sample, codings)) response.erase_fields({"Content-Encoding"});
}

}  // namespace

bool is_partial(const HttpResponse& response) {
  return response.status == 206 || response.status == 226 ||
         (response.status == 200 && !response.field("Content-Range").empty());
}

bool is_encoded(const HttpResponse& response) {
  return !content_codings(response.field("Content-Encoding")).empty();
}

void make_whole(HttpResponse& response, std::uint64_t most) {
  response.body =
      decode_content(std::move(response.body), response.field("Content-Encoding"), most);
  response.erase_fields({"Content-Encoding", "Accept-Ranges", "Content-MD5", "Digest",
                         "Content-Digest", "Repr-Digest"});
}

HttpResponse visitor_response(Verdict verdict, std::optional<HttpResponse> of_origin,
                              bool is_head_request) {
  const bool has_own_body = !of_origin || verdict.replaces_body;
  HttpResponse response = of_origin ? std::move(*of_origin) : HttpResponse{};
  if (verdict.response) {
    response.status = verdict.response->status;
    response.fields = std::move(verdict.response->fields);
    response.has_date = verdict.response->has_date;
  }
  if (!has_own_body) return response;
  response.body.clear();
  erase_false_encoding(response, verdict.body);
  response.source = body_of(std::move(verdict.body));
  // The length must be that of the body which a GET would get, or else be left out.
  if (is_head_request && response.source->size() == 0) {
    response.source = std::make_unique<OmittedBody>(verdict.stated_size);
  }
  return response;
}

}  // namespace sakia::impl
