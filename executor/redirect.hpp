// Redirects calls of a shared library's functions within this process, as LD_PRELOAD would. Unlike
// that variable, it needs no say in how the process starts, and child programs do not inherit it.
#pragma once

#include <span>

namespace sakia::impl {

struct Redirection {
  const char* name;
  void* replacement;
  void** original;  ///< Gets the function's address, for the replacement to call.
};

/// From now on the functions' callers reach the replacements: those in libraries that are loaded,
/// those in libraries that are loaded later, and those that use `dlsym`. Calls that the defining
/// library makes to itself may not. Returns false if the system forbids it.
bool redirect_calls(std::span<const Redirection> redirections);

}  // namespace sakia::impl
