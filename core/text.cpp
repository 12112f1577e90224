#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstddef>
#include <numeric>
#include <vector>

namespace sakia::impl {
namespace {

constexpr std::size_t longest_shown = 200;

constexpr std::string_view hex = "0123456789abcdef";

struct Character {
  char32_t code = 0;
  std::size_t size = 0;  ///< 0 if the bytes are not UTF-8.

  /// Neither a control character nor one that breaks the line.
  [[nodiscard]] bool is_printable() const {
    return size > 0 && code >= ' ' && (code < 0x7f || code >= 0xa0) && code != 0x2028 &&
           code != 0x2029;
  }
};

Character first_character(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const auto size = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (size == 0) return {byte(0), 1};
  if (size < 2 || size > 4 || size > text.size()) return {};
  char32_t code = byte(0) & (0x7fU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (std::countl_one(byte(i)) != 1) return {};
    code = code << 6U | (byte(i) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code >= least[size] && code <= 0x10ffff && !surrogate ? Character{code, size}
                                                               : Character{};
}

std::string escape(char c) {
  if (c == '\n') return "\\n";
  if (c == '\r') return "\\r";
  if (c == '\t') return "\\t";
  if (c == '"' || c == '\\') return {'\\', c};
  const auto byte = static_cast<unsigned char>(c);
  return {'\\', 'x', hex[byte / 16], hex[byte % 16]};
}

/// Escapes each byte that is in `also`, or is not part of a printable character.
std::string escaped(std::string_view text, std::string_view also) {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool stays = next.is_printable() && also.find(text.front()) == std::string_view::npos;
    if (stays) {
      shown += text.substr(0, next.size);
    } else {
      shown += escape(text.front());
    }
    text.remove_prefix(stays ? next.size : 1);
  }
  return shown;
}

std::string folded(std::string_view name) {
  std::string lower{name.substr(0, longest_shown)};
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// Edits from `a` to `b`, where swapping two neighbours is one edit.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, R"("\)"); }

std::string one_line(std::string_view text) { return escaped(text, ""); }

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.size == 0) {
      json += "\\ufffd";
    } else if (next.code == '"' || next.code == '\\' || next.code == '\n') {
      json += escape(text.front());
    } else if (next.is_printable()) {
      json += text.substr(0, next.size);
    } else {
      json += "\\u";
      for (const unsigned shift : {12U, 8U, 4U, 0U}) json += hex[(next.code >> shift) % 16];
    }
    text.remove_prefix(std::max<std::size_t>(next.size, 1));
  }
  return json + '"';
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t size = first_character(text).size;
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

std::string_view head(std::string_view text, std::size_t size) {
  if (text.size() <= size) return text;
  std::size_t cut = size;
  while (cut > 0 && cut + 3 > size && std::countl_one(static_cast<unsigned char>(text[cut])) == 1) {
    --cut;
  }
  return text.substr(0, cut);
}

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

std::string quote(std::string_view text) {
  std::string shown = '"' + printable(head(text, longest_shown)) + '"';
  if (text.size() <= longest_shown) return shown;
  return shown + "... (" + std::to_string(text.size()) + " bytes)";
}

std::string counted(std::uint64_t count, const std::string& thing) {
  return std::to_string(count) + " " + thing + (count == 1 ? "" : "s");
}

std::string suggest(std::string_view name, std::span<const std::string> valid) {
  const std::string wanted = folded(name);
  const std::string* nearest = nullptr;
  std::size_t least = 0;
  for (const std::string& candidate : valid) {
    const std::size_t edits = distance(wanted, folded(candidate));
    if (nearest == nullptr || edits < least) {
      nearest = &candidate;
      least = edits;
    }
  }
  return nearest == nullptr ? "" : "; did you mean " + quote(*nearest) + "?";
}

bool resembles(std::string_view name, std::string_view valid) {
  return distance(folded(name), folded(valid)) <= (valid.size() + 2) / 4;
}

}  // namespace sakia::impl
