// Whole small files. Each call throws `Error` with the path and the system's reason.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

std::string read_file(const std::filesystem::path& path);

/// Makes or replaces a file, so that readers see all of the old or all of the new bytes.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

/// Reads what has come, waiting if need be, and gives its size: 0 at the end. `name` is for
/// messages. Throws `UsageError`, since it is for inputs.
std::size_t read_some(int fd, std::span<char> into, std::string_view name);

/// For the messages of those that read it.
std::string name_of_descriptor(int fd);

/// Throws `UsageError` for an input, with the text of `errno`.
[[noreturn]] void throw_unreadable(std::string_view name);

/// Writes all of `bytes`, waiting if need be. `name` is for messages.
void write_all(int fd, std::string_view bytes, std::string_view name);

}  // namespace sakia::impl
