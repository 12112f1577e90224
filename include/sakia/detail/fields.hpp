// How a route's function and the edge speak of HTTP. docs/edge.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::http::detail {

// The keys of inputs and replies that are no part of a body.
inline constexpr std::string_view request_key = ":request";
inline constexpr std::string_view response_key = ":response";
inline constexpr std::string_view next_key = ":next";
inline constexpr std::string_view body_key = ":body";
inline constexpr std::string_view start_key = ":start";

inline void add_field(std::string& fields, std::string_view field) {
  for (int shift = 0; shift < 32; shift += 8) fields += static_cast<char>(field.size() >> shift);
  fields += field;
}

class FieldReader {
 public:
  explicit FieldReader(std::string_view fields) : rest_{fields} {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  /// None at the end, and if the rest is cut short.
  std::optional<std::string_view> next() {
    if (rest_.size() < 4) return std::nullopt;
    std::size_t size = 0;
    for (int i = 0; i < 4; ++i) size |= std::size_t{static_cast<unsigned char>(rest_[i])} << 8 * i;
    if (size > rest_.size() - 4) return std::nullopt;
    const std::string_view field = rest_.substr(4, size);
    rest_.remove_prefix(4 + size);
    return field;
  }

 private:
  std::string_view rest_;
};

}  // namespace sakia::http::detail
