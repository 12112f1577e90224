#pragma once

#include <sakia/trigger.hpp>
#include "triggers/state.hpp"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

namespace sakia::impl {

struct KeyedObject {
  std::string key;
  ObjectId id{};

  MSGPACK_DEFINE(key, id)
};

/// Fires on `objects` by key, as unsigned bytes, and equal keys in commit order.
inline void fire_by_key(std::vector<KeyedObject> objects, TriggerContext& ctx) {
  const auto before = [](const KeyedObject& a, const KeyedObject& b) {
    return std::tie(a.key, a.id) < std::tie(b.key, b.id);
  };
  // A merge sort, since it reads memory in order and gains from what is sorted already.
  if (!std::ranges::is_sorted(objects, before)) std::ranges::stable_sort(objects, before);
  std::vector<ObjectId> ids(objects.size());
  std::ranges::transform(objects, ids.begin(), &KeyedObject::id);
  objects = std::vector<KeyedObject>{};
  ctx.fire(ids);
}

}  // namespace sakia::impl
