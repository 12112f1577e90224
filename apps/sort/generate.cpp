// Makes records: a key, the record's number, filler and a line end.
#include "records.hpp"

#include <sakia/function.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace {

constexpr std::uint64_t most_records = 1'000'000'000'000;
constexpr std::uint64_t records_per_batch = 200'000;

enum class Keys { text, binary, skewed, equal };

std::optional<std::uint64_t> number_param(const sakia::Context& ctx, const std::string& name) {
  const auto text = ctx.param(name);
  if (!text) return std::nullopt;
  std::uint64_t number = 0;
  const char* end = text->data() + text->size();
  const auto parsed = std::from_chars(text->data(), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number > most_records) {
    throw sakia::Fatal{name + " must be a whole number from 0 to " + std::to_string(most_records) +
                       ", not \"" + std::string{*text} + "\""};
  }
  return number;
}

Keys keys_param(const sakia::Context& ctx) {
  const std::string name{ctx.param("keys").value_or("text")};
  if (name == "text") return Keys::text;
  if (name == "binary") return Keys::binary;
  if (name == "skewed") return Keys::skewed;
  if (name == "equal") return Keys::equal;
  throw sakia::Fatal{"keys must be text, binary, skewed or equal, not \"" + name + "\""};
}

struct Recipe {
  explicit Recipe(const sakia::Context& ctx)
      : keys{keys_param(ctx)}, seed{scramble(number_param(ctx, "seed").value_or(0))} {
    const auto wanted = number_param(ctx, "records");
    if (!wanted) throw sakia::Fatal{"say how many records to make, with --param records=N"};
    records = *wanted;
  }

  Keys keys;
  std::uint64_t seed;
  std::uint64_t records = 0;
};

void write_key(char* key, Keys keys, std::uint64_t noise) {
  // A skewed key has a prefix of 0 to 10 equal bytes, and over a quarter are all equal.
  const std::size_t fixed = keys == Keys::equal ? key_size : keys == Keys::skewed ? noise % 14 : 0;
  Rank bytes = Rank{scramble(noise)} << 64 | scramble(~noise);
  for (std::size_t i = 0; i < key_size; ++i, bytes >>= 8) {
    const auto byte = static_cast<std::uint8_t>(bytes);
    key[i] = static_cast<char>(i < fixed ? 'K' : keys == Keys::binary ? byte : '!' + byte % 94);
  }
}

void write_record(char* record, const Recipe& recipe, std::uint64_t number) {
  constexpr std::size_t digits = 13;
  write_key(record, recipe.keys, scramble(recipe.seed + number));
  std::memset(record + key_size, static_cast<int>('a' + number % 26), record_size - key_size);
  record[key_size] = ' ';
  for (std::size_t i = digits; i > 0; --i, number /= 10) {
    record[key_size + i] = static_cast<char>('0' + number % 10);
  }
  record[record_size - 1] = '\n';
}

}  // namespace

SAKIA_FUNCTION(generate, ctx) {
  const Recipe recipe{ctx};
  for (std::uint64_t first = 0; first < recipe.records; first += records_per_batch) {
    ctx.send_value("batches", first);
  }
}

SAKIA_FUNCTION(fill, ctx) {
  const Recipe recipe{ctx};
  const auto first = ctx.input().as<std::uint64_t>();
  const std::uint64_t count = std::min(records_per_batch, recipe.records - first);
  sakia::Buffer out = ctx.create(count * record_size);
  for (std::uint64_t i = 0; i < count; ++i) {
    write_record(reinterpret_cast<char*>(out.bytes().data()) + i * record_size, recipe, first + i);
  }
  ctx.reply(std::move(out), {.key = sakia::ordinal(first)});
}
