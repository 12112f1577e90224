#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Whether it is all printable ASCII.
bool fits_header(std::string_view text);

/// The token in a variable or a file, without a byte-order mark and the blanks around it. It may be
/// empty. Throws `UsageError`, which names `source` and never shows the token.
std::string parse_token(std::string_view text, const std::string& source);

/// Writes 256 random bits as a token, unless the file is there. It is private from the start, and
/// has its name only once it is whole. Throws `Error`.
void ensure_token_file(const std::filesystem::path& file);

}  // namespace sakia::impl
