#pragma once

#include <sakia/object.hpp>
#include "buckets/store/object.hpp"

namespace sakia::impl {

/// A stored object as users' code in the node sees it. Valid as long as `object` is.
inline sakia_object view_of(const StoredObject& object) {
  const ObjectRef& ref = object.ref();
  return {.key = detail::to_abi(ref.key),
          .group = detail::to_abi(ref.group),
          .bytes = detail::to_abi(object.payload().bytes()),
          .event_time =
              ref.event_time ? ref.event_time->time_since_epoch().count() : SAKIA_NO_EVENT_TIME,
          .handle = 0};
}

}  // namespace sakia::impl
