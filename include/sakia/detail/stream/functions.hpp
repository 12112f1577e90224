// Adds a pipeline's functions to a `Workflow`, and runs them in executors. Not part of the API.
//
// A function's constants name each step's code by its place in the program or library. An executor
// has loaded the same file, at another address.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/graph.hpp>
#include <sakia/detail/stream/inputs.hpp>
#include <sakia/detail/stream/layout.hpp>
#include <sakia/detail/stream/plan.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/function.hpp>
#include <sakia/rule.hpp>
#include <sakia/workflow.hpp>

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

SAKIA_DETAIL_LOCAL inline std::int64_t module_address() {
  return reinterpret_cast<std::intptr_t>(&this_module);
}

inline const void* file_at(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

SAKIA_DETAIL_LOCAL inline std::string to_constants(Plan plan) {
  for (const Step& step : plan.steps) {
    for (const Code& code : {step.make, step.start, step.first, step.second}) {
      if (!code.is_address || file_at(code.as<const void*>()) == file_at(&this_module)) continue;
      refuse(step.label, "its function is null, or in another library; call it from a lambda");
    }
  }
  relocate(plan, -module_address());
  std::string constants;
  put(constants, plan);
  return constants;
}

SAKIA_DETAIL_LOCAL inline void run_stage(Context& ctx) {
  // A stream of single events runs one function over and over, or a few.
  thread_local std::vector<std::pair<std::string, Plan>> plans;
  std::string_view constants = ctx.constants();
  auto known = std::find_if(plans.begin(), plans.end(),
                            [&](const auto& plan) { return plan.first == constants; });
  if (known == plans.end()) {
    known = plans.emplace(plans.end(), constants, Plan{});
    take(constants, known->second);
    relocate(known->second, module_address());
  }
  Stage{ctx, known->second}.run();
}

SAKIA_DETAIL_LOCAL inline void add_functions(Workflow& workflow,
                                             const std::vector<StageFunction>& stages,
                                             std::optional<Duration> timeout,
                                             std::optional<Duration> rerun) {
  for (const StageFunction& stage : stages) {
    auto function = workflow.function<run_stage>(stage.name).constants(to_constants(stage.plan));
    for (const std::string& bucket : stage.sends) function.sends(bucket);
    for (const std::string& collection : stage.reads) function.reads(collection);
    if (timeout) function.timeout(*timeout);
    if (stage.trigger.empty()) continue;
    const Rule rule{stage.trigger, stage.settings};
    const bool is_hedged = rerun && stage.plan.role == Role::read;
    function.on(stage.name, is_hedged ? rule.rerun(stage.name, *rerun) : rule);
  }
  workflow.function<report_rejected>(unhandled_rejects)
      .on(unhandled_rejects, Rule{"by_batch_size", gathering()});
}

inline void add_collections_and_connectors(Workflow& workflow, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.kind != NodeKind::look_up) continue;
    const Node& first = *std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& one) {
      return one.kind == NodeKind::look_up && one.step.name == node.step.name;
    });
    if (&first == &node) workflow.collection(node.step.name, node.consistency);
    if (first.consistency != node.consistency) {
      refuse(node.step.label,
             "it gives its collection another consistency than " + first.step.label);
    }
  }
  for (const auto& [is_source, kind, end, settings] : graph.connectors) {
    is_source ? workflow.source(kind, end, settings) : workflow.sink(kind, end, settings);
  }
}

}  // namespace sakia::detail::stream
