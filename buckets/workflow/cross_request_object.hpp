#pragma once

#include "buckets/checkpoint.hpp"

#include <optional>

namespace sakia::impl {

/// An object on its way to a cross-request trigger.
struct CrossRequestObject {
  TriggerIndex trigger = 0;
  ObjectPtr object;
  std::optional<OutboxEntryId> outbox_entry{};  ///< Set on a server if it has to wait.
  ProvenancePtr from{};                         ///< Only for a trigger with a watermark.
};

}  // namespace sakia::impl
