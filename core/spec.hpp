// An app as its author wrote it, in a manifest or with `Workflow`. `Plan` is the checked form.
#pragma once

#include <sakia/settings.hpp>
#include <sakia/time.hpp>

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

struct FunctionSpec {
  std::string name;
  std::string symbol;                          ///< Its name in the code, if that differs.
  std::vector<std::filesystem::path> sources;  ///< Absolute. Empty: the app's.
  /// Where to look for it, once C++ `sources` are compiled. Empty: in the embedding program.
  std::vector<std::filesystem::path> libraries;
  std::vector<std::string> sends;
  Duration timeout = std::chrono::minutes{5};
  std::uint32_t attempts = 3;
  Duration backoff = std::chrono::milliseconds{10};
  std::optional<std::uint32_t> max_concurrency;
  std::optional<std::string> on_failure;
  bool side_effects = false;
  Origin origin;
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

struct AppSpec {
  std::string name;
  std::filesystem::path folder;  ///< Absolute; the functions' working directory.
  std::vector<std::filesystem::path> sources;
  std::vector<std::string> compiler_flags;
  std::vector<std::string> link_libraries;
  std::string python = "python3";  ///< A program's name or path, or a virtual environment.
  std::string entry;
  std::map<std::string, std::string> env;
  std::uint64_t max_invocations = 10'000'000;
  std::vector<FunctionSpec> functions;
  std::vector<TriggerSpec> triggers;
  std::vector<BucketSpec> buckets;  ///< Only those with a table of their own.
  Origin origin;
};

}  // namespace sakia::impl
