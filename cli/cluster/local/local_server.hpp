// An etcd or a Redis on loopback, as a child of this process.
#pragma once

#include "cli/cluster/local/child.hpp"
#include "core/fd.hpp"
#include "net/access/access.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A free port of 127.0.0.1. While this lives the kernel gives it to nobody else, but a server that
/// asks for it with `SO_REUSEADDR` can listen there.
class ReservedPort {
 public:
  ReservedPort();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(number_); }

 private:
  Fd socket_;
  int number_ = 0;
};

/// The server is killed with this object, or with this process however that ends. Its data and its
/// `log` stay in its folder. Calls throw `Error`, and come from one thread at a time.
class LocalServer {
 public:
  enum class Kind {
    etcd,   ///< A cluster of one member.
    redis,  ///< It syncs its append-only file before each answer.
  };

  struct Options {
    /// Every client must then show a certificate from the authority. Without it, any user of the
    /// machine can reach the server.
    std::optional<TlsFiles> tls;
    std::vector<std::string> arguments;  ///< They override the usual ones.
  };

  /// Throws unless both programs can be found: on `PATH`, or in a build folder's `tools`.
  static void check_installed();

  /// Starts `etcd` or `redis-server`, and waits up to a minute until it serves.
  LocalServer(Kind kind, const std::filesystem::path& folder, const Options& options = {});

  /// Ends it at once, if it runs.
  void kill() { child_.reset(); }
  /// Kills it, and starts it with the same address and data.
  void restart();

  [[nodiscard]] std::string address() const { return port_.address(); }
  [[nodiscard]] bool is_running() const { return child_ && !child_->exit_status(); }

 private:
  void start(const std::vector<std::string>& arguments);
  void await_ready(std::uintmax_t log_start);

  const Kind kind_;
  const std::filesystem::path log_;
  ReservedPort port_;
  std::optional<ReservedPort> peer_port_;
  std::vector<std::string> arguments_;
  std::optional<Child> child_;
};

}  // namespace sakia::impl
