#pragma once

#include <sakia/trigger.hpp>
#include "triggers/state.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// Starts another attempt of a source whose latest one has run for too long.
class Rerun final : public Trigger {
 public:
  explicit Rerun(Duration after) : after_{after} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override { ctx.drop(object.id); }

  void on_source_started(const Source& source, TriggerContext& ctx) override {
    forget(source.id);
    const Time due = ctx.now() + after_;
    due_.emplace(source.id, due);
    queue_.emplace(due, source.id);
    arm(ctx);
  }

  void on_source_finished(const Source& source, TriggerContext& ctx) override {
    forget(source.id);
    arm(ctx);
  }

  bool on_source_failed(const Source& source, TriggerContext& ctx) override {
    on_source_finished(source, ctx);
    return false;
  }

  void on_timer(TriggerContext& ctx) override {
    while (!queue_.empty() && queue_.begin()->first <= ctx.now()) {
      const SourceId source = queue_.begin()->second;
      forget(source);
      ctx.rerun(source);
    }
    arm(ctx);
  }

  [[nodiscard]] std::string save() const override { return save_state(version, due_, queue_); }
  void restore(std::string_view saved) override { restore_state(saved, version, due_, queue_); }

 private:
  static constexpr char version = 1;

  void forget(SourceId source) {
    if (const auto entry = due_.extract(source)) queue_.erase({entry.mapped(), source});
  }

  void arm(TriggerContext& ctx) const {
    ctx.set_timer(queue_.empty() ? std::nullopt : std::optional{queue_.begin()->first});
  }

  Duration after_;
  std::map<SourceId, Time> due_;
  std::set<std::pair<Time, SourceId>> queue_;  ///< The same, by time.
};

}  // namespace sakia::impl
