#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct ResponseHead {
  struct Field {
    std::string name;
    std::string value;
  };

  int status = 0;
  std::vector<Field> fields;
  std::optional<std::uint64_t> body_size;  ///< By Content-Length, also in an answer to HEAD.
};

/// Reads a connection's responses, as `RequestParser` does its requests. Trailers are dropped. Its
/// calls throw `Error`.
class ResponseParser {
 public:
  ResponseParser();
  ~ResponseParser();

  /// Null until the head is complete. An interim response is one of its own.
  const ResponseHead* read_head(std::string_view& input, bool answers_head);
  /// The next piece of the body, or none if that needs more input or it has ended.
  std::string_view read_body(std::string_view& input);

  // These are for after a head.
  [[nodiscard]] bool is_done() const;
  /// Whether only the end of the connection ends the body.
  [[nodiscard]] bool needs_end() const;
  [[nodiscard]] bool keeps_alive() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
