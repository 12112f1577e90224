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
  const auto found = std::ranges::find(app.collections, name, &CollectionSpec::name);
  if (found == app.collections.end()) {
    std::vector<std::string> names;
    for (const CollectionSpec& collection : app.collections) names.push_back(collection.name);
    throw UsageError{place + quote(key) + " of function " + quote(function.spec.name) +
                     " names the collection " + quote(name) +
                     ", which has no [collections.NAME] table" + suggest(name, names)};
  }
  const auto index = static_cast<CollectionIndex>(found - app.collections.begin());
  if (!found->is_strong) return index;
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

std::vector<FunctionIndex> functions_reached(const Plan& plan, FunctionIndex entry) {
  std::set<FunctionIndex> reached{entry};
  for (const TriggerPlan& trigger : plan.triggers) {
    const bool stays = trigger.type.scope != TriggerType::Scope::app;
    if (stays && plan.functions[entry].reaches[trigger.bucket]) reached.insert(trigger.run);
  }
  return {reached.begin(), reached.end()};
}

}  // namespace sakia::impl
