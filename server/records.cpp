#include "server/records.hpp"

#include <charconv>

namespace sakia::impl {

std::optional<RequestId> parse_request_id(std::string_view text) {
  const std::size_t dash = text.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  RequestId id;
  std::from_chars(text.data(), text.data() + dash, id.origin, 16);
  std::from_chars(text.data() + dash + 1, text.data() + text.size(), id.serial);
  if (to_string(id) != text) return std::nullopt;
  return id;
}

std::string invocation_id(RequestId request, std::uint64_t serial, std::uint64_t hop) {
  return to_string(request) + "-" + std::to_string(serial) + "." + std::to_string(hop);
}

}  // namespace sakia::impl
