#pragma once

#include "placement/instance.hpp"

#include <string_view>

namespace sakia::impl::placement {

/// Throws `UsageError`, which names what is wrong.
Instance parse_instance(std::string_view text);

}  // namespace sakia::impl::placement
