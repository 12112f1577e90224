// Whole small files. Each call throws `Error` with the path and the system's reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace sakia::impl {

std::string read_file(const std::filesystem::path& path);

/// Makes or replaces a file, so that readers see all of the old or all of the new bytes.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

/// Writes all of `bytes`, waiting if need be. `name` is for messages.
void write_all(int fd, std::string_view bytes, std::string_view name);

}  // namespace sakia::impl
