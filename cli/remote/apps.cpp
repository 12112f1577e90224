#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "cli/remote/commands.hpp"
#include "cli/remote/layout.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "sdk/client/routes.hpp"

#include <algorithm>
#include <map>

namespace sakia::impl::remote {
namespace {

std::string table_of_apps(const std::vector<Json>& apps) {
  Table table{{"APP", "VERSION", "STATE", "REQUESTS", "DEPLOYED", "ERROR"}};
  for (const Json& app : apps) {
    std::string state = app["error"] ? "broken" : app["paused"].flag() ? "paused" : "active";
    if (app["candidate"]) state += ", " + number(app["candidate"]["percent"]) + "% on a candidate";
    const Json reason = app["rolled_back"]["reason"];
    std::string trouble = reason ? "rolled back: " + reason.text() : "";
    if (!app["missing_secrets"].items().empty()) {
      trouble = "secrets are not set: " + joined(app["missing_secrets"]);
    }
    for (const Json& old : app["unloaded_versions"].items()) {
      state += ", " + counted(old["waiting_requests"].count(), "request") + " waiting";
      trouble = "an older version cannot be loaded: " + old["error"].text();
    }
    table.add({app["name"].text(), app["version"].text(), state, number(app["active_requests"]),
               from_now(app["deployed_at"]), gist(app["error"] ? app["error"].text() : trouble)});
  }
  return table.text();
}

std::string table_of_nodes(const Json& nodes) {
  Table table{{"NODE", "ROLES", "STATE", "PID", "RUNNING", "STORE", "APPS"}};
  for (const Json& node : nodes.items()) {
    const bool is_silent = static_cast<bool>(node["error"]);
    const char* state = is_silent ? "silent" : node["draining"].flag() ? "draining" : "ready";
    table.add({node["name"].text() + (node["self"].flag() ? " (this)" : ""), joined(node["roles"]),
               state, number(node["pid"]), is_silent ? "" : number(node["invocations"]["running"]),
               is_silent ? "" : format_size(node["store"]["used_bytes"].count()),
               gist(is_silent ? node["error"].text() : joined(node["apps"]))});
  }
  return table.text();
}

/// Each node under its parent, with the collections that it holds. Empty if the cluster is flat.
std::string table_of_tree(const Json& status) {
  std::map<std::string, std::string> holds;
  for (const Json& app : status["apps"].items()) {
    for (const Json& one : app["collections"].items()) {
      for (const Json& holder : one["holders"].items()) {
        std::string& text = holds[holder.text()];
        text += (text.empty() ? "" : ", ") + app["name"].text() + "/" + one["name"].text() +
                (one["leader"].text() == holder.text() ? " (leader)" : "");
      }
    }
  }
  std::vector<Json> left = status["nodes"].items();
  if (std::ranges::none_of(left, [](auto& n) { return bool{n["position"]["parent"]}; })) return {};
  const auto parent_of = [](const Json& node) { return node["position"]["parent"].text(); };
  const auto is_top = [&](const Json& node) {
    return std::ranges::none_of(left, [&](auto& n) { return n["name"].text() == parent_of(node); });
  };
  Table table{{"TREE", "LINK", "STORAGE", "HOLDS"}};
  for (std::vector<std::string> path; !left.empty();) {
    auto next = std::ranges::find_if(left, [&](const Json& n) {
      return path.empty() ? is_top(n) : parent_of(n) == path.back();
    });
    if (next == left.end() && !path.empty()) {
      path.pop_back();
      continue;
    }
    if (next == left.end()) next = left.begin();  // Parents that go round in a circle.
    const Json position = (*next)["position"];
    const std::string name = (*next)["name"].text();
    const std::string link =
        format_duration(std::chrono::microseconds{position["latency_us"].count()}) + " to " +
        parent_of(*next);
    table.add({std::string(2 * path.size(), ' ') + name, position["parent"] ? link : "",
               position["storage"] ? format_size(position["storage"].count()) : "", holds[name]});
    path.push_back(name);
    left.erase(next);
  }
  return table.text();
}

bool is_of_cluster(const Json& status) {
  return std::ranges::any_of(status["nodes"].items(),
                             [](const Json& node) { return static_cast<bool>(node["cluster"]); });
}

Rollout rollout_in(const Arguments& given) {
  return {given.text("--percent"), given.text("--watch")};
}

/// The newest version that takes traffic, as a line.
std::string traffic_of(const Json& app) {
  const Json candidate = app["candidate"];
  std::string text =
      app["name"].text() + ", version " + (candidate ? candidate : app)["version"].text();
  if (candidate) text += ", with " + number(candidate["percent"]) + "% of the traffic";
  return one_line(text + (app["paused"].flag() ? "; it is paused" : "")) + "\n";
}

std::string table_of_triggers(const Json& triggers) {
  Table table{{"TRIGGER", "KIND", "STATE", "HELD", "PAUSED FIRINGS", "WAITING"}};
  for (const Json& trigger : triggers.items()) {
    std::string waiting = trigger["waits_for"].text();
    if (trigger["late_objects"]) {
      waiting += std::string{waiting.empty() ? "" : "; "} + "watermark " +
                 (trigger["watermark"] ? trigger["watermark"].text() : "none") + ", " +
                 counted(trigger["late_objects"].count(), "late object");
    }
    table.add({trigger["name"].text(), trigger["kind"].text(), trigger["state"].text(),
               number(trigger["held"]), number(trigger["paused_firings"]), waiting});
  }
  return table.text();
}

/// With an empty line above each of its two tables, or else empty.
std::string tables_of_sources(const Json& sources) {
  if (!sources || sources.items().empty()) return {};
  Table table{{"SOURCE", "KIND", "STATE", "LAG", "SET ASIDE", "WATERMARK", "WAITING"}};
  Table partitions{{"PARTITION", "OF", "OFFSET", "LAG", "HOLDS WATERMARK", "ERROR"}};
  bool has_partitions = false;
  for (const Json& source : sources.items()) {
    const auto amount = [unit = source["unit"].text()](const Json& lag) {
      return unit == "bytes" ? format_size(lag.count()) : number(lag);
    };
    table.add({source["name"].text(), source["kind"].text(), source["state"].text(),
               amount(source["lag"]), number(source["set_aside"]),
               source["watermark"] ? source["watermark"].text() : "none",
               source[source["error"] ? "error" : "waits_for"].text()});
    for (const Json& one : source["partitions"].items()) {
      has_partitions = true;
      partitions.add({one["name"].text(), source["name"].text(), number(one["offset"]),
                      amount(one["lag"]), one["holds_watermark"].flag() ? "yes" : "no",
                      one["error"].text()});
    }
  }
  return "\n" + table.text() + (has_partitions ? "\n" + partitions.text() : "");
}

/// With an empty line above it, or else empty.
std::string table_of_sinks(const Json& sinks) {
  if (!sinks || sinks.items().empty()) return {};
  Table table{{"SINK", "KIND", "STATE", "BACKLOG", "SIZE", "WRITTEN", "ERROR"}};
  for (const Json& sink : sinks.items()) {
    table.add({sink["name"].text() + (sink["removed"].flag() ? " (removed)" : ""),
               sink["kind"].text(), sink["state"].text(), number(sink["backlog_objects"]),
               format_size(sink["backlog_bytes"].count()), number(sink["written_objects"]),
               sink["error"].text()});
  }
  return "\n" + table.text();
}

/// With an empty line above it, or else empty.
std::string table_of_schedules(const Json& schedules) {
  if (!schedules || schedules.items().empty()) return {};
  Table table{{"SCHEDULE FOR", "TIMES", "NEXT TICK"}};
  for (const Json& schedule : schedules.items()) {
    table.add({schedule["run"].text(),
               schedule["every"] ? "every " + schedule["every"].text()
                                 : schedule["cron"].text() + " (" + schedule["zone"].text() + ")",
               schedule["next"] ? schedule["next"].text() : "paused"});
  }
  return "\n" + table.text();
}

/// The app, or the trigger, that a command names.
struct Subject {
  explicit Subject(const Arguments& given)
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

void deploy_app(CommandContext& command) {
  const Rollout rollout = rollout_in(command.given);
  const Json app = [&] {
    const Progress progress{[] { return "sending, compiling and loading"; }};
    return deploy(command.connection, command.given.required("APP"), rollout);
  }();
  command.print(app, "deployed " + traffic_of(app));
  for (const Json& name : app["missing_secrets"].items()) {
    console().report("the secret " + name.text() + " is not set; write: sakia secret set " +
                     app["name"].text() + " " + name.text());
  }
}

void promote(CommandContext& command) {
  const Target target =
      rollout_in(command.given).on({"apps", command.given.required("NAME"), "promote"});
  const Json app =
      command.connection.ask({.method = "POST", .target = target, .is_repeatable = false});
  command.print(app, "promoted " + traffic_of(app));
}

void roll_back(CommandContext& command) {
  const Json app =
      command.connection.ask({.method = "POST",
                              .target = {"apps", command.given.required("NAME"), "rollback"},
                              .hold = limits::compile_time + limits::initialiser_time,
                              .is_repeatable = false});
  command.print(app, "rolled back to " + traffic_of(app));
}

void status(CommandContext& command) {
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
  std::string text = table.text();
  if (is_of_cluster(status)) text += "\n" + table_of_nodes(status["nodes"]);
  if (!status["apps"].items().empty()) text += "\n" + table_of_apps(status["apps"].items());
  for (const std::string& part :
       {table_of_tree(status), table_of_collections(status["apps"].items()),
        table_of_watermarks(status["apps"].items(), "name")}) {
    if (!part.empty()) text += "\n" + part;
  }
  command.print(status, text);
}

void list_apps(CommandContext& command) {
  const Json answer = command.get({"apps"});
  command.print(answer, table_of_apps(answer["apps"].items()));
}

void list_triggers(CommandContext& command) {
  const Json answer = command.get({"apps", command.given.required("NAME"), "triggers"});
  command.print(answer, table_of_triggers(answer["triggers"]));
}

void describe_app(CommandContext& command, const std::string& name) {
  const Json app = command.get({"apps", name});
  const Json triggers = app["triggers"];
  command.print(app, table_of_apps(std::vector{app}) +
                         (triggers.items().empty() ? "" : "\n" + table_of_triggers(triggers)) +
                         table_of_schedules(app["schedules"]) + tables_of_sources(app["sources"]) +
                         table_of_sinks(app["sinks"]));
}

void pause_or_resume(CommandContext& command) {
  const Subject subject{command.given};
  const bool pauses = command.given.command() == "pause";
  const Json answer =
      command.connection.ask({.method = "PATCH",
                              .target = subject.target(),
                              .body = pauses ? R"({"paused":true})" : R"({"paused":false})"});
  command.print(answer, (pauses ? "paused " : "resumed ") + subject.name() + "\n");
}

void remove(CommandContext& command) {
  const Subject subject{command.given};
  command.connection.ask({.method = "DELETE", .target = subject.target(), .is_repeatable = false});
  command.print(
      Json::parse(R"({"deleted":true})"),
      "deleted " + subject.name() + (subject.trigger.empty() ? "\n" : ", until the next deploy\n"));
}

}  // namespace sakia::impl::remote
