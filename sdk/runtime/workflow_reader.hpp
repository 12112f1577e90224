#pragma once

#include "core/spec.hpp"

namespace sakia {
class Workflow;
}

namespace sakia::impl {

class WorkflowReader {
 public:
  /// What `read_manifest` is for a manifest. Throws `UsageError` for what only a workflow can get
  /// wrong; `make_plan` checks the rest.
  static AppSpec read(const Workflow& workflow);
};

/// `compile_sources` for the functions that have any; the others are in this program.
void compile_given_sources(AppSpec& spec);

}  // namespace sakia::impl
