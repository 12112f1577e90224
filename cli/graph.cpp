#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/drawing.hpp"
#include "connectors/built_in.hpp"
#include "executor/build/compiler.hpp"
#include "executor/build/workflow_import.hpp"
#include "triggers/plugin.hpp"
#include "triggers/registry.hpp"

namespace sakia::impl {
namespace {

/// Takes custom triggers, sources and sinks as they are written, so that drawing them needs no
/// plug-in.
class TrustingRegistry final : public TriggerRegistry {
 public:
  using TriggerRegistry::resolve;

  [[nodiscard]] TriggerType resolve(const TriggerSpec& spec) const override {
    if (spec.kind != "custom") return TriggerRegistry::resolve(spec);
    TriggerType type;
    const auto late = spec.settings.values.find("late");
    if (late != spec.settings.values.end()) {
      if (const auto* name = std::get_if<std::string>(&late->second)) type.late_bucket = *name;
    }
    return type;
  }
  void complete(const SourceSpec& /*spec*/, SourcePlan& /*source*/) const override {}
  void complete(const SinkSpec& /*spec*/, SinkPlan& /*sink*/) const override {}
};

Plan plan_of(const GraphCommand& command) {
  AppSpec spec = read_whole_app(command.app);
  if (command.plugins.empty()) return make_plan(std::move(spec), TrustingRegistry{});
  TriggerRegistry triggers;
  triggers.add(built_in_connectors());
  for (const auto& plugin : command.plugins) triggers.add(read_plugin(plugin, compile_plugin));
  return make_plan(std::move(spec), triggers);
}

}  // namespace

ExitStatus execute(const GraphCommand& command) {
  const Plan plan = plan_of(command);
  console().print(command.format == GraphCommand::Format::dot ? to_dot(plan) : to_mermaid(plan));
  return ExitStatus::success;
}

}  // namespace sakia::impl
