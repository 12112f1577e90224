#pragma once

#include "core/ids.hpp"

#include <cstdint>
#include <set>
#include <string>

namespace sakia::impl {

/// What is hashed for an app's tag. Its **salt** is 0, unless another app of its cluster had that
/// tag first. Nodes of all versions must agree on it.
inline std::string salted_name(const std::string& app, std::uint32_t salt) {
  return salt == 0 ? app : app + '\n' + std::to_string(salt);
}

/// The least salt from `first` on that gives the app none of those tags.
inline std::uint32_t free_salt(const std::string& app, const std::set<AppTag>& taken,
                               std::uint32_t first = 0) {
  while (taken.contains(tag_of(salted_name(app, first)))) ++first;
  return first;
}

}  // namespace sakia::impl
