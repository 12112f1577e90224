#include "core/ids.hpp"

#include <array>
#include <charconv>
#include <random>

namespace sakia::impl {

std::uint64_t random_origin() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

std::string to_string(const RequestId& id) {
  std::array<char, 40> text{};
  char* end = text.begin();
  for (int shift = 60; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[id.origin >> shift & 15];
  *end++ = '-';
  return {text.begin(), std::to_chars(end, text.end(), id.serial).ptr};
}

std::optional<RequestId> parse_request_id(std::string_view text) {
  const std::size_t dash = text.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  RequestId id;
  std::from_chars(text.data(), text.data() + dash, id.origin, 16);
  std::from_chars(text.data() + dash + 1, text.data() + text.size(), id.serial);
  if (to_string(id) != text) return std::nullopt;
  return id;
}

}  // namespace sakia::impl
