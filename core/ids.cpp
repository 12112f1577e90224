#include "core/ids.hpp"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <random>

namespace sakia::impl {

std::uint64_t random_origin() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

std::string to_string(const RequestId& id) {
  std::array<char, 40> text{};
  std::snprintf(text.data(), text.size(), "%016" PRIx64 "-%" PRIu64, id.origin, id.serial);
  return text.data();
}

}  // namespace sakia::impl
