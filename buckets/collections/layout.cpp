#include "buckets/collections/layout.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sakia::impl::layout {

Path::Path(std::string_view key, std::uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(key.empty() ? "" : key.data(), key.size(), seed);
  hash_ = {hash.low64, hash.high64};
}

std::optional<Found> find(const char* segment, std::uint64_t seed, Ref root, std::string_view key) {
  const Path path{key, seed};
  Ref next = root;
  for (std::size_t depth = 0; (next & to_branch) != 0; ++depth) {
    next = (*reinterpret_cast<const Branch*>(segment + next - to_branch))[path.at(depth)];
  }
  if (next == 0) return std::nullopt;
  const char* start = segment + next - to_leaf;
  const auto& leaf = *reinterpret_cast<const Leaf*>(start);
  const std::string_view stored{start + sizeof leaf, leaf.key_size};
  if (stored != key) return std::nullopt;
  return Found{stored, {start + leaf.value_offset(), leaf.value_size}};
}

}  // namespace sakia::impl::layout
