// The commands that talk to a server. cli/remote_syntax.cpp has their options.
#pragma once

#include "cli/given.hpp"
#include "sdk/client/connection.hpp"

#include <string>

namespace sakia::impl::remote {

/// What a command works with. Each of the functions below is one command, and throws if it fails.
struct CommandContext {
  explicit CommandContext(Arguments arguments);

  Json get(Target target) { return connection.ask({.method = "GET", .target = std::move(target)}); }
  /// Prints `answer` if `--json` was given, and else `text`.
  void print(const Json& answer, const std::string& text) const;

  const Arguments given;
  Connection connection;
};

// calls.cpp
void call(CommandContext& command);
void result(CommandContext& command);
void put(CommandContext& command);

// requests.cpp
void list_requests(CommandContext& command);
void describe(CommandContext& command);
void trace(CommandContext& command);
void cancel_request(CommandContext& command);
void retry(CommandContext& command);

// apps.cpp
void deploy_app(CommandContext& command);
void promote(CommandContext& command);
void roll_back(CommandContext& command);
void status(CommandContext& command);
void list_apps(CommandContext& command);
void list_triggers(CommandContext& command);
void describe_app(CommandContext& command, const std::string& name);
void pause_or_resume(CommandContext& command);
void remove(CommandContext& command);

// collections.cpp
void list_collections(CommandContext& command);
void list_keys(CommandContext& command);
void get_value(CommandContext& command);
void export_rows(CommandContext& command);
void import_rows(CommandContext& command);
/// Of all those apps. Empty if they have none.
std::string table_of_collections(const std::vector<Json>& apps);

// secrets.cpp
void secret(CommandContext& command);

// backup.cpp
void backup(CommandContext& command);
/// It needs no server.
void restore(const Arguments& given);

// logs.cpp
void logs(CommandContext& command);

}  // namespace sakia::impl::remote
