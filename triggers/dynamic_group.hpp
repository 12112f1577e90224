#pragma once

#include <sakia/trigger.hpp>
#include "triggers/by_key.hpp"
#include "triggers/state.hpp"

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Fires once for each group, in the groups' byte order, when nothing more can come.
class DynamicGroup final : public Trigger {
 public:
  void on_object(const ObjectRef& object, TriggerContext& /*ctx*/) override {
    groups_[object.group].push_back({object.key, object.id});
  }

  void on_close(TriggerContext& ctx) override {
    for (auto& [group, objects] : std::exchange(groups_, {})) fire_by_key(std::move(objects), ctx);
  }

  [[nodiscard]] std::string waiting_for() const override {
    return groups_.empty() ? "" : "the end of all that can still send to it";
  }

  [[nodiscard]] std::string save() const override { return save_state(version, groups_); }
  void restore(std::string_view saved) override { restore_state(saved, version, groups_); }

 private:
  static constexpr char version = 1;

  std::map<std::string, std::vector<KeyedObject>> groups_;
};

}  // namespace sakia::impl
