#include "server/program/config.hpp"

#include "core/file.hpp"
#include "core/machine.hpp"
#include "server/program/config_cluster.hpp"
#include "server/program/config_source.hpp"

#include <map>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t most_config_size = limits::mib;

LogFormat parse_log_format(std::string_view text) {
  if (text == "plain") return LogFormat::plain;
  if (text == "json") return LogFormat::json;
  throw UsageError{quote(text) + " is not a format; write plain or json"};
}

auto count_up_to(std::uint64_t most) {
  return [most](std::string_view text) { return parse_count(text, 1, most); };
}

class OptionSource final : public SettingSource {
 public:
  explicit OptionSource(const std::vector<std::string>& words) {
    if (words.size() % 2 != 0) throw UsageError{"start the server with: sakia serve"};
    for (std::size_t i = 0; i < words.size(); i += 2) values_[words[i]].push_back(words[i + 1]);
  }

  std::vector<std::string> all(const std::string& key) {
    const auto entry = values_.extract(option_for(key));
    if (!entry) return {};
    if (std::ranges::count(entry.mapped(), "") > 0) {
      throw UsageError{entry.key() + " must not be empty"};
    }
    return entry.mapped();
  }

  /// Refuses every option that was not read.
  void finish() const {
    if (!values_.empty()) throw UsageError{"unknown option " + quote(values_.begin()->first)};
  }

 private:
  static std::string option_for(std::string key) {
    std::ranges::replace(key, '_', '-');
    return "--" + key;
  }

  std::optional<std::string> find(const std::string& key) override {
    const std::vector<std::string> values = all(key);
    if (values.size() > 1) throw UsageError{option_for(key) + " is given more than once"};
    return values.empty() ? std::nullopt : std::optional{values.front()};
  }

  void refuse(const std::string& key, const std::string& fault) const override {
    throw UsageError{option_for(key) + ": " + fault};
  }

  std::map<std::string, std::vector<std::string>> values_;
};

/// The settings that are options too.
void read_common(SettingSource& source, const fs::path& folder, ServerConfig& config) {
  NodeOptions& node = config.service.node;
  source.read("listen", config.listen, parse_address);
  source.read("data_dir", node.data_folder, path_from(folder));
  source.read("executors", node.executors, count_up_to(limits::executors));
  source.read("shards", config.shards, count_up_to(limits::shards));
  source.read("store_size", node.store_size, size_within(64 * limits::kib, 8192 * limits::gib));
  source.read("spill_quota", node.spill_quota, size_within(0, 8192 * limits::gib));
  source.read("log_format", config.log_format, parse_log_format);
}

void read_limits(const TomlTable& table, ServerConfig& config) {
  TableSource source{table};
  HttpLimits& http = config.limits;
  source.read("body_size", http.body_size, size_within(1, 8192 * limits::gib));
  source.read("header_size", http.header_size, size_within(limits::kib, 16 * limits::mib));
  source.read("target_size", http.target_size, size_within(256, 16 * limits::mib));
  source.read("connections", http.connections, count_up_to(1'000'000));
  source.read("client_timeout", http.client_timeout, parse_timeout);
  source.read("idle_timeout", http.idle_timeout, parse_timeout);
  source.read("app_requests", config.service.app_requests, count_up_to(limits::active_requests));
  source.read("app_store_percent", config.service.node.app_percent, count_up_to(100));
  source.read("app_input_size", config.service.app_input_bytes, size_within(1, 8192 * limits::gib));
  source.read("late_quota", config.service.late_quota, size_within(0, 8192 * limits::gib));
  source.finish();
}

ServerConfig::Tls read_tls(const TomlTable& table, const fs::path& folder) {
  ServerConfig::Tls tls;
  TableSource source{table};
  source.read("certificate", tls.certificate, path_from(folder));
  source.read("key", tls.key, path_from(folder));
  source.finish();
  table.require({"certificate", "key"});
  return tls;
}

OriginUrl parse_origin(const std::string& url) {
  try {
    return OriginUrl::parse(url);
  } catch (const UsageError& error) {
    throw UsageError{"the origin " + quote(url) + " " + error.what()};
  }
}

template <class Parse>
auto read_list(const TomlTable& table, const std::string& key, Parse parse) {
  std::vector<std::string> texts;
  table.read(key, texts);
  std::vector<decltype(parse(std::string{}))> values;
  try {
    std::ranges::transform(texts, std::back_inserter(values), parse);
  } catch (const UsageError& error) {
    table.refuse(key, std::string{"is wrong: "} + error.what());
  }
  return values;
}

void read_edge(const TomlTable& table, const fs::path& folder, ServerConfig& config) {
  TableSource source{table};
  EdgeSettings& edge = config.edge;
  source.read("listen", config.edge_listen, parse_address);
  source.read("tls_listen", config.edge_tls_listen, parse_address);
  source.read("body_size", edge.body_size, size_within(1, 4 * limits::gib));
  source.read("timeout", edge.timeout, parse_timeout);
  source.read("app_connections", edge.app_connections, count_up_to(1'000'000));
  source.read("origin_ca_file", edge.origin_authority, path_from(folder));
  source.finish({"certificates", "origins", "trusted_proxies"});
  if (table.has("certificates") || config.edge_tls_listen) {
    table.require({"certificates", "tls_listen"});
    for (const TomlTable& one : table.tables("certificates", "this certificate")) {
      config.edge_certificates.push_back(read_tls(one, folder));
      config.sandbox.secrets.push_back(config.edge_certificates.back().key);
    }
    if (config.edge_certificates.empty()) table.refuse("certificates", "is empty");
  }
  edge.allows_public_origins = !table.has("origins");
  edge.allowed_origins = read_list(table, "origins", parse_origin);
  edge.trusted_proxies = read_list(table, "trusted_proxies", IpRange::parse);
}

void read_sandbox(const TomlTable& table, const fs::path& folder, SandboxSettings& sandbox) {
  TableSource source{table};
  source.read("memory", sandbox.memory, size_within(16 * limits::mib, 8192 * limits::gib));
  source.read("cpu_time", sandbox.cpu_time, parse_timeout);
  source.read("processes", sandbox.processes, count_up_to(1'000'000));
  source.finish({"network", "loopback", "read_only", "writable", "hidden"});
  for (auto [key, names] :
       {std::pair{"network", &sandbox.network}, {"loopback", &sandbox.loopback}}) {
    std::vector<std::string> apps;
    table.read(key, apps);
    *names = {apps.begin(), apps.end()};
  }
  for (auto [key, paths] : {std::pair{"read_only", &sandbox.read_only},
                            {"writable", &sandbox.writable},
                            {"hidden", &sandbox.secrets}}) {
    for (const fs::path& path : table.paths(key, folder)) {
      std::error_code error;
      const fs::path real = fs::canonical(path, error);
      if (error || !real.has_relative_path()) {
        table.refuse(key, "has " + quote(path.native()) + ": " +
                              (error ? error.message() : "name what lies below it"));
      }
      paths->push_back((path / "").lexically_normal().parent_path());
    }
  }
}

std::string text_of_config(const fs::path& file) {
  std::error_code unknown;
  if (const auto size = fs::file_size(file, unknown); !unknown && size > most_config_size) {
    throw UsageError{file.string() + " is larger than the limit of " +
                     format_size(most_config_size)};
  }
  try {
    return read_file(file);
  } catch (const Error& error) {
    throw UsageError{error.what()};
  }
}

enum class Audience { one_server, all_local_nodes };

void read_config_file(const fs::path& file, const std::string& text, Audience audience,
                      ServerConfig& config) {
  const toml::table root = parse_toml(text, file);
  const TomlTable table{root, file, "the settings"};
  const fs::path folder = fs::absolute(file).parent_path();
  TableSource source{table};
  read_common(source, folder, config);
  source.read("retention", config.service.retention, parse_timeout);
  source.read("default_timeout", config.service.default_timeout, parse_timeout);
  source.read("secret_key_file", config.secret_key_file, path_from(folder));
  source.read("drain_time", config.service.drain_time, parse_duration);
  source.read("sleep_after", config.service.node.sleep_after, parse_duration);
  source.read("snapshots", config.service.node.snapshots, count_up_to(1'000'000));
  source.finish({"plugins", "tls", "limits", "edge", "sandbox", "cluster"});
  config.service.plugins = table.paths("plugins", folder);
  if (table.has("tls")) config.tls = read_tls(table.table("tls", "[tls]", "[tls]"), folder);
  if (table.has("limits")) read_limits(table.table("limits", "[limits]", "[limits]"), config);
  if (table.has("edge")) read_edge(table.table("edge", "[edge]", "[edge]"), folder, config);
  if (table.has("sandbox")) {
    read_sandbox(table.table("sandbox", "[sandbox]", "[sandbox]"), folder, config.sandbox);
  }
  config.sandbox.secrets.push_back(file);
  if (config.tls) config.sandbox.secrets.push_back(config.tls->key);
  if (!table.has("cluster")) return;
  const TomlTable cluster = table.table("cluster", "[cluster]", "[cluster]");
  if (audience == Audience::one_server) {
    config.cluster = read_cluster(cluster, folder, config.sandbox.secrets);
  } else {
    check_cluster_tuning(cluster);
  }
}

SharedConfig read_for(Audience audience, const std::vector<std::string>& options) {
  ServerConfig config;
  OptionSource source{options};
  fs::path file;
  source.read("config", file, path_from({}));
  const std::string text = file.empty() ? "" : text_of_config(file);
  if (!file.empty()) read_config_file(file, text, audience, config);
  read_common(source, {}, config);
  source.read("edge_listen", config.edge_listen, parse_address);
  for (const std::string& url : source.all("allow_origin")) {
    config.edge.allowed_origins.push_back(parse_origin(url));
  }
  config.edge.apps_may_write_files = !config.sandbox.writable.empty();
  for (const std::string& plugin : source.all("plugin"))
    config.service.plugins.emplace_back(plugin);
  source.finish();
  config.service.shards = config.shards.value_or(default_shards());
  return {std::move(config), text};
}

}  // namespace

ServerConfig read_config(const std::vector<std::string>& options) {
  return read_for(Audience::one_server, options).config;
}

SharedConfig read_shared_config(const std::vector<std::string>& options) {
  return read_for(Audience::all_local_nodes, options);
}

}  // namespace sakia::impl
