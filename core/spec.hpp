// An app as its author wrote it, in a manifest or with `Workflow`. `Plan` is the checked form.
#pragma once

#include <sakia/settings.hpp>
#include <sakia/time.hpp>
#include "core/units.hpp"

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Where the keys of one table were written, for error messages. Empty for a `Workflow`.
struct Origin {
  std::string file;
  std::uint32_t line = 0;
  std::map<std::string, std::uint32_t> key_lines;

  /// "file:line: " for that key, or for the table if it lacks it; "" without a file.
  [[nodiscard]] std::string at(const std::string& key) const {
    if (file.empty()) return {};
    const auto found = key_lines.find(key);
    return file + ":" + std::to_string(found == key_lines.end() ? line : found->second) + ": ";
  }
};

inline bool is_python(const std::filesystem::path& source) { return source.extension() == ".py"; }

inline bool is_javascript(const std::filesystem::path& source) {
  return source.extension() == ".js" || source.extension() == ".mjs";
}

struct FunctionSpec {
  std::string name;
  std::string symbol;                          ///< Its name in the code, if that differs.
  std::vector<std::filesystem::path> sources;  ///< Absolute. Empty: the app's.
  /// Where to look for it, once C++ `sources` are compiled. Empty: in the embedding program.
  std::vector<std::filesystem::path> libraries;
  std::vector<std::string> sends;
  Duration timeout = std::chrono::minutes{5};
  /// An attempt that takes much longer than its warm ones do gets a hedged attempt. `timeout` still
  /// ends it.
  bool has_auto_timeout = false;
  std::uint32_t attempts = 3;
  Duration backoff = std::chrono::milliseconds{10};
  std::optional<std::uint32_t> max_concurrency;
  /// Attempts at once in one executor. Unset: as suits the function's language and kind.
  std::optional<std::uint32_t> concurrency;
  bool is_serial = false;    ///< Invocations whose first inputs share a group run in turn.
  std::optional<Rate> rate;  ///< At which its attempts may start.
  std::optional<std::string> on_failure;
  bool side_effects = false;
  std::vector<std::string> reads;   ///< Collections.
  std::vector<std::string> writes;  ///< Which it may read too.
  std::string constants;            ///< Bytes that its code reads. Only a `Flow` has any.
  /// In a workflow that is a step of another: what its name starts with, and what goes before each
  /// name of a bucket, a collection or a function that its code gives.
  std::string scope;
  Origin origin;

  /// Whether each attempt must first pass the one place that keeps the app's order and pace.
  [[nodiscard]] bool is_gated() const { return is_serial || rate.has_value(); }
};

struct RerunSpec {
  std::string source;
  Duration after{};
};

struct TriggerSpec {
  std::string bucket;
  std::string kind;
  std::string run;
  Settings settings;  ///< Every other key but `rerun`; `type` for a custom one too.
  std::optional<RerunSpec> rerun;
  Origin origin;
};

struct BucketSpec {
  std::string name;
  bool external = false;
  Origin origin;
};

struct CollectionSpec {
  std::string name;
  bool is_strong = false;
  std::optional<Duration> ttl{};
  Origin origin;
};

struct RouteSpec {
  std::string path;
  std::optional<std::string> host;
  std::vector<std::string> methods;  ///< Empty: all.
  std::string run;
  std::optional<std::string> on_response;  ///< Sees the origin's answer to what `run` passed on.
  bool response_body = false;              ///< `on_response` gets the body too.
  std::optional<bool> idempotent;          ///< Unset: as the request's method is.
  Origin origin;
};

/// It has either `cron` or `every`.
struct ScheduleSpec {
  std::optional<std::string> cron;
  std::optional<Duration> every;
  std::string zone = "UTC";
  std::string run;
  Origin origin;
};

struct SourceSpec {
  std::string name;  ///< Its position is stored under it. Empty: its function's.
  std::string kind;
  std::string run;
  Settings settings;  ///< Every other key.
  Origin origin;
};

struct SinkSpec {
  std::string name;  ///< Empty: its bucket's.
  std::string kind;
  std::string bucket;
  Settings settings;  ///< Every other key.
  Origin origin;
};

/// How a server keeps an app's processes.
struct ServiceSpec {
  std::uint32_t warm = 0;                      ///< Executors that stay ready.
  Duration idle = std::chrono::minutes{1};     ///< Then the others go.
  std::optional<std::uint32_t> max_executors;  ///< At work at once. Unset: the node's setting.
  std::uint64_t retire_after = 1'000'000;      ///< Invocations of one executor.
  bool network = false;

  // Unset: the server's setting.
  std::optional<std::uint64_t> memory;
  std::optional<Duration> cpu_time;
  std::optional<std::uint32_t> processes;
  std::optional<std::uint32_t> connections;  ///< Requests at the edge at once.
};

struct AppSpec {
  std::string name;
  std::filesystem::path folder;  ///< Absolute; the functions' working directory.
  std::vector<std::filesystem::path> sources;
  /// Its C++ `sources` export a `Workflow`, whose graph is yet to be added.
  bool lacks_workflow = false;
  std::vector<std::string> compiler_flags;
  std::vector<std::string> link_libraries;
  std::string python = "python3";  ///< A program's name or path, or a virtual environment.
  std::string node = "node";       ///< A program's name or path.
  std::string entry;               ///< It may be empty with routes, schedules or sources.
  std::map<std::string, std::string> env;
  std::vector<std::string> secrets;  ///< Names of further variables, whose values are kept apart.
  std::vector<std::string> calls;    ///< Other apps that it may call.
  std::uint64_t max_invocations = 10'000'000;
  std::vector<FunctionSpec> functions;
  std::vector<TriggerSpec> triggers;
  std::vector<BucketSpec> buckets;  ///< Only those with a table of their own.
  std::vector<CollectionSpec> collections;
  std::vector<RouteSpec> routes;
  std::vector<ScheduleSpec> schedules;
  std::vector<SourceSpec> stream_sources;  ///< The manifest's `[[sources]]`.
  std::vector<SinkSpec> sinks;
  std::vector<std::string> hosts;         ///< That it serves at the edge. Empty: any.
  std::optional<std::string> origin_url;  ///< The manifest's `origin`.
  ServiceSpec service;
  Origin origin;
};

}  // namespace sakia::impl
