#pragma once

#include "actors/apps/options.hpp"

#include <string>
#include <string_view>

namespace sakia::impl {

/// Says how a visitor's request to a watched version is compared with the version before. During a
/// trial, it may bind the request to that version. `is_sandboxed` says that functions run in a
/// sandbox where they cannot write files.
RolloutCheck plan_rollout_check(RouteBinding& binding, const std::string& host,
                                std::string_view method, const PathSegments& path,
                                bool is_sandboxed);

/// Whether a route's own function has answered 5xx. What `on_response` answers is mostly the
/// origin's doing.
bool has_answered_5xx(const Plan& plan, const std::string& entry, const Outcome& outcome);

}  // namespace sakia::impl
