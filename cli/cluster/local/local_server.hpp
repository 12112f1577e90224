// An etcd, a PostgreSQL or a Redis on loopback, as a child of this process.
#pragma once

#include "cli/cluster/local/child.hpp"
#include "cli/cluster/local/reserved_port.hpp"
#include "cli/cluster/local/server_log_file.hpp"
#include "cli/cluster/local/server_program.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace sakia::impl {

/// The server is killed with this object, or with this process however that ends. Its data and its
/// `log` stay in its folder. Calls throw `Error`, and come from one thread at a time.
class LocalServer {
 public:
  enum class Kind { etcd, postgres, redis };
  using Options = ServerOptions;

  /// Throws unless etcd and PostgreSQL can be found.
  static void check_installed();

  /// Starts it, and waits until it serves.
  LocalServer(Kind kind, const std::filesystem::path& folder, const Options& options = {});

  /// Ends it at once, if it runs.
  void kill() { child_.reset(); }
  /// Lets it end in good order, which spares its next start a recovery. It has a minute for that.
  void stop();
  /// Kills it, and starts it with the same address and data.
  void restart();

  [[nodiscard]] const std::string& name() const { return program_.name; }
  [[nodiscard]] std::string address() const { return port_.address(); }
  /// PostgreSQL's, for libpq. It is of the form `key=value ...`, and holds no secret.
  [[nodiscard]] const std::string& connection_string() const { return connection_string_; }
  [[nodiscard]] bool is_running() const { return child_ && !child_->exit_status(); }

 private:
  void start(const ServerProgram& program);

  const Kind kind_;
  const std::filesystem::path folder_;
  ServerLogFile log_;
  ReservedPort port_;
  std::optional<ReservedPort> peer_port_;
  ServerProgram program_;
  std::string connection_string_;
  std::optional<Child> child_;
};

}  // namespace sakia::impl
