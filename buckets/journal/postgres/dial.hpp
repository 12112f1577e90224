#pragma once

#include "buckets/journal/postgres/connection.hpp"
#include "buckets/journal/postgres/connection_string.hpp"
#include "net/listener.hpp"

#include <functional>
#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// Gives a host's addresses in numbers, or throws `Error`.
using LookUpHost = std::function<std::vector<std::string>(const std::string& host)>;

/// Connects to all addresses of all hosts at once, so that one which is frozen or gone does not
/// hold up the others. Gives those that take writes. They lead to one server, unless a former
/// primary still runs. `label` is added to each connection's `application_name`.
///
/// If there is none within `limit`, it throws `Error` for a refused login, or else `Interrupted`.
std::vector<Handle> dial(const ConnectionString& target, const std::string& label, Duration limit,
                         const LookUpHost& look_up = look_up_host);

}  // namespace sakia::impl::postgres
