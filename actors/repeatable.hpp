#pragma once

#include "buckets/work.hpp"
#include "core/plan.hpp"

namespace sakia::impl {

/// Whether an attempt that has begun, and is lost through no fault of its own, may run again.
inline bool is_repeatable(const Invocation& invocation, const Plan& plan) {
  const FunctionSpec& spec = plan.functions[invocation.function].spec;
  const bool runs_at_most_once = spec.side_effects && spec.attempts == 1;
  return !runs_at_most_once && invocation.repeats() != Repeats::not_at_all;
}

}  // namespace sakia::impl
