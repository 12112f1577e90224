#pragma once

#include "cli/cluster/local/reserved_port.hpp"
#include "cli/cluster/local/server_program.hpp"

namespace sakia::impl {

/// Throws `Error` if there is none.
std::filesystem::path find_etcd();

/// A cluster of one member.
ServerProgram etcd_program(const std::filesystem::path& folder, const ReservedPort& port,
                           const ReservedPort& peer_port, const ServerOptions& options);

}  // namespace sakia::impl
