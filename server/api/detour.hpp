// How a cluster's nodes pass a call on to the follower that has its group.
#pragma once

#include "core/limits.hpp"

#include <string_view>

namespace sakia::impl {

/// A gateway keeps a body of up to this size while its own node reads it.
inline constexpr std::size_t detour_body_size = 64 * limits::kib;

/// In an answer with the status 421: the incarnation of that follower.
inline constexpr std::string_view holder_field = "Sakia-Holder";
/// In a call that has been sent to one. The home then takes it, whoever has its group.
inline constexpr std::string_view detour_field = "Sakia-Detour";

}  // namespace sakia::impl
