#include "buckets/journal/copy/content_digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <string>

namespace sakia::impl {

void ContentDigest::put(DurableStore::Space space, std::string_view key, std::string_view value) {
  add(space == DurableStore::Space::records ? 1 : 2, {key, value});
}

void ContentDigest::put(const DurableStore::Write& object) {
  const auto& [group, time] = object.details;
  const std::string ticks = time ? std::to_string(time->time_since_epoch().count()) : "";
  add(3, {object.name.app, object.name.bucket, object.name.key, group, ticks, object.bytes});
}

void ContentDigest::add(std::uint64_t seed, std::initializer_list<std::string_view> fields) {
  for (const std::string_view field : fields) {
    seed = XXH3_64bits_withSeed(field.data(), field.size(), seed);
    size_ += field.size();
  }
  sum_ += seed;
}

}  // namespace sakia::impl
