#include "core/plan_collections.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <set>
#include <string>

namespace sakia::impl {
namespace {

/// `key` is where the function's table names it.
CollectionIndex add_use(const AppSpec& app, FunctionPlan& function, const std::string& key,
                        const std::string& name) {
  const std::string place = function.spec.origin.at(key);
  CollectionIndex index = 0;
  try {
    index = collection_named(app, name);
  } catch (const UsageError& error) {
    throw UsageError{place + quote(key) + " of function " + quote(function.spec.name) +
                     " names what has no [collections.NAME] table: " + error.what()};
  }
  if (!app.collections[index].is_strong) return index;
  if (function.strong.value_or(index) != index) {
    throw UsageError{
        place + "the function " + quote(function.spec.name) + " names two strong collections, " +
        quote(app.collections[function.strong.value_or(index)].name) + " and " + quote(name) +
        ". Each has its own leader, and one invocation cannot be serialised by two; merge them, "
        "make one eventual, or split the function"};
  }
  function.strong = index;
  return index;
}

}  // namespace

CollectionIndex collection_named(const AppSpec& app, std::string_view name) {
  const auto found = std::ranges::find(app.collections, name, &CollectionSpec::name);
  if (found != app.collections.end()) return found - app.collections.begin();
  std::vector<std::string> names;
  for (const CollectionSpec& collection : app.collections) names.push_back(collection.name);
  throw UsageError{"the app " + quote(app.name) + " has no collection " + quote(name) +
                   suggest(name, names)};
}

void link_collections(Plan& plan) {
  for (FunctionPlan& function : plan.functions) {
    std::set<CollectionIndex> used;
    for (const std::string& name : function.spec.writes) {
      used.insert(add_use(plan.spec, function, "writes", name));
    }
    function.writes.assign(used.begin(), used.end());
    function.writes_strong = function.strong.has_value();
    for (const std::string& name : function.spec.reads) {
      used.insert(add_use(plan.spec, function, "reads", name));
    }
    function.collections.assign(used.begin(), used.end());
  }
}

Footprint footprint_of(const Plan& plan, FunctionIndex entry) {
  Footprint found{.functions = {entry}};
  for (const TriggerPlan& trigger : plan.triggers) {
    if (!plan.functions[entry].reaches[trigger.bucket]) continue;
    if (trigger.type.scope == TriggerType::Scope::app) {
      found.crosses = true;
    } else {
      found.functions.insert(trigger.run);
    }
  }
  for (const SinkPlan& sink : plan.sinks) {
    found.crosses = found.crosses || plan.functions[entry].reaches[sink.bucket];
  }
  for (const FunctionIndex index : found.functions) {
    const FunctionPlan& function = plan.functions[index];
    found.collections.insert(function.collections.begin(), function.collections.end());
    if (!function.strong) continue;
    found.strong.insert(*function.strong);
    if (function.writes_strong) found.strong_written.insert(*function.strong);
  }
  return found;
}

}  // namespace sakia::impl
