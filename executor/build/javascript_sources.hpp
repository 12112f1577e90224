// Which functions are in JavaScript. They run in executors of their own, so a node must know that
// before it has run any of an app's code.
#pragma once

#include "core/spec.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// After `settle_languages`.
inline bool is_in_javascript(const FunctionSpec& function) {
  return std::ranges::any_of(function.libraries, is_javascript);
}

/// The names that a module's `export` statements spell out.
std::set<std::string> exported_names(std::string_view module);

/// Where a function's `libraries` mix JavaScript with other code, drops the JavaScript unless it
/// exports that function. Throws `Error` if it cannot be read.
void settle_languages(std::vector<FunctionSpec>& functions);

}  // namespace sakia::impl
