#pragma once

#include <sakia/trigger.hpp>

namespace sakia::impl {

/// Fires on each object.
class Immediate final : public Trigger {
 public:
  void on_object(const ObjectRef& object, TriggerContext& ctx) override { ctx.fire(object.id); }
};

}  // namespace sakia::impl
