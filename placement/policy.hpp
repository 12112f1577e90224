#pragma once

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace sakia::impl::placement {

enum class Policy { exact, greedy, local, cloud_only, cloud_data };

inline constexpr std::array policy_names{"exact", "greedy", "local", "cloud-only", "cloud-data"};

inline const char* name_of(Policy policy) { return policy_names[static_cast<std::size_t>(policy)]; }

/// Throws `UsageError`.
inline Policy parse_policy(std::string_view name) {
  const auto* found = std::ranges::find(policy_names, name);
  if (found != policy_names.end()) return static_cast<Policy>(found - policy_names.begin());
  throw UsageError{quote(name) +
                   " is not a policy; write exact, greedy, local, cloud-only or cloud-data"};
}

}  // namespace sakia::impl::placement
