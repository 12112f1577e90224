// A workflow as a step of another. See docs/library.md.
#pragma once

#include <sakia/detail/composer.hpp>
#include <sakia/detail/flow_steps.hpp>
#include <sakia/detail/workflow_steps.hpp>
#include <sakia/rule.hpp>
#include <sakia/workflow.hpp>

#include <optional>
#include <string>
#include <utility>

namespace sakia {

/// Where a step's outcome goes, as one object with the key and the group of its first input.
struct StepOptions {
  std::string reply_to{};    ///< The bucket that gets its result. Default: the request's result.
  std::string on_failure{};  ///< The bucket that gets its error. Default: the request fails.
};

/// Sets up a step. Valid until the workflow that it is in is moved or destroyed.
class WorkflowStep {
 public:
  explicit WorkflowStep(Workflow::Function<void> caller) : caller_{caller} {}

  /// Adds a trigger that runs it on the objects of a bucket: a `Bucket<T>`, or a name.
  template <class AnyBucket>
  WorkflowStep on(const AnyBucket& bucket, Rule rule = immediate()) {
    return WorkflowStep{caller_.on(bucket, std::move(rule))};
  }

 private:
  Workflow::Function<void> caller_;
};

/// Adds to `whole` a function called `name`, which runs a copy of `part` on its inputs, as a child
/// request. Throws `UsageError` if the options of the two workflows disagree.
SAKIA_DETAIL_LOCAL inline WorkflowStep add_step(Workflow& whole, const std::string& name,
                                                Workflow part, const StepOptions& options = {}) {
  using detail::Composer;
  const Composer::Part copy{std::move(part), name, name + ".inputs"};
  const std::string results = options.reply_to.empty() ? name + ".result" : options.reply_to;
  detail::Wiring<std::string> wiring;
  for (const std::string& text :
       {Composer::entry_of(copy), copy.spreader, results, options.on_failure}) {
    wiring.arguments.push_back({std::nullopt, text});
  }
  auto caller = whole.function<detail::call_from_workflow>(name).sends(results);
  Composer::set_constants(whole, wiring);
  if (!options.on_failure.empty() && options.on_failure != results) {
    caller.sends(options.on_failure);
  }
  if (options.reply_to.empty()) whole.function<detail::reply_with_result>(results).on(results);
  Composer::add(whole, copy);
  return WorkflowStep{caller};
}

}  // namespace sakia
