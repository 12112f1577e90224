// Plans in a few words, for tests of the pure classes.
#pragma once

#include "buckets/store/store.hpp"
#include "core/limits.hpp"
#include "core/plan.hpp"
#include "triggers/registry.hpp"

#include <memory>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The first function is the entry.
inline std::shared_ptr<const Plan> plan_of(std::vector<FunctionSpec> functions,
                                           std::vector<TriggerSpec> triggers = {},
                                           std::uint64_t max_invocations = 1000,
                                           std::vector<BucketSpec> buckets = {}) {
  AppSpec spec{.name = "test", .entry = functions.front().name, .max_invocations = max_invocations};
  spec.functions = std::move(functions);
  spec.triggers = std::move(triggers);
  spec.buckets = std::move(buckets);
  return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
}

inline std::shared_ptr<AppStore> small_store() {
  return std::make_shared<AppStore>(StoreBudget{limits::mib, 0, {}});
}

}  // namespace sakia::impl
