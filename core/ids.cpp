#include "core/ids.hpp"

#include <array>
#include <charconv>
#include <random>

namespace sakia::impl {
namespace {

constexpr int untagged_bits = 40;

}  // namespace

std::uint64_t random_origin() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

AppTag tag_of(std::string_view app) {
  std::uint32_t hash = 2'166'136'261;  // FNV-1a, folded.
  for (const char byte : app) hash = (hash ^ static_cast<unsigned char>(byte)) * 16'777'619;
  return AppTag{(hash >> 24) ^ (hash & 0xff'ffff)};
}

AppTag tag_of(RequestId request) { return static_cast<AppTag>(request.origin >> untagged_bits); }

std::uint64_t tagged_origin(std::string_view app) {
  return static_cast<std::uint64_t>(tag_of(app)) << untagged_bits |
         random_origin() >> (64 - untagged_bits);
}

PartitionId new_partition(std::string_view app) {
  PartitionId drawn{};
  while (drawn == PartitionId{}) {
    drawn = partition_of({app.empty() ? random_origin() : tagged_origin(app)});
  }
  return drawn;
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
