#include "core/manifest.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <limits>
#include <system_error>
#include <utility>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

using Keys = std::vector<std::string>;

bool contains(const Keys& keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

/// One table of the manifest. Its errors give file, line and key.
class Table {
 public:
  Table(const toml::table& table, const std::string& file, std::string subject)
      : table_{table}, subject_{std::move(subject)} {
    origin_.file = file;
    origin_.line = std::max<std::uint32_t>(table.source().begin.line, 1);
    std::vector<std::pair<toml::source_position, std::string>> written;
    for (const auto& [key, value] : table) {
      written.emplace_back(key.source().begin, key.str());
      origin_.key_lines.emplace(key.str(), key.source().begin.line);
    }
    std::sort(written.begin(), written.end());
    for (auto& entry : written) keys_.push_back(std::move(entry.second));
  }

  [[nodiscard]] const Origin& origin() const { return origin_; }
  /// In the order written.
  [[nodiscard]] const Keys& keys() const { return keys_; }
  [[nodiscard]] bool has(const std::string& key) const { return table_.contains(key); }
  [[nodiscard]] bool is_table(const std::string& key) const { return node(key).is_table(); }

  [[noreturn]] void refuse_unknown(const std::string& key, const Keys& valid) const {
    throw UsageError{origin_.at(key) + "unknown key " + quote(key) + " in " + subject_ +
                     suggest(key, valid)};
  }

  /// Refuses every key but `valid`; those in `planned` with a message of their own.
  void allow(const Keys& valid, const Keys& planned = {}) const {
    for (const std::string& key : keys_) {
      if (contains(planned, key)) refuse(key, "is not supported yet");
      if (!contains(valid, key)) refuse_unknown(key, valid);
    }
  }

  void require(const Keys& needed) const {
    for (const std::string& key : needed) {
      if (has(key)) continue;
      for (const std::string& other : keys_) {
        if (resembles(other, key)) refuse_unknown(other, {key});
      }
      throw UsageError{origin_.at(key) + subject_ + " needs the key " + quote(key)};
    }
  }

  /// Leaves `value` as it is if the key is absent.
  template <class T>
  void read(const std::string& key, T& value) const {
    if (has(key)) convert(key, value);
  }

  template <class T>
  void read(const std::string& key, std::optional<T>& value) const {
    if (has(key)) convert(key, value.emplace());
  }

  [[nodiscard]] std::vector<fs::path> paths(const std::string& key, const fs::path& folder) const {
    if (!has(key)) return {};
    const auto* one = node(key).as_string();
    const char* form = "must be a path in quotes, or a list of them";
    std::vector<fs::path> paths;
    for (const std::string& name : one != nullptr ? Keys{one->get()} : texts(key, form)) {
      if (name.empty() || name.find('\0') != std::string::npos) refuse(key, form);
      paths.push_back(folder / name);
    }
    if (paths.empty()) refuse(key, "names no file");
    return paths;
  }

  [[nodiscard]] Settings::Value setting(const std::string& key) const {
    const toml::node& value = node(key);
    if (const auto* flag = value.as_boolean()) return flag->get();
    if (const auto* integer = value.as_integer()) return integer->get();
    if (const auto* number = value.as_floating_point()) return number->get();
    if (const auto* text = value.as_string()) return text->get();
    return texts(key, "must be text in quotes, a list of such, a number, true or false");
  }

  /// `form` shows how to write it.
  [[nodiscard]] Table table(const std::string& key, std::string subject,
                            const std::string& form) const {
    const auto* inner = node(key).as_table();
    if (inner == nullptr) refuse(key, "must be a table, such as " + form);
    return {*inner, origin_.file, std::move(subject)};
  }

  [[nodiscard]] std::vector<Table> tables(const std::string& key, const char* subject) const {
    const auto* list = node(key).as_array();
    if (list == nullptr || !(list->empty() || list->is_array_of_tables())) {
      refuse(key, "must be a list of tables; start each with [[" + key + "]]");
    }
    std::vector<Table> tables;
    for (const toml::node& item : *list)
      tables.emplace_back(*item.as_table(), origin_.file, subject);
    return tables;
  }

 private:
  [[nodiscard]] const toml::node& node(const std::string& key) const { return *table_.get(key); }

  [[noreturn]] void refuse(const std::string& key, const std::string& rule) const {
    throw UsageError{origin_.at(key) + quote(key) + " of " + subject_ + " " + rule};
  }

  template <class T>
  [[nodiscard]] T exactly(const std::string& key, const char* form) const {
    auto value = node(key).value_exact<T>();
    if (!value) refuse(key, form);
    return std::move(*value);
  }

  [[nodiscard]] Keys texts(const std::string& key, const char* form) const {
    const auto* list = node(key).as_array();
    if (list == nullptr) refuse(key, form);
    Keys texts;
    for (const toml::node& item : *list) {
      if (!item.is_string()) refuse(key, form);
      texts.push_back(item.as_string()->get());
    }
    return texts;
  }

  void convert(const std::string& key, std::string& value) const {
    value = exactly<std::string>(key, "must be text in quotes");
  }

  void convert(const std::string& key, bool& value) const {
    value = exactly<bool>(key, "must be true or false, without quotes");
  }

  void convert(const std::string& key, Keys& value) const {
    value = texts(key, R"(must be a list of texts in quotes, such as ["a", "b"])");
  }

  void convert(const std::string& key, Duration& value) const {
    const auto text = exactly<std::string>(key, R"(must be a duration in quotes, such as "2s")");
    try {
      value = parse_duration(text);
    } catch (const UsageError& error) {
      refuse(key, std::string{"is wrong: "} + error.what());
    }
  }

  template <std::unsigned_integral Count>
  void convert(const std::string& key, Count& value) const {
    const auto number = exactly<std::int64_t>(key, "must be a whole number, without quotes");
    if (number < 1) refuse(key, "must be at least 1");
    if (!std::in_range<Count>(number)) {
      refuse(key, "must be at most " + std::to_string(std::numeric_limits<Count>::max()));
    }
    value = static_cast<Count>(number);
  }

  const toml::table& table_;
  std::string subject_;
  Origin origin_;
  Keys keys_;
};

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

AppSpec read_app(const Table& table, const fs::path& folder) {
  table.allow({"name", "source", "entry", "flags", "libraries", "python", "max_invocations", "env",
               "functions", "triggers"},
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

/// toml++ recurses for each part of a dotted key, and sets no limit.
void refuse_endless_keys(std::string_view text, const std::string& file) {
  constexpr int most_dots = 1000;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (c == '\n' || c == ',' || c == '=') dots = 0;
    if (c == '.' && ++dots > most_dots) {
      throw UsageError{file + ":" + std::to_string(line) + ": a key or value has more than " +
                       std::to_string(most_dots) + " dots"};
    }
  }
}

toml::table parse(const std::string& text, const std::string& file) {
  refuse_endless_keys(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::string reason{error.description()};
    const bool other_encoding =
        text.find('\0') != std::string::npos || reason.find("utf-8") != std::string::npos;
    throw UsageError{file + ":" + std::to_string(error.source().begin.line) + ": not valid TOML: " +
                     reason + (other_encoding ? "; save the file as UTF-8" : "")};
  }
}

}  // namespace

AppSpec read_manifest(const fs::path& app) {
  std::error_code unused;
  const bool is_manifest = app.extension() == ".toml" && !fs::is_directory(app, unused);
  const fs::path file = is_manifest ? app : app / "sakia.toml";
  const toml::table root = parse(read_text(file), file);
  return read_app(Table{root, file, "the app"}, fs::canonical(fs::absolute(file).parent_path()));
}

}  // namespace sakia::impl
