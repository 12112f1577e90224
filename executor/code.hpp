#pragma once

#include <sakia/abi.h>
#include "executor/setup.hpp"

#include <vector>

namespace sakia::impl {

/// An app's code, loaded for the life of the process.
class Code {
 public:
  /// Throws `Error` if a library cannot be used or a function is missing.
  Code(const Setup& setup, const sakia_module* own_functions);

  /// Runs each `SAKIA_INIT` of the modules in use. Throws `Error` if one fails.
  void initialise() const;

  [[nodiscard]] sakia_status run(FunctionIndex function, const sakia_attempt& attempt) const {
    return functions_[function]->run(&attempt);
  }

 private:
  std::vector<const sakia_module*> modules_;
  std::vector<const sakia_entry*> functions_;
};

}  // namespace sakia::impl
