#pragma once

#include <sakia/mapreduce.hpp>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

/// Gives `word<TAB>count` lines in byte order. A word is a run of ASCII letters, lower-cased.
struct WordCount : sakia::MapReduce<std::uint64_t> {
  static char lower(char letter) { return static_cast<char>(letter | 0x20); }
  static bool is_letter(char c) { return lower(c) >= 'a' && lower(c) <= 'z'; }

  /// Chunks end between words, so text with no line ends is counted in parallel too.
  static std::size_t cut(std::string_view input, std::size_t at) {
    while (at < input.size() && is_letter(input[at])) ++at;
    return at;
  }

  static void map(const sakia::Object& chunk, Emit& emit) {
    std::string word;
    for (const char c : chunk.text()) {
      if (is_letter(c)) {
        word += lower(c);
      } else if (!word.empty()) {
        emit(word, 1);
        word.clear();
      }
    }
    if (!word.empty()) emit(word, 1);
  }

  static Value combine(Value a, Value b) { return a + b; }

  static void reduce(std::string_view word, const std::vector<Value>& counts, std::string& out) {
    const Value total = std::accumulate(counts.begin(), counts.end(), Value{0});
    out.append(word).append("\t").append(std::to_string(total)).append("\n");
  }
};
