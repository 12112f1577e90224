// Takes the objects out of a message, so that it can travel with locators, and puts them back.
#pragma once

#include "actors/remote/messages.hpp"

#include <span>

namespace sakia::impl {

struct DetachedObjects {
  std::vector<ObjectPtr> objects;  ///< Each once, however often the message has it.
  /// For each `ObjectPtr` of the message, in the order of its `fields`: 0 if it was null, and
  /// otherwise 1 + its index in `objects`.
  std::vector<std::uint32_t> positions;
};

/// Makes every `ObjectPtr` of the message null. Checkpoints are copied first, since they are
/// shared.
DetachedObjects detach_objects(Message& message);
/// The reverse. Throws `Error` if the positions do not fit the message and the objects.
void attach_objects(Message& message, std::span<const ObjectPtr> objects,
                    std::span<const std::uint32_t> positions);

}  // namespace sakia::impl
