#include "core/manifest.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/toml_table.hpp"
#include "core/units.hpp"

#include <algorithm>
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

/// Lets messages about `key.inner` find their line.
void note_inner_lines(Origin& origin, const std::string& key, const Table& inner) {
  const std::string prefix = key + ".";
  for (const auto& [name, line] : inner.origin().key_lines) origin.key_lines[prefix + name] = line;
}

FunctionSpec read_function(const std::string& name, const Table& table, const fs::path& folder) {
  table.allow({"sends", "source", "timeout", "attempts", "backoff", "max_concurrency", "on_failure",
               "side_effects"},
              {"reads", "writes"});
  FunctionSpec function{
      .name = name, .sources = table.paths("source", folder), .origin = table.origin()};
  table.read("sends", function.sends);
  table.read("timeout", function.timeout);
  table.read("attempts", function.attempts);
  table.read("backoff", function.backoff);
  table.read("max_concurrency", function.max_concurrency);
  table.read("on_failure", function.on_failure);
  table.read("side_effects", function.side_effects);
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

AppSpec read_app(const Table& table, const fs::path& folder) {
  table.allow({"name", "source", "entry", "flags", "libraries", "python", "max_invocations", "env",
               "functions", "triggers", "buckets"},
              {"routes", "collections"});
  table.require({"name", "entry", "functions"});
  AppSpec app{.folder = folder, .sources = table.paths("source", folder), .origin = table.origin()};
  table.read("name", app.name);
  table.read("entry", app.entry);
  table.read("flags", app.compiler_flags);
  table.read("libraries", app.link_libraries);
  table.read("python", app.python);
  table.read("max_invocations", app.max_invocations);
  if (table.has("env")) {
    const Table env = table.table("env", "[env]", "[env]");
    for (const std::string& name : env.keys()) env.read(name, app.env[name]);
    note_inner_lines(app.origin, "env", env);
  }
  const Table functions = table.table("functions", "[functions]", "[functions.NAME]");
  for (const std::string& name : functions.keys()) {
    const Table function = functions.table(name, "function " + quote(name), "[functions.NAME]");
    app.functions.push_back(read_function(name, function, folder));
  }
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

}  // namespace sakia::impl
