// In which slots a request may fire `serial` functions.
#pragma once

#include "actors/scheduler/group_claims.hpp"
#include "buckets/checkpoint.hpp"
#include "core/plan.hpp"

#include <span>
#include <string_view>

namespace sakia::impl {

/// For a call of that function, or a put into that bucket, of a plan that `is_divisible_by_group`.
SlotSet slots_of_call(const Plan& plan, std::string_view function,
                      std::span<const ObjectPtr> inputs);
SlotSet slots_of_put(const Plan& plan, std::string_view bucket, std::span<const ObjectPtr> objects);
/// For a request that goes on from there, which another version may have left.
SlotSet slots_of_checkpoint(const Plan& plan, const Checkpoint& checkpoint);

}  // namespace sakia::impl
