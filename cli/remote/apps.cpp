#include "cli/progress.hpp"
#include "cli/remote/commands.hpp"
#include "cli/remote/layout.hpp"
#include "client/routes.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl::remote {
namespace {

std::string table_of_apps(const Json& apps) {
  Table table{{"APP", "VERSION", "STATE", "REQUESTS", "DEPLOYED", "ERROR"}};
  for (const Json& app : apps.items()) {
    const char* state = app["error"] ? "broken" : app["paused"].flag() ? "paused" : "active";
    table.add({app["name"].text(), app["version"].text(), state, number(app["active_requests"]),
               from_now(app["deployed_at"]), gist(app["error"].text())});
  }
  return table.text();
}

/// The app, or the trigger, that a command names.
struct Subject {
  explicit Subject(const Given& given)
      : app{given.required("NAME")}, trigger{given.text("--trigger")} {}

  [[nodiscard]] Target target() const {
    return trigger.empty() ? Target{"apps", app} : Target{"apps", app, "triggers", trigger};
  }
  [[nodiscard]] std::string name() const {
    return one_line(trigger.empty() ? app : "the trigger " + trigger + " of " + app);
  }

  std::string app;
  std::string trigger;
};

}  // namespace

void deploy_app(Invoked& command) {
  const Json app = [&] {
    const Progress progress{[] { return "sending, compiling and loading"; }};
    return deploy(command.connection, command.given.required("APP"));
  }();
  command.print(app,
                one_line("deployed " + app["name"].text() + ", version " + app["version"].text() +
                         (app["paused"].flag() ? "; it is paused" : "")) +
                    "\n");
}

void status(Invoked& command) {
  const Json status = command.get({"status"});
  const Json store = status["store"];
  const Json invocations = status["invocations"];
  Table table;
  table.add({"server", command.connection.endpoint().url() + ", version " +
                           status["version"].text() + ", started " +
                           from_now(status["started_at"])});
  table.add({"store", format_size(store["used_bytes"].count()) + " of " +
                          format_size(store["size"].count()) + " used, " +
                          format_size(store["spilled_bytes"].count()) + " spilled, " +
                          counted(store["objects"].count(), "object")});
  table.add({"requests", number(status["requests"]["active"]) + " active"});
  table.add({"invocations", number(invocations["running"]) + " running, " +
                                number(invocations["queued"]) + " queued, " +
                                number(invocations["done"]) + " done, " +
                                counted(invocations["failed_attempts"].count(), "failed attempt")});
  const bool has_apps = !status["apps"].items().empty();
  command.print(status, table.text() + (has_apps ? "\n" + table_of_apps(status["apps"]) : ""));
}

void list_apps(Invoked& command) {
  const Json answer = command.get({"apps"});
  command.print(answer, table_of_apps(answer["apps"]));
}

void list_triggers(Invoked& command) {
  const Json answer = command.get({"apps", command.given.required("NAME"), "triggers"});
  Table table{{"TRIGGER", "KIND", "STATE", "HELD", "PAUSED FIRINGS", "WAITING"}};
  for (const Json& trigger : answer["triggers"].items()) {
    table.add({trigger["name"].text(), trigger["kind"].text(), trigger["state"].text(),
               number(trigger["held"]), number(trigger["paused_firings"]),
               trigger["waits_for"].text()});
  }
  command.print(answer, table.text());
}

void pause_or_resume(Invoked& command) {
  const Subject subject{command.given};
  const bool pauses = command.given.command() == "pause";
  const Json answer =
      command.connection.ask({.method = "PATCH",
                              .target = subject.target(),
                              .json = pauses ? R"({"paused":true})" : R"({"paused":false})"});
  command.print(answer, (pauses ? "paused " : "resumed ") + subject.name() + "\n");
}

void remove(Invoked& command) {
  const Subject subject{command.given};
  command.connection.ask({.method = "DELETE", .target = subject.target(), .is_repeatable = false});
  command.print(
      Json::parse(R"({"deleted":true})"),
      "deleted " + subject.name() + (subject.trigger.empty() ? "\n" : ", until the next deploy\n"));
}

}  // namespace sakia::impl::remote
