#pragma once

#include "cli/cluster/local/reserved_port.hpp"
#include "cli/cluster/local/server_program.hpp"

namespace sakia::impl {

/// It syncs its append-only file before each answer. Throws `Error` if there is no Redis.
ServerProgram redis_program(const std::filesystem::path& folder, const ReservedPort& port,
                            const ServerOptions& options);

/// Redis 7 cuts a torn command off its file, but leaves that command's transaction open, and its
/// next start drops all that was written since. So it has the first of the two with no clients, and
/// with no rewrite, after which the next would refuse to cut the transaction off.
ServerProgram redis_without_clients(ServerProgram redis);

}  // namespace sakia::impl
