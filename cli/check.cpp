#include "executor/check.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "connectors/built_in.hpp"
#include "core/log.hpp"
#include "core/plan.hpp"
#include "core/text.hpp"
#include "executor/build/compiler.hpp"
#include "executor/build/workflow_import.hpp"
#include "triggers/plugin.hpp"
#include "triggers/registry.hpp"

namespace sakia::impl {

ExitStatus execute(const CheckCommand& command) {
  const Progress progress{[] { return "compiling"; }};
  AppSpec spec = read_whole_app(command.app);
  TriggerRegistry triggers;
  triggers.add(built_in_connectors());
  for (const auto& plugin : command.plugins) triggers.add(read_plugin(plugin, compile_plugin));
  // A wrong graph is reported before the compiler's seconds are spent.
  for (const auto& warning : make_plan(spec, triggers).warnings) log(LogLevel::warn, warning);
  compile_sources(spec);
  const Plan plan = make_plan(std::move(spec), triggers);
  check_code(plan);
  console().print(printable(plan.spec.name) +
                  " is valid: " + counted(plan.functions.size(), "function") + ", " +
                  counted(plan.buckets.size(), "bucket") + ", " +
                  counted(plan.spec.triggers.size(), "trigger") + "\n");
  return ExitStatus::success;
}

}  // namespace sakia::impl
