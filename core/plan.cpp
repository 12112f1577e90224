#include "core/plan.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

std::string unknown_function(const AppSpec& spec, std::string_view name) {
  std::vector<std::string> names;
  for (const FunctionSpec& function : spec.functions) names.push_back(function.name);
  return "unknown function " + quote(name) + suggest(name, names);
}

FunctionIndex Plan::function_named(std::string_view name) const {
  const auto found = std::ranges::find(spec.functions, name, &FunctionSpec::name);
  if (found == spec.functions.end()) throw UsageError{unknown_function(spec, name)};
  return static_cast<FunctionIndex>(found - spec.functions.begin());
}

bool Plan::has_side_effects() const {
  // A serial function must not run beside an earlier attempt either.
  return std::ranges::any_of(spec.functions, [](const FunctionSpec& function) {
    return function.side_effects || function.is_serial;
  });
}

bool has_independent_requests(const Plan& plan) {
  const auto spans_requests = [](const TriggerPlan& trigger) {
    return trigger.type.scope == TriggerType::Scope::app ||
           trigger.type.scope == TriggerType::Scope::actor;
  };
  // All its instances run on one thread, so they may share variables.
  const auto is_custom = [](const TriggerSpec& trigger) { return trigger.kind == "custom"; };
  const auto is_limited = [](const FunctionSpec& function) {
    return function.is_gated() || function.max_concurrency.has_value();
  };
  const AppSpec& spec = plan.spec;
  return spec.collections.empty() && spec.sinks.empty() && spec.service.max_executors != 1U &&
         std::ranges::none_of(plan.triggers, spans_requests) &&
         std::ranges::none_of(spec.triggers, is_custom) &&
         std::ranges::none_of(spec.functions, is_limited);
}

std::uint64_t checked_size(const Params& params) {
  std::uint64_t size = 0;
  for (const auto& [name, value] : params) size += name.size() + value.size();
  if (size <= limits::params_size) return size;
  throw UsageError{"the parameters take " + format_size(size) + ", and the limit is " +
                   format_size(limits::params_size) + " (pass large values as inputs)"};
}

FunctionIndex Plan::entry_named(std::string_view name) const {
  if (!name.empty()) return function_named(name);
  if (entry) return *entry;
  if (!sources.empty()) {
    throw UsageError{"the app " + quote(spec.name) + " has no \"entry\"; name the function to " +
                     "call, or give no input, so that its sources are read"};
  }
  throw UsageError{
      "the app " + quote(spec.name) + " has no \"entry\"; name the function to call, or " +
      (spec.routes.empty() ? "deploy it to a server, which runs its schedules"
                           : "serve the routes with \"sakia serve --edge-listen HOST:PORT\"")};
}

}  // namespace sakia::impl
