// Describes a `Workflow` to a node that must not run its code. Not part of the API.
#pragma once

#include <sakia/abi.h>
#include <sakia/error.hpp>
#include <sakia/settings.hpp>
#include <sakia/time.hpp>
#include <sakia/workflow.hpp>

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <variant>
#include <vector>

namespace sakia::detail {

/// Writes the manifest that says the same, with more keys for each function: its `symbol`, its
/// `scope`, and its `constants` in hexadecimal. A manifest's reader already checks all that it is
/// given.
class ManifestWriter {
 public:
  /// The bodies must be in `module`. Throws `UsageError` for what cannot be exported.
  static std::string write(const Workflow& workflow, const sakia_module* module) {
    const Graph& graph = workflow.graph_;
    check(graph, module);
    ManifestWriter out;
    out.add_app(graph);
    for (const Graph::Function& function : graph.functions) out.add_function(function);
    for (const Graph::Trigger& trigger : graph.triggers) out.add_trigger(trigger);
    for (const auto& [name, consistency, options] : graph.collections) {
      out.text_ += "[collections." + toml(name) + "]\n";
      out.add("consistency",
              std::string{consistency == Consistency::strong ? "strong" : "eventual"});
      out.add("ttl", options.ttl);
    }
    for (const Schedule& schedule : graph.schedules) {
      out.text_ += "[[schedules]]\n";
      if (!schedule.cron.empty()) out.add("cron", schedule.cron);
      out.add("every", schedule.every);
      out.add("zone", schedule.zone);
      out.add("run", schedule.run);
    }
    for (const auto& source : graph.stream_sources) out.add_connector("sources", "run", source);
    for (const auto& sink : graph.sinks) out.add_connector("sinks", "bucket", sink);
    return std::move(out.text_);
  }

 private:
  static void check(const Graph& graph, const sakia_module* module) {
    const WorkflowOptions& options = graph.options;
    if (!options.folder.empty() || !options.sources.empty() || !options.flags.empty() ||
        !options.libraries.empty() || options.python != WorkflowOptions{}.python) {
      throw UsageError{
          "it sets folder, sources, flags, libraries or python, which are needed before its code "
          "is loaded; set them in sakia.toml"};
    }
    if (graph.functions.empty()) throw UsageError{"it has no function; add one"};
    std::map<std::string_view, const std::type_info*> types;
    for (const auto& [bucket, type] : graph.bucket_types) {
      if (*types.emplace(bucket, type).first->second == *type) continue;
      throw UsageError{"the bucket " + toml(bucket) + " is declared with two types; rename one"};
    }
    std::map<std::string_view, int> uses;
    for (const Graph::Function& function : graph.functions) {
      const std::string name = toml(function.name);
      if (++uses[function.name] > 1) {
        throw UsageError{"there are two functions named " + name + "; rename one"};
      }
      if (function.has_body && (function.module != module || !function.sources.empty())) {
        throw UsageError{"the function " + name +
                         " has a body, so it must be added by the same library and have no source"};
      }
    }
  }

  void add_app(const Graph& graph) {
    const WorkflowOptions& options = graph.options;
    add("name", graph.name);
    add("entry", options.entry.empty() ? graph.functions.front().name : options.entry);
    add("max_invocations", options.max_invocations);
    add("secrets", options.secrets);
    add("calls", options.calls);
    text_ += "[env]\n";
    for (const auto& [name, value] : options.env) add(name, value);
  }

  void add_function(const Graph::Function& function) {
    text_ += "[functions." + toml(function.name) + "]\n";
    add("symbol", function.symbol);
    add("scope", function.scope);
    add("constants", hexadecimal(function.constants));
    if (!function.sources.empty()) {
      add("source", std::vector<std::string>{function.sources.begin(), function.sources.end()});
    }
    add("sends", function.sends);
    add("timeout", function.timeout);
    add("attempts", function.attempts);
    add("backoff", function.backoff);
    add("max_concurrency", function.max_concurrency);
    add("concurrency", function.concurrency);
    add("serial", function.serial);
    add("rate", function.rate);
    add("on_failure", function.on_failure);
    add("side_effects", function.side_effects);
    add("reads", function.reads);
    add("writes", function.writes);
  }

  void add_trigger(const Graph::Trigger& trigger) {
    text_ += "[[triggers]]\n";
    add("bucket", trigger.bucket);
    add("kind", trigger.rule.kind_);
    add("run", trigger.run);
    add_settings(trigger.rule.settings_);
    if (const auto& rerun = trigger.rule.rerun_) {
      text_ +=
          "rerun = {source = " + toml(rerun->first) + ", after = " + toml(rerun->second) + "}\n";
    }
  }

  void add_connector(const std::string& table, const std::string& end_key,
                     const Graph::Connector& connector) {
    text_ += "[[" + table + "]]\n";
    add("kind", connector.kind);
    add(end_key, connector.end);
    add_settings(connector.settings);
  }

  void add_settings(const Settings& settings) {
    for (const auto& setting : settings.values) {
      std::visit([&](const auto& value) { add(setting.first, value); }, setting.second);
    }
  }

  template <class T>
  void add(const std::string& key, const T& value) {
    text_ += toml(key) + " = " + toml(value) + "\n";
  }
  template <class T>
  void add(const std::string& key, const std::optional<T>& value) {
    if (value) add(key, *value);
  }

  static std::string toml(bool flag) { return flag ? "true" : "false"; }
  static std::string toml(std::integral auto number) { return std::to_string(number); }

  static std::string toml(double number) {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    return {first,
            std::to_chars(first, first + digits.size(), number, std::chars_format::scientific).ptr};
  }

  static std::string toml(Duration duration) {
    const std::int64_t nanoseconds = duration.count();
    if (nanoseconds < 0) throw UsageError{"it has a negative duration"};
    const std::string decimals = std::to_string(1000 + nanoseconds % 1000).substr(1);
    return toml(std::to_string(nanoseconds / 1000) + "." + decimals + "us");
  }

  static std::string toml(const std::string& text) {
    std::string quoted = "\"";
    for (const char letter : text) {
      const bool is_plain = static_cast<unsigned char>(letter) >= ' ' && letter != '"' &&
                            letter != '\\' && letter != '\x7f';
      quoted += is_plain ? std::string{letter} : "\\u00" + hexadecimal({&letter, 1});
    }
    return quoted + '"';
  }

  static std::string toml(const std::vector<std::string>& texts) {
    std::string list = "[";
    for (const std::string& text : texts) list += toml(text) + ",";
    return list + "]";
  }

  static std::string hexadecimal(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789ABCDEF";
    std::string text;
    for (const char byte : bytes) {
      text += digits[static_cast<unsigned char>(byte) / 16];
      text += digits[static_cast<unsigned char>(byte) % 16];
    }
    return text;
  }

  std::string text_;
};

}  // namespace sakia::detail
