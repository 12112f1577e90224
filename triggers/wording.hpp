// Phrases for `Trigger::waiting_for`.
#pragma once

#include "core/text.hpp"

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Such as "1 object" and "2 objects".
inline std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// Such as `the keys "a", "b"`. Past twenty it only counts them.
inline std::string name_keys(std::span<const std::string_view> keys) {
  constexpr std::size_t most_shown = 20;
  std::string text = keys.size() == 1 ? "the key " : "the keys ";
  for (std::size_t i = 0; i < keys.size() && i < most_shown; ++i) {
    text += (i == 0 ? "" : ", ") + quote(keys[i]);
  }
  if (keys.size() <= most_shown) return text;
  return text + " and " + std::to_string(keys.size() - most_shown) + " more";
}

}  // namespace sakia::impl
