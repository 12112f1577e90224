#include "core/manifest.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/toml_table.hpp"
#include "core/units.hpp"

#include <boost/algorithm/hex.hpp>

#include <algorithm>
#include <iterator>
#include <set>
#include <system_error>
#include <utility>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

using Table = TomlTable;
using Keys = Table::Keys;

bool contains(const Keys& keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

template <class T>
void append_moved(std::vector<T>& list, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(list));
}

/// Lets messages about `key.inner` find their line.
void note_inner_lines(Origin& origin, const std::string& key, const Table& inner) {
  const std::string prefix = key + ".";
  for (const auto& [name, line] : inner.origin().key_lines) origin.key_lines[prefix + name] = line;
}

/// Only the description of a workflow has these keys.
void read_body(const Table& table, FunctionSpec& function) {
  table.read("symbol", function.symbol);
  table.read("scope", function.scope);
  table.read("constants", function.constants);
  try {
    function.constants = boost::algorithm::unhex(function.constants);
  } catch (const boost::algorithm::hex_decode_error&) {
    table.refuse("constants", "must be hexadecimal");
  }
}

/// A description is read as a manifest with no file, since its lines mean nothing to its author.
bool is_description(const Table& table) { return table.origin().file.empty(); }

FunctionSpec read_function(const std::string& name, const Table& table, const fs::path& folder) {
  Keys keys({"sends", "source", "timeout", "attempts", "backoff", "max_concurrency", "on_failure",
             "side_effects", "reads", "writes", "concurrency", "serial", "rate"});
  if (is_description(table)) keys.insert(keys.end(), {"symbol", "scope", "constants"});
  table.allow(keys);
  FunctionSpec function{
      .name = name, .sources = table.paths("source", folder), .origin = table.origin()};
  table.read("sends", function.sends);
  function.has_auto_timeout = table.is_text("timeout", "auto");
  if (!function.has_auto_timeout) table.read("timeout", function.timeout);
  table.read("attempts", function.attempts);
  table.read("backoff", function.backoff);
  table.read("max_concurrency", function.max_concurrency);
  table.read("concurrency", function.concurrency);
  function.is_serial = table.has("serial");
  if (function.is_serial && !table.is_text("serial", "group")) {
    table.refuse("serial", R"(must be "group")");
  }
  table.read("rate", function.rate);
  table.read("on_failure", function.on_failure);
  table.read("side_effects", function.side_effects);
  table.read("reads", function.reads);
  table.read("writes", function.writes);
  read_body(table, function);
  return function;
}

TriggerSpec read_trigger(const Table& table) {
  const Keys common{"bucket", "kind", "run"};
  table.require(common);
  TriggerSpec trigger{.origin = table.origin()};
  table.read("bucket", trigger.bucket);
  table.read("kind", trigger.kind);
  table.read("run", trigger.run);
  for (const std::string& key : table.keys()) {
    if (key == "rerun") {
      const Table rerun = table.table(key, quote(key), R"({ source = "lookup", after = "100ms" })");
      rerun.allow({"source", "after"});
      rerun.require({"source", "after"});
      rerun.read("source", trigger.rerun.emplace().source);
      rerun.read("after", trigger.rerun->after);
      note_inner_lines(trigger.origin, key, rerun);
    } else if (!contains(common, key)) {
      if (resembles(key, "rerun") && table.is_table(key)) table.refuse_unknown(key, {"rerun"});
      trigger.settings.values.emplace(key, table.setting(key));
    }
  }
  return trigger;
}

BucketSpec read_bucket(const std::string& name, const Table& table) {
  table.allow({"external"});
  BucketSpec bucket{.name = name, .origin = table.origin()};
  table.read("external", bucket.external);
  return bucket;
}

CollectionSpec read_collection(const std::string& name, const Table& table) {
  table.allow({"consistency", "ttl"});
  table.require({"consistency"});
  const bool is_strong = table.is_text("consistency", "strong");
  if (!is_strong && !table.is_text("consistency", "eventual")) {
    table.refuse("consistency", R"(must be "strong" or "eventual")");
  }
  CollectionSpec collection{.name = name, .is_strong = is_strong, .origin = table.origin()};
  table.read("ttl", collection.ttl);
  return collection;
}

RouteSpec read_route(const Table& table) {
  table.allow({"path", "host", "methods", "run", "on_response", "response_body", "idempotent"});
  table.require({"path", "run"});
  RouteSpec route{.origin = table.origin()};
  table.read("path", route.path);
  table.read("host", route.host);
  table.read("methods", route.methods);
  if (table.has("methods") && route.methods.empty()) table.refuse("methods", "names no method");
  table.read("run", route.run);
  table.read("on_response", route.on_response);
  table.read("response_body", route.response_body);
  table.read("idempotent", route.idempotent);
  return route;
}

ScheduleSpec read_schedule(const Table& table) {
  table.allow({"cron", "every", "zone", "run"});
  table.require({"run"});
  ScheduleSpec schedule{.origin = table.origin()};
  table.read("cron", schedule.cron);
  table.read("every", schedule.every);
  table.read("zone", schedule.zone);
  table.read("run", schedule.run);
  return schedule;
}

/// The keys that a source's or a sink's kind reads for itself.
Settings read_other_keys(const Table& table, const Keys& known) {
  Settings settings;
  for (const std::string& key : table.keys()) {
    if (!contains(known, key)) settings.values.emplace(key, table.setting(key));
  }
  return settings;
}

SourceSpec read_source(const Table& table) {
  table.require({"kind", "run"});
  SourceSpec source{.settings = read_other_keys(table, {"name", "kind", "run"}),
                    .origin = table.origin()};
  table.read("name", source.name);
  table.read("kind", source.kind);
  table.read("run", source.run);
  return source;
}

SinkSpec read_sink(const Table& table) {
  table.require({"kind", "bucket"});
  SinkSpec sink{.settings = read_other_keys(table, {"name", "kind", "bucket"}),
                .origin = table.origin()};
  table.read("name", sink.name);
  table.read("kind", sink.kind);
  table.read("bucket", sink.bucket);
  return sink;
}

void read_sources_and_sinks(const Table& table, AppSpec& app) {
  if (table.has("sources")) {
    for (const Table& source : table.tables("sources", "this source")) {
      app.stream_sources.push_back(read_source(source));
    }
  }
  if (table.has("sinks")) {
    for (const Table& sink : table.tables("sinks", "this sink")) {
      app.sinks.push_back(read_sink(sink));
    }
  }
}

void read_service(const Table& table, AppSpec& app) {
  ServiceSpec& service = app.service;
  table.read_from_zero("warm", service.warm);
  table.read("idle", service.idle);
  table.read("max_executors", service.max_executors);
  table.read("retire_after", service.retire_after);
  table.read("network", service.network);
  if (!table.has("limits")) return;
  const Table bounds = table.table("limits", "[limits]", "[limits]");
  bounds.allow({"memory", "cpu_time", "processes", "connections"});
  bounds.read_size("memory", service.memory);
  bounds.read("cpu_time", service.cpu_time);
  bounds.read("processes", service.processes);
  bounds.read("connections", service.connections);
  note_inner_lines(app.origin, "limits", bounds);
}

/// A function that only routes run needs no table of its own.
void add_route_functions(AppSpec& app) {
  std::set<std::string> known;
  for (const FunctionSpec& function : app.functions) known.insert(function.name);
  for (const RouteSpec& route : app.routes) {
    for (const std::string& name : {route.run, route.on_response.value_or(route.run)}) {
      if (!known.insert(name).second) continue;
      app.functions.push_back({.name = name, .origin = route.origin});
    }
  }
}

AppSpec read_app(const Table& table, const fs::path& folder) {
  table.allow(
      {"name",         "source",          "entry",   "flags",       "libraries", "python",
       "node",         "max_invocations", "env",     "functions",   "triggers",  "buckets",
       "routes",       "hosts",           "origin",  "warm",        "idle",      "max_executors",
       "retire_after", "network",         "limits",  "collections", "secrets",   "calls",
       "schedules",    "workflow",        "sources", "sinks"});
  table.require({"name"});
  if (!table.has("routes") && !table.has("workflow")) {
    const bool starts_itself = table.has("schedules") || table.has("sources");
    table.require(starts_itself ? Keys{"functions"} : Keys{"entry", "functions"});
  }
  AppSpec app{.folder = folder, .sources = table.paths("source", folder), .origin = table.origin()};
  app.lacks_workflow = table.has("workflow");
  // The last source says which language describes the graph: Python, if the workflow has no other.
  std::vector<fs::path> workflow = table.paths("workflow", folder);
  std::stable_partition(workflow.begin(), workflow.end(), is_python);
  append_moved(app.sources, std::move(workflow));
  table.read("name", app.name);
  table.read("entry", app.entry);
  table.read("flags", app.compiler_flags);
  table.read("libraries", app.link_libraries);
  table.read("python", app.python);
  table.read("node", app.node);
  table.read("max_invocations", app.max_invocations);
  table.read("secrets", app.secrets);
  table.read("calls", app.calls);
  table.read("hosts", app.hosts);
  table.read("origin", app.origin_url);
  read_service(table, app);
  if (table.has("env")) {
    const Table env = table.table("env", "[env]", "[env]");
    for (const std::string& name : env.keys()) env.read(name, app.env[name]);
    note_inner_lines(app.origin, "env", env);
  }
  if (table.has("functions")) {
    const Table functions = table.table("functions", "[functions]", "[functions.NAME]");
    for (const std::string& name : functions.keys()) {
      const Table function = functions.table(name, "function " + quote(name), "[functions.NAME]");
      app.functions.push_back(read_function(name, function, folder));
    }
  }
  if (table.has("routes")) {
    for (const Table& route : table.tables("routes", "this route")) {
      app.routes.push_back(read_route(route));
    }
    if (!app.lacks_workflow) add_route_functions(app);
  }
  if (table.has("schedules")) {
    for (const Table& schedule : table.tables("schedules", "this schedule")) {
      app.schedules.push_back(read_schedule(schedule));
    }
  }
  read_sources_and_sinks(table, app);
  if (table.has("triggers")) {
    for (const Table& trigger : table.tables("triggers", "this trigger")) {
      app.triggers.push_back(read_trigger(trigger));
    }
  }
  if (table.has("buckets")) {
    const Table buckets = table.table("buckets", "[buckets]", "[buckets.NAME]");
    for (const std::string& name : buckets.keys()) {
      const Table bucket = buckets.table(name, "bucket " + quote(name), "[buckets.NAME]");
      app.buckets.push_back(read_bucket(name, bucket));
    }
  }
  if (table.has("collections")) {
    const char* shape = "[collections.NAME]";
    const Table all = table.table("collections", "[collections]", shape);
    for (const std::string& name : all.keys()) {
      app.collections.push_back(
          read_collection(name, all.table(name, "collection " + quote(name), shape)));
    }
  }
  return app;
}

std::string read_text(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  if (error) {
    throw UsageError{"cannot read " + file.string() + ": " + error.message() +
                     "; an app is a folder with a sakia.toml (\"sakia new DIR\" makes one)"};
  }
  if (size > limits::manifest_size) {
    throw UsageError{file.string() + " is larger than the limit of " +
                     format_size(limits::manifest_size)};
  }
  try {
    return read_file(file);
  } catch (const Error& failure) {
    throw UsageError{failure.what()};
  }
}

}  // namespace

AppSpec read_manifest(const fs::path& app) {
  std::error_code unused;
  const bool is_manifest = app.extension() == ".toml" && !fs::is_directory(app, unused);
  const fs::path file = is_manifest ? app : app / "sakia.toml";
  const toml::table root = parse_toml(read_text(file), file);
  return read_app(Table{root, file, "the app"}, fs::canonical(fs::absolute(file).parent_path()));
}

void add_workflow(AppSpec& app, const fs::path& description) {
  const toml::table root = parse_toml(read_text(description), description.filename());
  AppSpec workflow = read_app(Table{root, "", "the workflow"}, app.folder);
  // Only these are taken, since a server has already settled what the app may use.
  if (app.entry.empty()) app.entry = workflow.entry;
  if (!app.origin.key_lines.contains("max_invocations")) {
    app.max_invocations = workflow.max_invocations;
  }
  app.env.merge(workflow.env);
  append_moved(app.secrets, std::move(workflow.secrets));
  append_moved(app.calls, std::move(workflow.calls));
  append_moved(workflow.functions, std::move(app.functions));
  app.functions = std::move(workflow.functions);
  append_moved(app.triggers, std::move(workflow.triggers));
  append_moved(app.buckets, std::move(workflow.buckets));
  append_moved(app.collections, std::move(workflow.collections));
  append_moved(app.schedules, std::move(workflow.schedules));
  append_moved(app.stream_sources, std::move(workflow.stream_sources));
  append_moved(app.sinks, std::move(workflow.sinks));
  add_route_functions(app);
  app.lacks_workflow = false;
}

}  // namespace sakia::impl
