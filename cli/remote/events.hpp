#pragma once

#include "cli/remote/commands.hpp"

#include <string>

namespace sakia::impl::remote {

/// Prints what the request publishes until it has ended, also through restarts of the server.
void follow_events(CommandContext& command, const std::string& id);

}  // namespace sakia::impl::remote
