// Objects in the bodies of requests and responses.
#pragma once

#include "actors/apps/records.hpp"
#include "actors/requests/admitted_input.hpp"
#include "core/limits.hpp"
#include "net/http/http_message.hpp"
#include "net/http/object_stream.hpp"
#include "server/api/query.hpp"

#include <functional>
#include <memory>
#include <string>

namespace sakia::impl {

/// What a request's head says of the objects in its body.
struct BodyFormat {
  enum class Kind { plain, json, msgpack, multipart, objects };

  /// Throws `UsageError` or `HttpError`.
  BodyFormat(const HttpRequest& request, const Query& query);

  [[nodiscard]] bool is_one_object() const { return kind < Kind::multipart; }

  Kind kind = Kind::plain;
  ObjectHead head;            ///< Of the one object.
  std::string content_type;   ///< For `multipart`.
  bool numbers_files = true;  ///< Of `multipart`, so that no two files share a key.
};

/// Writes a body's objects into `admitted_input` as they come, and then hands that to `done`.
/// Throws `UsageError` for a format that it cannot read.
std::unique_ptr<BodyReader> read_objects(BodyFormat format, AdmittedInput admitted_input,
                                         std::function<void(AdmittedInput)> done);

/// Gathers a body of up to `most` bytes.
std::unique_ptr<BodyReader> read_whole_body(std::size_t most,
                                            std::function<void(std::string_view)> done);
inline std::unique_ptr<BodyReader> read_small_body(std::function<void(std::string_view)> done) {
  return read_whole_body(4 * limits::kib, std::move(done));
}

enum class ResultFormat { bytes, objects };

ResultFormat accepted_format(const HttpRequest& request);

/// Their bytes, one after the other.
std::unique_ptr<BodySource> body_of(std::vector<ObjectPtr> replies);

/// For a request that has ended: its replies, or its problem.
HttpResponse result_response(RequestResult result, ResultFormat format);

}  // namespace sakia::impl
