#pragma once

#include <sakia/trigger.hpp>
#include "triggers/state.hpp"

#include <endian.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace sakia::impl {

struct KeyedObject {
  std::string key;
  ObjectId id{};

  MSGPACK_DEFINE(key, id)
};

/// Lets a sort decide most comparisons without fetching the keys from memory.
struct SortEntry {
  std::uint64_t head = 0;  ///< The first eight bytes after those that all keys share.
  const KeyedObject* object = nullptr;
};

inline std::vector<SortEntry> sort_entries(const std::vector<KeyedObject>& objects) {
  std::string_view shared = objects.at(0).key;
  for (const KeyedObject& object : objects) {
    shared = {shared.begin(), std::ranges::mismatch(shared, object.key).in1};
  }
  std::vector<SortEntry> entries;
  entries.reserve(objects.size());
  for (const KeyedObject& object : objects) {
    std::uint64_t head = 0;
    object.key.copy(reinterpret_cast<char*>(&head), sizeof head, shared.size());
    entries.push_back({be64toh(head), &object});
  }
  return entries;
}

/// Fires on `objects` by key, as unsigned bytes, and equal keys in commit order.
inline void fire_by_key(std::vector<KeyedObject> objects, TriggerContext& ctx) {
  const auto before = [](const KeyedObject& a, const KeyedObject& b) {
    return std::tie(a.key, a.id) < std::tie(b.key, b.id);
  };
  std::vector<ObjectId> ids;
  ids.reserve(objects.size());
  if (std::ranges::is_sorted(objects, before)) {
    for (const KeyedObject& object : objects) ids.push_back(object.id);
  } else {
    std::vector<SortEntry> entries = sort_entries(objects);
    std::ranges::sort(entries, [&](const SortEntry& a, const SortEntry& b) {
      return a.head != b.head ? a.head < b.head : before(*a.object, *b.object);
    });
    for (const SortEntry& entry : entries) ids.push_back(entry.object->id);
  }
  objects = std::vector<KeyedObject>{};
  ctx.fire(ids);
}

}  // namespace sakia::impl
