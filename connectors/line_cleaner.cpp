#include "connectors/line_cleaner.hpp"

#include <sakia/lines.hpp>
#include "core/byte_order_mark.hpp"

#include <cstring>

namespace sakia::impl {

std::size_t size_of_whole_lines(std::string_view text) { return text.find_last_of("\r\n") + 1; }

std::size_t clean_lines(std::span<char> lines) {
  LineReader reader{{lines.data(), lines.size()}};
  char* to = lines.data();
  while (const auto next = reader.next()) {
    std::string_view line = *next;
    const char first = line.empty() ? ' ' : line.front();
    if (first == ' ' || first == '\t' || first == '\0' || first == '\xef') {
      line.remove_prefix(std::min(line.find_first_not_of('\0'), line.size()));
      line = without_byte_order_mark(line);
      if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    }
    if (to != line.data()) std::memmove(to, line.data(), line.size());
    to += line.size();
    if (*to != '\n') *to = '\n';
    ++to;
  }
  return static_cast<std::size_t>(to - lines.data());
}

}  // namespace sakia::impl
