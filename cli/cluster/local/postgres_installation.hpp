#pragma once

#include <filesystem>

namespace sakia::impl {

/// The folder with `postgres` and `initdb`: on `PATH`, in Debian's /usr/lib/postgresql, or in a
/// build folder's `tools`. If `data` exists, they are of the major version that made it. Throws
/// `Error` if there is none.
std::filesystem::path find_postgres(const std::filesystem::path& data = {});

}  // namespace sakia::impl
