#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "triggers/state.hpp"
#include "triggers/windows.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {

/// Puts objects in windows by their time of arrival, and fires each window at its end.
class ByTime final : public Trigger {
 public:
  explicit ByTime(const Settings& settings) : windows_{settings} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    const bool first = !windows_.next_end();
    // After a restart the clock may stand before windows that have fired.
    windows_.add(object, std::max(ctx.now(), windows_.closed().value_or(Time::min())));
    if (first) ctx.set_timer(windows_.next_end());
  }

  void on_timer(TriggerContext& ctx) override {
    fire_until(ctx.now(), ctx);
    ctx.set_timer(windows_.next_end());
  }

  void on_close(TriggerContext& ctx) override {
    fire_until(Time::max(), ctx);
    windows_.reopen();
    ctx.set_timer(std::nullopt);
  }

  [[nodiscard]] std::string waiting_for() const override { return windows_.waiting_for(); }

  [[nodiscard]] std::string save() const override { return save_state(version, windows_.state()); }
  void restore(std::string_view saved) override {
    Windows::State state;
    restore_state(saved, version, state);
    windows_.restore(std::move(state));
  }

 private:
  static constexpr char version = 1;

  void fire_until(Time time, TriggerContext& ctx) {
    for (auto end = windows_.next_end(); end && *end <= time; end = windows_.next_end()) {
      windows_.fire_next(ctx);
    }
  }

  Windows windows_;
};

}  // namespace sakia::impl
