#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace sakia::impl {

/// Positions in one of a plan's lists, by name. The plan must outlive it.
class NameIndex {
 public:
  template <class List, class Name>
  NameIndex(const List& list, Name name) {
    for (std::uint32_t i = 0; i < list.size(); ++i) positions_.emplace(name(list[i]), i);
  }

  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? std::nullopt : std::optional{found->second};
  }

 private:
  std::unordered_map<std::string_view, std::uint32_t> positions_;
};

}  // namespace sakia::impl
