// Times reads of a collection from inside a function.
#include <sakia/function.hpp>

#include <chrono>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr std::size_t key_count = 400'000;

/// Nanoseconds for each read, which also looks at the value's first byte.
double time_reads(sakia::Context& ctx, const std::vector<std::string>& keys) {
  const auto rows = ctx.collection("rows");
  const auto begun = std::chrono::steady_clock::now();
  for (const std::string& key : keys) {
    const auto found = rows.get(key);
    if (!found || found->text().front() != 'v') throw sakia::Fatal{"a wrong value for " + key};
  }
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - begun;
  return took.count() / static_cast<double>(keys.size());
}

}  // namespace

SAKIA_FUNCTION(fill, ctx) {
  const auto rows = ctx.collection("rows");
  for (std::size_t i = 0; i < key_count; ++i)
    rows.put("key" + std::to_string(i), std::string(100, 'v'));
  constexpr std::size_t large_size = 10'000'000;
  rows.put("large", std::string(large_size, 'v'));
}

/// Replies with the times for random keys, for one small value and for one of 10 MB.
SAKIA_FUNCTION(read, ctx) {
  constexpr std::size_t reads = 1'000'000;
  std::minstd_rand dice{std::random_device{}()};
  std::vector<std::string> keys(reads);
  for (std::string& key : keys) key = "key" + std::to_string(dice() % key_count);
  for (const auto& some :
       {keys, std::vector<std::string>(reads, "key1"), std::vector<std::string>(reads, "large")}) {
    ctx.reply(std::to_string(time_reads(ctx, some)) + " ");
  }
}
