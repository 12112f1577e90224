#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "triggers/state.hpp"
#include "triggers/windows.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// Puts objects in `GroupWindows` or `Sessions` by their time of arrival, and fires each at its
/// end.
template <class Open>
class ByGroupArrival final : public Trigger {
 public:
  explicit ByGroupArrival(const Settings& settings) : open_{settings} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    // After a restart the clock may stand before windows that have fired.
    open_.add(object, std::max(ctx.now(), open_.closed().value_or(Time::min())));
    arm(ctx);
  }

  void on_timer(TriggerContext& ctx) override {
    const Time until = is_draining_ ? Time::max() : ctx.now();
    for (std::size_t left = most_firings_at_once; left > 0; --left) {
      const std::optional<Time> end = open_.next_end();
      if (!end || *end > until) break;
      open_.fire_next(ctx);
    }
    if (!open_.next_end() && std::exchange(is_draining_, false)) open_.reopen();
    arm(ctx);
  }

  void on_close(TriggerContext& ctx) override {
    is_draining_ = true;
    on_timer(ctx);
  }

  [[nodiscard]] std::string waiting_for() const override { return open_.waiting_for(); }

  [[nodiscard]] std::string save() const override {
    return save_state(version, open_.state(), is_draining_);
  }
  void restore(std::string_view saved) override {
    typename Open::State state;
    restore_state(saved, version, state, is_draining_);
    open_.restore(std::move(state));
  }

 private:
  static constexpr char version = 1;

  void arm(TriggerContext& ctx) const {
    ctx.set_timer(is_draining_ ? ctx.now() : open_.next_end());
  }

  Open open_;
  bool is_draining_ = false;
};

}  // namespace sakia::impl
