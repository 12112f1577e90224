#pragma once

#include <sakia/workflow.hpp>

/// Adds the function "from_module", whose code is in a shared library.
SAKIA_API void add_module_function(sakia::Workflow& flow);
