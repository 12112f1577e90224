// A client of `sakia serve`. Link with `sakia::client`. See docs/library.md.
#pragma once

#include <sakia/app.hpp>
#include <sakia/error.hpp>
#include <sakia/result.hpp>
#include <sakia/status.hpp>
#include <sakia/time.hpp>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

namespace sakia {

namespace impl::remote {
class Session;
}

struct ClientOptions {
  /// A URL, or those of a cluster's gateways with commas between them. Empty: `$SAKIA_SERVER`, or
  /// the nodes of `sakia cluster up` in `data_folder`, or `http://127.0.0.1:7254`.
  std::string server{};
  /// Empty: `$SAKIA_TOKEN`, or, for a server on loopback, the file `token` in `data_folder`.
  std::string token{};
  /// The server's. Empty: `$XDG_DATA_HOME/sakia` or `~/.local/share/sakia`.
  std::filesystem::path data_folder{};
  /// The certificates to trust. Empty: those in `$SAKIA_CA_FILE`, or the system's.
  std::filesystem::path ca_file{};
  /// How long a server that has been reached before may be away or overloaded, until a call throws.
  Duration patience = std::chrono::minutes{1};
};

/// Reaches a server, with the calls of an embedded runtime. Its requests are durable. Thread-safe.
///
/// Its calls, and those of its apps and futures, throw `Error` if the server cannot be reached, and
/// `UsageError` if it refuses the token.
class SAKIA_API Client {
 public:
  /// Connects on first use. Throws `UsageError` for a malformed option.
  explicit Client(const ClientOptions& options = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  /// Requests go on. Those whose `on_result` is still to be called end here as `failed`, with an
  /// error that says so; other futures can still be waited for. Not to be run by a `ResultHandler`.
  ~Client();

  /// Sends the app in `folder`, and returns once it takes traffic. Throws `UsageError` if it is
  /// invalid.
  App deploy(const std::filesystem::path& folder);  // NOLINT(modernize-use-nodiscard)
  /// A deployed app, in whichever version is current. Throws `UsageError` if there is none.
  [[nodiscard]] App app(const std::string& name) const;
  /// A request of any caller. Throws `UsageError` if the server has no such request.
  [[nodiscard]] Future find(const std::string& request_id) const;

  /// Leaves `leased_bytes` and `lost_executors` at 0.
  [[nodiscard]] Status status() const;

 private:
  std::shared_ptr<impl::remote::Session> session_;
};

}  // namespace sakia
