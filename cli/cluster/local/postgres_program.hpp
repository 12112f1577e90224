#pragma once

#include "cli/cluster/local/reserved_port.hpp"
#include "cli/cluster/local/server_program.hpp"

namespace sakia::impl {

/// Unless it exists, makes `folder`/data, whose one user is the superuser `sakia`. It appears whole
/// or not at all. Throws `Error`.
void make_postgres_data(const std::filesystem::path& folder, const std::string& password);

/// Makes what it needs in `folder`. Throws `Error`.
ServerProgram postgres_program(const std::filesystem::path& folder, const ReservedPort& port,
                               const ServerOptions& options);

/// For libpq, in the form `key=value ...`, where a later key overrides an earlier one. It names a
/// file in `folder` for the password, and shows the server's own certificate.
std::string postgres_connection_string(const std::filesystem::path& folder,
                                       const ReservedPort& port, const ServerOptions& options);

}  // namespace sakia::impl
