// The source of the kind "file". See docs/sources.md.
#pragma once

#include <sakia/extensions.hpp>

namespace sakia::impl {

OpenSource make_file_source(const Settings& settings);

}  // namespace sakia::impl
