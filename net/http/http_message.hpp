// HTTP requests and responses, as a server's handler sees them.
#pragma once

#include <sakia/error.hpp>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// A request is refused with that status.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& detail) : Error{detail}, status_{status} {}

  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

/// A request's head. Its views are valid during the call that gives it.
struct HttpRequest {
  struct Field {
    std::string_view name;
    std::string_view value;
  };

  /// The value of a field that may be given once. Throws `HttpError` if it is repeated.
  [[nodiscard]] std::optional<std::string_view> field(std::string_view name) const;

  std::string_view method;
  std::string_view target;
  std::vector<Field> fields;
  std::optional<std::uint64_t> body_size;  ///< Unknown if it is chunked.
  bool is_version_1_0 = false;
  bool keeps_alive = false;
  bool expects_continue = false;
  std::string_view client;  ///< Its address, with no port.
  bool has_tls = false;
  std::uint32_t moves = 0;  ///< How often `Responder::move_to` has moved it.
};

/// Takes a request's body as it arrives. What it throws refuses the request.
class BodyReader {
 public:
  virtual ~BodyReader() = default;

  virtual void feed(std::string_view bytes) = 0;
  /// Not called unless all of the body has come.
  virtual void finish() = 0;
  /// While it is, no more is read from the client. `Responder::resume` has it asked again.
  [[nodiscard]] virtual bool is_full() const { return false; }
};

/// A response's body, which is sent from where it lies.
class BodySource {
 public:
  enum class Flow {
    ready,
    waiting,  ///< `Responder::resume` has it asked again.
    broken,   ///< The connection is reset, so that the client does not take a part for the whole.
  };

  virtual ~BodySource() = default;

  /// With none, it is sent in chunks.
  [[nodiscard]] virtual std::optional<std::uint64_t> size() const = 0;
  [[nodiscard]] virtual Flow flow() const { return Flow::ready; }
  /// Only when ready: the next piece, valid until the next call. Empty at the end, and only then.
  virtual std::string_view next() = 0;
};

struct HttpResponse {
  /// Throws `Error` if the value would end its line.
  void add_field(std::string_view name, std::string_view value);
  /// The values of all its fields of that name, as one list.
  [[nodiscard]] std::string field(std::string_view name) const;
  void erase_fields(std::initializer_list<std::string_view> names);

  int status = 200;
  std::string fields;  ///< Whole lines. The server adds the body's framing, Connection and Date.
  std::string body;
  std::unique_ptr<BodySource> source;  ///< Follows `body`.
  bool has_date = false;               ///< Among its fields.
};

/// Whether making such a request twice does what making it once does.
bool is_idempotent(std::string_view method);

/// For ASCII.
bool equal_ignoring_case(std::string_view left, std::string_view right);
bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names);

/// Without spaces and tabs at either end.
std::string_view trimmed(std::string_view text);

/// What stands before the parameters in a value such as `text/plain; charset=utf-8`.
std::string_view without_parameters(std::string_view value);

/// One parameter of such a value, unquoted. Throws `UsageError` if a quote is left open.
std::optional<std::string> field_parameter(std::string_view value, std::string_view name);

/// One piece of a chunked body. An empty one is its end.
void append_chunk(std::string& out, std::string_view piece);

/// A request's target, which may be a whole URL (RFC 9112, section 3.2.2).
struct TargetParts {
  std::string_view scheme;  ///< Empty unless it is a whole URL.
  std::string_view authority;
  std::string_view rest;  ///< The path and the query. A whole URL's path may be empty.
};
TargetParts split_target(std::string_view target);

/// The path and the query of such a target.
std::string without_origin(std::string_view target);

/// For a segment of a path, or a value in a query.
std::string percent_encoded(std::string_view text);
/// Throws `UsageError` for a `%` that two hexadecimal digits do not follow.
std::string percent_decoded(std::string_view text);

}  // namespace sakia::impl
