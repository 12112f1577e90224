// Which triggers hear that nothing more can come.
#pragma once

#include "core/plan.hpp"

#include <optional>
#include <span>
#include <vector>

namespace sakia::impl {

/// A trigger that holds objects or waits for some.
struct Waiter {
  TriggerIndex trigger = 0;
  /// Its oldest object, if it is ready to hear `on_close`.
  std::optional<ObjectId> oldest;
  bool has_timer = false;
};

/// Which of a function's `reaches` and `reaches_across` to go by.
using Reach = std::vector<bool> FunctionPlan::*;

/// The waiters that close now. One does when no unfinished function and no other waiter can reach
/// its bucket. Of waiters that block only each other, the bucket with the oldest object closes.
std::vector<TriggerIndex> choose_closing(const Plan& plan, Reach reach,
                                         std::span<const FunctionIndex> unfinished,
                                         std::span<const Waiter> waiters);

}  // namespace sakia::impl
