#include "sdk/runtime/workflow_reader.hpp"

#include <sakia/workflow.hpp>
#include "core/text.hpp"
#include "core/units.hpp"
#include "executor/build/compiler.hpp"
#include "sdk/runtime/own_program.hpp"

#include <boost/core/demangle.hpp>

#include <map>

namespace sakia::impl {
namespace {

using Paths = std::vector<std::filesystem::path>;

void check_bucket_types(const detail::Graph& graph) {
  std::map<std::string_view, const std::type_info*> types;
  for (const auto& [bucket, type] : graph.bucket_types) {
    const std::type_info* first = types.emplace(bucket, type).first->second;
    if (*first == *type) continue;
    throw UsageError{"the bucket " + quote(bucket) + " is declared with two types, " +
                     boost::core::demangle(first->name()) + " and " +
                     boost::core::demangle(type->name()) + "; rename one"};
  }
}

Paths inside(const std::filesystem::path& folder, Paths paths) {
  for (std::filesystem::path& path : paths) path = (folder / path).lexically_normal();
  return paths;
}

void read_order_and_rate(const detail::Graph::Function& function, FunctionSpec& spec) {
  const std::string subject = " of function " + quote(function.name);
  spec.is_serial = function.serial.has_value();
  if (spec.is_serial && function.serial != "group") {
    throw UsageError{quote("serial") + subject + R"( must be "group")"};
  }
  try {
    if (function.rate) spec.rate = parse_rate(*function.rate);
  } catch (const UsageError& error) {
    throw UsageError{quote("rate") + subject + " is wrong: " + error.what()};
  }
}

FunctionSpec read_function(const detail::Graph::Function& function, const Paths& app_sources,
                           const std::filesystem::path& folder) {
  if (function.has_body && !function.sources.empty()) {
    throw UsageError{"the function " + quote(function.name) +
                     " has both a body and a source; give it one of them"};
  }
  FunctionSpec spec{.name = function.name,
                    .symbol = function.symbol,
                    .sends = function.sends,
                    .max_concurrency = function.max_concurrency,
                    .concurrency = function.concurrency,
                    .on_failure = function.on_failure,
                    .side_effects = function.side_effects,
                    .reads = function.reads,
                    .writes = function.writes,
                    .constants = function.constants,
                    .scope = function.scope};
  spec.timeout = function.timeout.value_or(spec.timeout);
  spec.attempts = function.attempts.value_or(spec.attempts);
  spec.backoff = function.backoff.value_or(spec.backoff);
  read_order_and_rate(function, spec);
  // The app's sources are given to each function, since those with a body or of a step must not get
  // them.
  const bool inherits = !function.has_body && function.sources.empty() && function.scope.empty();
  spec.sources = inside(folder, inherits ? app_sources : function.sources);
  if (spec.sources.empty()) spec.libraries = libraries_holding(function.module);
  return spec;
}

/// Takes `name` out of a source's or a sink's settings, since it is not the kind's.
std::string take_name(Settings& settings) {
  std::string name = settings.text("name", "");
  settings.values.erase("name");
  return name;
}

}  // namespace

AppSpec WorkflowReader::read(const Workflow& workflow) {
  const detail::Graph& graph = workflow.graph_;
  const WorkflowOptions& options = graph.options;
  if (graph.functions.empty()) {
    throw UsageError{"the workflow " + quote(graph.name) + " has no function; add one"};
  }
  check_bucket_types(graph);

  AppSpec spec{.name = graph.name,
               .folder = std::filesystem::absolute(options.folder.empty() ? "." : options.folder),
               .compiler_flags = options.flags,
               .link_libraries = options.libraries,
               .python = options.python,
               .entry = options.entry.empty() ? graph.functions.front().name : options.entry,
               .env = options.env,
               .secrets = options.secrets,
               .calls = options.calls};
  if (std::error_code ignored; !std::filesystem::is_directory(spec.folder, ignored)) {
    throw UsageError{"the folder " + quote(spec.folder.string()) + " of the workflow " +
                     quote(graph.name) + " does not exist"};
  }
  spec.folder = std::filesystem::canonical(spec.folder);
  spec.max_invocations = options.max_invocations.value_or(spec.max_invocations);
  for (const detail::Graph::Function& function : graph.functions) {
    spec.functions.push_back(read_function(function, options.sources, spec.folder));
  }
  for (const auto& [bucket, rule, run] : graph.triggers) {
    TriggerSpec& trigger = spec.triggers.emplace_back(
        TriggerSpec{.bucket = bucket, .kind = rule.kind_, .run = run, .settings = rule.settings_});
    if (rule.rerun_) trigger.rerun = {.source = rule.rerun_->first, .after = rule.rerun_->second};
  }
  for (const auto& [name, consistency, its] : graph.collections) {
    spec.collections.push_back(
        {.name = name, .is_strong = consistency == Consistency::strong, .ttl = its.ttl});
  }
  for (const auto& [cron, every, zone, run] : graph.schedules) {
    spec.schedules.push_back({.every = every, .zone = zone, .run = run});
    if (!cron.empty()) spec.schedules.back().cron = cron;
  }
  for (auto [kind, run, settings] : graph.stream_sources) {
    spec.stream_sources.push_back({take_name(settings), kind, run, settings});
  }
  for (auto [kind, bucket, settings] : graph.sinks) {
    spec.sinks.push_back({take_name(settings), kind, bucket, settings});
  }
  return spec;
}

void compile_given_sources(AppSpec& spec) {
  AppSpec part = spec;
  std::erase_if(part.functions, [](const auto& function) { return function.sources.empty(); });
  compile_sources(part);
  auto compiled = part.functions.begin();
  for (FunctionSpec& function : spec.functions) {
    if (!function.sources.empty()) function = *compiled++;
  }
}

}  // namespace sakia::impl
