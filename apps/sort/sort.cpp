// A stable sample sort. Each record is copied twice: into its partition, and into its place.
#include "records.hpp"

#include <sakia/function.hpp>

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr std::size_t records_per_mb = 1'000'000 / record_size;
constexpr std::size_t most_partitions = 256;  // A partition's number fits a byte.
constexpr std::size_t samples = 64 * most_partitions;

/// One record from each of `count` equal stretches of the inputs, at a random place in it, so that
/// a pattern in the inputs cannot fool the sample.
std::vector<Rank> sample(std::span<const sakia::Object> inputs, std::size_t records,
                         std::size_t count) {
  std::vector<Rank> ranks;
  auto input = inputs.begin();
  std::size_t first = 0;  // The position of `input`'s first record.
  for (std::size_t stretch = 0; stretch < count; ++stretch) {
    const std::size_t position = stretch * records / count + scramble(stretch) % (records / count);
    while (position >= first + count_records(*input)) first += count_records(*input++);
    ranks.push_back(rank_of(record_at(*input, position - first), position));
  }
  return ranks;
}

/// The least rank of each partition but the first. The partitions number a power of two.
std::vector<Rank> choose_borders(std::span<const sakia::Object> inputs, std::size_t records) {
  const std::size_t partitions =
      std::min(std::bit_ceil(records / (8 * records_per_mb) + 1), most_partitions);
  if (partitions == 1) return {};
  std::vector<Rank> ranks = sample(inputs, records, samples);
  std::sort(ranks.begin(), ranks.end());
  std::vector<Rank> borders;
  for (std::size_t p = 1; p < partitions; ++p) borders.push_back(ranks[p * samples / partitions]);
  return borders;
}

/// A binary search with no branch to mispredict.
std::uint8_t partition_of(Rank rank, const std::vector<Rank>& borders) {
  std::size_t partition = 0;
  for (std::size_t step = (borders.size() + 1) / 2; step > 0; step /= 2) {
    partition += step & -static_cast<std::size_t>(rank >= borders[partition + step - 1]);
  }
  return static_cast<std::uint8_t>(partition);
}

/// Deals the ranks into bins of equal width, which leaves `std::sort` little to do in each.
std::vector<Rank> sorted(const std::vector<Rank>& ranks) {
  constexpr std::size_t bins = std::size_t{1} << 16;
  Rank least = ranks.front();
  Rank most = least;
  for (const Rank rank : ranks) {
    least = std::min(least, rank);
    most = std::max(most, rank);
  }
  int shift = 0;
  while ((most - least) >> shift >= bins) ++shift;
  const auto bin_of = [&](Rank rank) { return static_cast<std::size_t>((rank - least) >> shift); };

  std::vector<std::size_t> next(bins);
  for (const Rank rank : ranks) ++next[bin_of(rank)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
  std::vector<Rank> result(ranks.size());
  for (const Rank rank : ranks) result[next[bin_of(rank)]++] = rank;

  std::size_t start = 0;
  for (const std::size_t end : next) {
    std::sort(result.data() + start, result.data() + end);
    start = end;
  }
  return result;
}

/// Maps the buffer's pages in one call, which costs less than a fault on each. In shared memory
/// that makes them writable too, and unlike `MADV_POPULATE_WRITE` it maps many at a time.
sakia::Buffer create_mapped(sakia::Context& ctx, std::size_t records) {
  sakia::Buffer buffer = ctx.create(records * record_size);
  std::byte* const start = buffer.bytes().data();
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % ::getpagesize();
  ::madvise(start - lead, lead + buffer.size(), MADV_POPULATE_READ);  // A hint; it may fail.
  return buffer;
}

}  // namespace

// Each reducer reuses the heap of the one before, where malloc would return it to the kernel.
SAKIA_INIT() {
  ::mallopt(M_MMAP_THRESHOLD, 16 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

SAKIA_FUNCTION(split, ctx) {
  std::size_t records = 0;
  for (const sakia::Object& input : ctx.inputs()) records += count_records(input);

  const std::vector<Rank> borders = choose_borders(ctx.inputs(), records);
  ctx.send("plan", {reinterpret_cast<const char*>(borders.data()), borders.size() * sizeof(Rank)},
           {.key = "borders"});

  const std::size_t chunk = std::clamp(records / 32, 4 * records_per_mb, 64 * records_per_mb);
  std::size_t position = 0;
  for (const sakia::Object& input : ctx.inputs()) {
    for (std::size_t start = 0; start < count_records(input); start += chunk) {
      const std::size_t count = std::min(chunk, count_records(input) - start);
      ctx.send("chunks", input.slice(start * record_size, count * record_size),
               {.key = sakia::ordinal(position)});
      position += count;
    }
  }
}

SAKIA_FUNCTION(map, ctx) {
  const sakia::Object& chunk = ctx.input();
  const std::uint64_t first = std::stoull(std::string{chunk.key()});
  const sakia::Object plan = ctx.get("plan", "borders").value();
  std::vector<Rank> borders(plan.size() / sizeof(Rank));
  std::ranges::copy(plan.bytes(), std::as_writable_bytes(std::span{borders}).begin());

  std::vector<std::uint8_t> partitions(count_records(chunk));
  std::vector<std::size_t> counts(borders.size() + 1);
  for (std::size_t i = 0; i < partitions.size(); ++i) {
    partitions[i] = partition_of(rank_of(record_at(chunk, i), first + i), borders);
    ++counts[partitions[i]];
  }

  // A buffer for each partition, not slices of one, so that each is freed with its reducer.
  std::vector<sakia::Buffer> buffers;
  std::vector<std::byte*> next;
  for (const std::size_t count : counts) {
    next.push_back(buffers.emplace_back(create_mapped(ctx, count)).bytes().data());
  }
  for (std::size_t i = 0; i < partitions.size(); ++i) {
    std::memcpy(next[partitions[i]], record_at(chunk, i), record_size);
    next[partitions[i]] += record_size;
  }
  for (std::size_t p = 0; p < buffers.size(); ++p) {
    if (counts[p] == 0) continue;
    ctx.send("shuffle", std::move(buffers[p]), {.key = chunk.key(), .group = sakia::ordinal(p)});
  }
}

SAKIA_FUNCTION(reduce, ctx) {
  std::size_t count = 0;
  for (const sakia::Object& piece : ctx.inputs()) count += count_records(piece);
  std::vector<const char*> records;
  std::vector<Rank> ranks;
  records.reserve(count);
  ranks.reserve(count);
  for (const sakia::Object& piece : ctx.inputs()) {
    for (std::size_t i = 0, end = count_records(piece); i < end; ++i) {
      ranks.push_back(rank_of(record_at(piece, i), records.size()));
      records.push_back(record_at(piece, i));
    }
  }

  std::vector<const char*> order;
  order.reserve(count);
  for (const Rank rank : sorted(ranks)) order.push_back(records[position_of(rank)]);

  sakia::Buffer out = create_mapped(ctx, count);
  std::byte* next = out.bytes().data();
  for (std::size_t i = 0; i < count; ++i, next += record_size) {
    constexpr std::size_t ahead = 16;
    const char* const soon = order[std::min(i + ahead, count - 1)];
    __builtin_prefetch(soon);
    __builtin_prefetch(soon + record_size - 1);
    std::memcpy(next, order[i], record_size);
  }
  ctx.reply(std::move(out), {.key = ctx.input().group()});
}
