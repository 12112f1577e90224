#include "core/toml_table.hpp"

namespace sakia::impl {
namespace {

/// toml++ recurses for each part of a dotted key, and sets no limit.
void refuse_endless_keys(std::string_view text, const std::string& file) {
  constexpr int most_dots = 1000;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (c == '\n' || c == ',' || c == '=') dots = 0;
    if (c == '.' && ++dots > most_dots) {
      throw UsageError{file + ":" + std::to_string(line) + ": a key or value has more than " +
                       std::to_string(most_dots) + " dots"};
    }
  }
}

}  // namespace

toml::table parse_toml(const std::string& text, const std::string& file) {
  refuse_endless_keys(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::string reason{error.description()};
    const bool other_encoding =
        text.find('\0') != std::string::npos || reason.find("utf-8") != std::string::npos;
    throw UsageError{file + ":" + std::to_string(error.source().begin.line) + ": not valid TOML: " +
                     reason + (other_encoding ? "; save the file as UTF-8" : "")};
  }
}

}  // namespace sakia::impl
