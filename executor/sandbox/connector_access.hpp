// Sources and sinks run in the server. These rules keep them to what their app's sandbox allows.
#pragma once

#include "core/spec.hpp"
#include "executor/sandbox/settings.hpp"

#include <filesystem>

struct sockaddr;

namespace sakia::impl {

/// Throws `UsageError` if a built-in source or sink of the app could never be allowed.
void check_connectors(const SandboxSettings& settings, const AppSpec& app);

/// As `Sandbox::open_file`.
int open_for_connector(const SandboxSettings& settings, const AppSpec& app,
                       const std::filesystem::path& path, int flags);

/// Whether a connection to it stays on this machine's loopback, or is no IP connection.
bool is_local_address(const sockaddr& address);

}  // namespace sakia::impl
