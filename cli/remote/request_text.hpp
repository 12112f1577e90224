// What a person is told of a request, from the server's description of it.
#pragma once

#include "cli/remote/request_tree.hpp"
#include "sdk/client/json.hpp"

#include <string>
#include <vector>

namespace sakia::impl::remote {

/// "running", "succeeded", "failed", "timed out" or "cancelled".
std::string state_of(const Json& request);
/// How long it has run, or ran.
Duration age_of(const Json& request);

/// What runs, what it waits for, and each attempt's error.
std::string description_of(const Json& request, const std::vector<TreeMember>& tree);
/// One line, with no line break, for while it runs.
std::string progress_of(const Json& request);
/// A line and a bar for each attempt of a request and its descendants.
std::string timeline_of(const std::vector<TreeMember>& tree);

/// " on NODE" for an attempt in a cluster, and else empty.
std::string place_of(const Json& attempt);

}  // namespace sakia::impl::remote
