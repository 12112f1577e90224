#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "triggers/state.hpp"
#include "triggers/windows.hpp"

#include <algorithm>
#include <string>

namespace sakia::impl {

/// Puts objects in windows by their time of arrival, and fires each window at its end.
class ByTime final : public Trigger {
 public:
  explicit ByTime(const Settings& settings) : windows_{settings} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    const bool first = !windows_.next_end();
    // After a restart the clock may stand before windows that have fired.
    windows_.add(object.id, std::max(ctx.now(), windows_.state().closed.value_or(Time::min())));
    if (first) ctx.set_timer(windows_.next_end());
  }

  void on_timer(TriggerContext& ctx) override {
    windows_.fire_until(ctx.now(), ctx);
    ctx.set_timer(windows_.next_end());
  }

  void on_close(TriggerContext& ctx) override {
    windows_.fire_until(Time::max(), ctx);
    windows_.reopen();
    ctx.set_timer(std::nullopt);
  }

  [[nodiscard]] std::string waiting_for() const override { return windows_.waiting_for(); }

  [[nodiscard]] std::string save() const override { return save_state(version, windows_.state()); }
  void restore(std::string_view saved) override { restore_state(saved, version, windows_.state()); }

 private:
  static constexpr char version = 1;

  Windows windows_;
};

}  // namespace sakia::impl
