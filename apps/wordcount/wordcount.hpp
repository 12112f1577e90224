#pragma once

#include <sakia/mapreduce.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Gives `word<TAB>count` lines in byte order. A word is a run of ASCII letters, lower-cased.
struct WordCount : sakia::MapReduce<std::uint64_t> {
  static constexpr bool reads_text = true;
  static constexpr std::size_t block_size = 4096;  ///< A block goes on to the end of its last word.

  static char lower(char letter) { return static_cast<char>(letter | 0x20); }
  static bool is_letter(char c) { return lower(c) >= 'a' && lower(c) <= 'z'; }

  /// Chunks end between words, so text with no line ends is counted in parallel too.
  static std::size_t cut(std::string_view input, std::size_t at) {
    while (at < input.size() && is_letter(input[at])) ++at;
    return at;
  }

  /// Lower-cases a block, and notes where its words start and end, in turn. Returns the number of
  /// borders. The loop has no branch on the text, whose words would defeat prediction.
  static std::size_t find_words(std::span<char> block, std::span<std::size_t> borders) {
    std::size_t count = 0;
    bool in_word = false;
    for (std::size_t at = 0; at < block.size(); ++at) {
      const bool letter = is_letter(block[at]);
      block[at] = lower(block[at]);
      borders[count] = at;
      count += static_cast<std::size_t>(letter != in_word);
      in_word = letter;
    }
    if (in_word) borders[count++] = block.size();
    return count;
  }

  static void map(const sakia::Object& chunk, Emit& emit) {
    std::string lowered;
    std::vector<std::size_t> borders(std::min(block_size, chunk.size()) + 2);
    for (std::string_view rest = chunk.text(); !rest.empty(); rest.remove_prefix(lowered.size())) {
      lowered = rest.substr(0, cut(rest, block_size));
      const std::size_t count = find_words(lowered, borders);
      for (std::size_t i = 0; i < count; i += 2) {
        emit({&lowered[borders[i]], borders[i + 1] - borders[i]}, 1);
      }
    }
  }

  static Value combine(Value a, Value b) { return a + b; }

  static void reduce(std::string_view word, const std::vector<Value>& counts, std::string& out) {
    const Value total = std::accumulate(counts.begin(), counts.end(), Value{0});
    out.append(word).append("\t").append(std::to_string(total)).append("\n");
  }
};
