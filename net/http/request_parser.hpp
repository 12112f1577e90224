#pragma once

#include "net/http/http_limits.hpp"
#include "net/http/http_message.hpp"

#include <memory>
#include <string_view>

namespace sakia::impl {

/// Reads a connection's requests, one after the other, with Boost.Beast. Each call removes what it
/// has used from `input`; the next must be given the rest again, followed by what has come since.
/// They throw `HttpError`, after which the connection cannot be read any further.
class RequestParser {
 public:
  explicit RequestParser(const HttpLimits& limits);
  ~RequestParser();

  /// Null until the head is complete. Its views are into `input`.
  HttpRequest* read_head(std::string_view& input);
  /// The next piece of the body, or none if that needs more input or it has ended.
  std::string_view read_body(std::string_view& input);
  /// Whether all of the request has been read.
  [[nodiscard]] bool is_done() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Such as "Not Found".
std::string_view reason_phrase(int status);

}  // namespace sakia::impl
