#pragma once

#include "buckets/journal/postgres/connection.hpp"
#include "buckets/journal/postgres/connection_string.hpp"

#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// Connects to all hosts at once, so that one which is frozen or gone does not hold up the others.
/// Gives those that take writes, in their order: one, unless a former primary still runs. `label`
/// is added to each connection's `application_name`.
///
/// If there is none within `limit`, it throws `Error` for a refused login, or else `Interrupted`.
std::vector<Handle> dial(const ConnectionString& target, const std::string& label, Duration limit);

}  // namespace sakia::impl::postgres
