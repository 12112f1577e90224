#pragma once

#include <string>
#include <string_view>
#include <tuple>

namespace sakia::impl {

/// The keys from `from` on that are before `to`, by their bytes.
struct KeyRange {
  std::string from;
  std::string to;  ///< Empty if it has no end.

  static KeyRange with_prefix(std::string_view prefix) {
    std::string end{prefix.substr(0, prefix.find_last_not_of('\xff') + 1)};
    if (!end.empty()) end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
    return {std::string{prefix}, std::move(end)};
  }
  /// The first key that sorts after that one.
  static std::string after(std::string_view key) { return std::string{key} + '\0'; }

  [[nodiscard]] bool ends_after(std::string_view key) const { return to.empty() || key < to; }
  [[nodiscard]] bool contains(std::string_view key) const { return key >= from && ends_after(key); }
  auto fields() { return std::tie(from, to); }
};

}  // namespace sakia::impl
