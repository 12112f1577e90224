// JavaScript runs in executors of its own. An executor's ID says which kind it is.
#pragma once

#include "core/ids.hpp"

#include <cstdint>

namespace sakia::impl {

inline constexpr std::uint32_t javascript_executor_bit = 1U << 31U;

constexpr bool runs_javascript(ExecutorId executor) {
  return (static_cast<std::uint32_t>(executor) & javascript_executor_bit) != 0;
}

/// Its number among the app's executors, for people.
constexpr std::uint32_t number_of(ExecutorId executor) {
  return static_cast<std::uint32_t>(executor) & ~javascript_executor_bit;
}

}  // namespace sakia::impl
