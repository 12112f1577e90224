#include "core/toml_table.hpp"

namespace sakia::impl {
namespace {

/// The length of the string or comment that `text` starts with; 1 for anything else.
std::size_t token_size(std::string_view text) {
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  if (text[0] != '"' && text[0] != '\'') return 1;
  const std::string triple(3, text[0]);
  const std::string_view mark = text.substr(0, text.starts_with(triple) ? 3 : 1);
  for (std::size_t at = mark.size(); at < text.size(); ++at) {
    if (text[at] == '\\' && text[0] == '"') {
      ++at;
    } else if (text.substr(at).starts_with(mark)) {
      // Quotes just before the closing three belong to the string.
      return mark.size() == 1 ? at + 1 : std::min(text.find_first_not_of(text[0], at), text.size());
    }
  }
  return text.size();
}

/// toml++ recurses for each part of a dotted key, and sets no limit. The keys of inline tables add
/// up.
void refuse_endless_keys(std::string_view text, const std::string& file) {
  constexpr int most_dots = 1000;
  constexpr std::size_t most_brackets = 1000;  // toml++ refuses fewer.
  std::vector<int> outer{0};                   // The dots before each open bracket.
  int dots = 0;
  for (std::size_t at = 0; at < text.size(); at += token_size(text.substr(at))) {
    const char c = text[at];
    if (c == '{' || c == '[') outer.push_back(dots);
    if (outer.size() > most_brackets) return;
    if ((c == '}' || c == ']') && outer.size() > 1) outer.pop_back();
    if (c == '\n' || c == ',') dots = outer.back();
    if (c == '.' && ++dots > most_dots) {
      const auto line = 1 + std::ranges::count(text.substr(0, at), '\n');
      throw UsageError{file + ":" + std::to_string(line) +
                       ": a key, with those of the tables around it, has more than " +
                       std::to_string(most_dots) + " dots"};
    }
  }
}

/// toml++ takes about 200 bytes for each key, value and table, which may be two bytes of the file.
void refuse_endless_items(std::string_view text, const std::string& file) {
  constexpr std::size_t most_items = 500'000;
  constexpr std::string_view item_signs = "=.,[{";
  if (text.size() <= most_items) return;
  std::size_t items = 0;
  for (std::size_t at = 0; at < text.size(); at += token_size(text.substr(at))) {
    if (item_signs.find(text[at]) == std::string_view::npos || ++items <= most_items) continue;
    const auto line = 1 + std::ranges::count(text.substr(0, at), '\n');
    throw UsageError{file + ":" + std::to_string(line) + ": the file passes the limit of " +
                     std::to_string(most_items) + " keys, values and tables"};
  }
}

}  // namespace

toml::table parse_toml(const std::string& text, const std::string& file) {
  refuse_endless_keys(text, file);
  refuse_endless_items(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::string reason{error.description()};
    const bool other_encoding =
        text.find('\0') != std::string::npos || reason.find("utf-8") != std::string::npos;
    const bool has_cr_ends =
        text.find('\n') == std::string::npos && text.find('\r') != std::string::npos;
    const char* advice = other_encoding ? "; save the file as UTF-8"
                         : has_cr_ends  ? "; its lines end in CR alone, so save it with LF or CRLF"
                                        : "";
    throw UsageError{file + ":" + std::to_string(error.source().begin.line) +
                     ": not valid TOML: " + reason + advice};
  }
}

}  // namespace sakia::impl
