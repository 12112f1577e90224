// The limits of `sakia place` and `sakia simulate`. docs/limits.md explains each.
#pragma once

#include "core/limits.hpp"

namespace sakia::impl::limits {

inline constexpr std::uint64_t instance_size = 256 * mib;
inline constexpr std::size_t placed_things = 100'000;  ///< Nodes, collections or functions.
inline constexpr std::size_t demands = 1'000'000;
inline constexpr std::size_t simulated_calls = 50'000'000;
inline constexpr std::size_t simulated_windows = 100'000;

}  // namespace sakia::impl::limits
