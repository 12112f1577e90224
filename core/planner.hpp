// Checks an app's manifest as a whole, and turns it into a `Plan`.
#pragma once

#include "core/plan.hpp"
#include "core/spec.hpp"

namespace sakia::impl {

/// Gives triggers, sources and sinks their behaviour.
class TriggerResolver {
 public:
  /// Throws `UsageError`, with the spec's origin, for an unknown kind or wrong settings.
  [[nodiscard]] virtual TriggerType resolve(const TriggerSpec& spec) const = 0;
  /// The trigger that carries out a `rerun`. It is told only of its source, and gets no objects.
  [[nodiscard]] virtual TriggerType resolve(const RerunSpec& spec) const = 0;
  /// These fill in all that depends on the kind and its settings, and throw as the first does.
  virtual void complete(const SourceSpec& /*spec*/, SourcePlan& /*source*/) const {}
  virtual void complete(const SinkSpec& /*spec*/, SinkPlan& /*sink*/) const {}

 protected:
  ~TriggerResolver() = default;
};

/// Checks `spec`. Throws `UsageError` with file, line and the nearest valid name.
Plan make_plan(AppSpec spec, const TriggerResolver& resolver);

}  // namespace sakia::impl
