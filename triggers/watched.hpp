#pragma once

#include <sakia/extensions.hpp>

namespace sakia::impl {

/// The same types, with each call of their code noted in the `CrashLog`.
Extensions watched(const Extensions& extensions);

}  // namespace sakia::impl
