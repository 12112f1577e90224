// A whole text file that a user names on the command line.
#pragma once

#include <cstdint>
#include <string>

namespace sakia::impl {

struct InputText {
  std::string name;  ///< For messages.
  std::string text;
};

/// All the text in a file, or for "-" in standard input, as `decode_text` gives it. Throws
/// `UsageError`, also past `most` bytes.
InputText read_input(const std::string& path, std::uint64_t most);

}  // namespace sakia::impl
