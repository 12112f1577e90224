#pragma once

#include "executor/sandbox/spec.hpp"

#include <sys/types.h>

namespace sakia::impl {

/// The user and the group inside.
inline constexpr uid_t inner_user = 1000;

/// Gives a new mount namespace a root that has only the spec's views, its own /proc, a few devices,
/// and an empty /tmp and /dev/shm. Throws `Error`.
void build_root(const SandboxSpec& spec);

}  // namespace sakia::impl
