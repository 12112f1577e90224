#pragma once

#include <sakia/extensions.hpp>

namespace sakia::impl {

/// The kinds of source and sink that need no plug-in.
Extensions built_in_connectors();

}  // namespace sakia::impl
