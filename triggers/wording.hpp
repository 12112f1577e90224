// Phrases for `Trigger::waiting_for`.
#pragma once

#include "core/text.hpp"

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

inline constexpr std::size_t most_keys_shown = 20;

/// Such as `the keys "a", "b" and 3 more`, where `shown` are the first of `total`.
inline std::string name_keys(std::span<const std::string_view> shown, std::size_t total) {
  std::string text = total == 1 ? "the key " : "the keys ";
  for (std::size_t i = 0; i < shown.size(); ++i) text += (i == 0 ? "" : ", ") + quote(shown[i]);
  if (total == shown.size()) return text;
  return text + " and " + std::to_string(total - shown.size()) + " more";
}

}  // namespace sakia::impl
