// The commands that talk to a server. cli/remote_syntax.cpp has their options.
#pragma once

#include "cli/given.hpp"
#include "sdk/client/connection.hpp"

#include <string>

namespace sakia::impl::remote {

/// What a command works with. Each of the functions below is one command, and throws if it fails.
struct Invoked {
  explicit Invoked(Given arguments);

  Json get(Target target) { return connection.ask({.method = "GET", .target = std::move(target)}); }
  /// Prints `answer` if `--json` was given, and else `text`.
  void print(const Json& answer, const std::string& text) const;
  /// Another connection, which tries only once: for a line of progress, or a process's last
  /// seconds.
  [[nodiscard]] Connection impatient() const;

  const Given given;
  Connection connection;
};

// calls.cpp
void call(Invoked& command);
void result(Invoked& command);
void put(Invoked& command);

// requests.cpp
void list_requests(Invoked& command);
void describe(Invoked& command);
void trace(Invoked& command);
void cancel_request(Invoked& command);
void retry(Invoked& command);

// apps.cpp
void deploy_app(Invoked& command);
void promote(Invoked& command);
void roll_back(Invoked& command);
void status(Invoked& command);
void list_apps(Invoked& command);
void list_triggers(Invoked& command);
void describe_app(Invoked& command, const std::string& name);
void pause_or_resume(Invoked& command);
void remove(Invoked& command);

// collections.cpp
void list_collections(Invoked& command);
void list_keys(Invoked& command);
void get_value(Invoked& command);
void export_rows(Invoked& command);
void import_rows(Invoked& command);
/// Of all those apps. Empty if they have none.
std::string table_of_collections(const std::vector<Json>& apps);

// backup.cpp
void backup(Invoked& command);
/// It needs no server.
void restore(const Given& given);

// logs.cpp
void logs(Invoked& command);

}  // namespace sakia::impl::remote
