#pragma once

#include "core/plan.hpp"
#include "core/subprocess.hpp"
#include "executor/setup.hpp"

#include <filesystem>
#include <string>
#include <vector>

struct sockaddr;

namespace sakia::impl {

/// What a node starts to have an app's processes. It gets the descriptors of launcher.hpp, and must
/// end, with all that it has started, once the node closes the socket.
struct Launch {
  std::vector<std::string> arguments;  ///< The first is the program's path.
  std::vector<std::string> environment;
};

/// Keeps deployed code from the server and from other apps. All of an app's code that runs, its
/// compiler included, is started through this, and a node knows no more of how it is confined.
/// Thread-safe. Calls may block, and throw `UsageError` for what the app must not have.
class Sandbox {
 public:
  virtual ~Sandbox() = default;

  /// Checks what the app asks for, and fills in the limits that it leaves out.
  virtual void settle(AppSpec& app) const = 0;
  /// As `run_command`, for one step of building that app.
  [[nodiscard]] virtual CommandResult run(const AppSpec& app, const Subprocess& command) const = 0;
  /// It may change `setup` to what holds inside.
  [[nodiscard]] virtual Launch launch(const Plan& plan, Setup& setup) const = 0;

  // For the app's sources and sinks, which run in the server.
  /// As `open`, for an absolute path that the app's functions could use in that way.
  [[nodiscard]] virtual int open_file(const AppSpec& app, const std::filesystem::path& path,
                                      int flags) const = 0;
  [[nodiscard]] virtual bool may_connect(const AppSpec& app, const sockaddr& address) const = 0;
};

}  // namespace sakia::impl
