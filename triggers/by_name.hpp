#pragma once

#include <sakia/trigger.hpp>

#include <string>
#include <utility>

namespace sakia::impl {

/// Fires on each object with one key, and drops the others.
class ByName final : public Trigger {
 public:
  explicit ByName(std::string key) : key_{std::move(key)} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    if (object.key == key_) return ctx.fire(object.id);
    ctx.drop(object.id);
  }

 private:
  std::string key_;
};

}  // namespace sakia::impl
