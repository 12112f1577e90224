// What differs between the servers that a `LocalServer` runs. Calls throw `Error`.
#pragma once

#include "net/access/access.hpp"

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

struct ServerOptions {
  /// Every client must then show a certificate from the authority. Without it, any user of the
  /// machine can reach the server.
  std::optional<TlsFiles> tls;
  std::vector<std::string> arguments;  ///< They override the usual ones.
  /// PostgreSQL's, which a folder keeps from its first start. Without it, none is asked for.
  std::string password;
};

struct ServerProgram {
  std::string name;  ///< For messages.
  std::vector<std::string> command;
  std::string ready_sign;  ///< Its log has this once it serves.
  Duration start_time = std::chrono::minutes{1};
  int kill_signal = SIGKILL;
  int stop_signal = SIGTERM;
  /// A file that a crash leaves, and that could keep the next start from happening.
  std::filesystem::path pid_file;

  void add(const std::vector<std::string>& arguments) {
    command.insert(command.end(), arguments.begin(), arguments.end());
  }
};

/// A program on `PATH`, or where dev.sh unpacks Debian's `package`.
std::optional<std::filesystem::path> find_server(const std::string& name,
                                                 const std::string& package);

/// Says what to install.
[[noreturn]] void throw_not_installed(const std::string& name);

}  // namespace sakia::impl
