// Checks that the last input is in order, and holds the same records as those before it.
#include "records.hpp"

#include <sakia/function.hpp>

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace {

/// The same for the same records in any order.
struct Summary {
  std::uint64_t records = 0;
  std::uint64_t checksum = 0;

  bool operator==(const Summary&) const = default;

  [[nodiscard]] std::string text() const {
    return std::to_string(records) + " records, checksum " + std::to_string(checksum);
  }
};

std::uint64_t hash_of(const char* record) {
  std::array<std::uint64_t, (record_size + 7) / 8> words{};
  std::memcpy(words.data(), record, record_size);
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < words.size(); ++i) sum += scramble(le64toh(words[i]) ^ scramble(i));
  return scramble(sum);
}

Summary summarise(std::span<const sakia::Object> inputs) {
  Summary summary;
  for (const sakia::Object& input : inputs) {
    const std::size_t count = count_records(input);
    summary.records += count;
    for (std::size_t i = 0; i < count; ++i) summary.checksum += hash_of(record_at(input, i));
  }
  return summary;
}

void require_order(const sakia::Object& result) {
  for (std::size_t i = 1, count = count_records(result); i < count; ++i) {
    if (std::memcmp(record_at(result, i - 1), record_at(result, i), key_size) > 0) {
      throw sakia::Fatal{"not sorted: record " + std::to_string(i + 1) +
                         " of the last input has a smaller key than record " + std::to_string(i)};
    }
  }
}

}  // namespace

SAKIA_FUNCTION(validate, ctx) {
  const auto inputs = ctx.inputs();
  if (inputs.empty()) throw sakia::Fatal{"give it --input ORIGINAL --input SORTED"};
  require_order(inputs.back());
  const Summary result = summarise(inputs.last(1));
  if (inputs.size() > 1) {
    const Summary original = summarise(inputs.first(inputs.size() - 1));
    if (original != result) {
      throw sakia::Fatal{"not the same records: the last input has " + result.text() +
                         "; the others have " + original.text()};
    }
  }
  ctx.reply("sorted: " + result.text() + "\n");
}
