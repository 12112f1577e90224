#pragma once

#include "core/fd.hpp"

#include <filesystem>

namespace sakia::impl {

/// Keeps other servers out of a data folder for as long as the descriptor is open. It waits a
/// moment for one that is ending. Throws `Error`.
Fd lock_data_folder(const std::filesystem::path& folder);

}  // namespace sakia::impl
