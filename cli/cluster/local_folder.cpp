#include "cli/cluster/local_folder.hpp"

#include "core/file.hpp"
#include "core/folder_lock.hpp"
#include "core/token_text.hpp"
#include "core/toml_table.hpp"
#include "net/peer/certificates.hpp"

#include <sstream>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* stores_name = "stores";

toml::array texts_of(const std::vector<fs::path>& paths) {
  toml::array texts;
  for (const fs::path& path : paths) texts.push_back(fs::absolute(path).string());
  return texts;
}

toml::table table_of(const ServerConfig::Tls& tls) {
  return toml::table{{"certificate", tls.certificate.string()}, {"key", tls.key.string()}};
}

toml::table& table_in(toml::table& root, const char* key) {
  return *root.emplace<toml::table>(key).first->second.as_table();
}

/// The ports that the user has named are the first node's.
void add_first_ports(toml::table& root, const ServerConfig& config) {
  if (config.tls) root.insert("tls", table_of(*config.tls));
  toml::table& edge = table_in(root, "edge");
  if (config.edge_listen) edge.insert("listen", to_string(*config.edge_listen));
  if (!config.edge_tls_listen) return;
  edge.insert("tls_listen", to_string(*config.edge_tls_listen));
  toml::array certificates;
  for (const auto& tls : config.edge_certificates) certificates.push_back(table_of(tls));
  edge.insert("certificates", certificates);
}

/// The user's file, with the options in it, and its paths made absolute.
toml::table common_settings(const SharedConfig& shared, const fs::path& data_folder) {
  const ServerConfig& config = shared.config;
  const NodeOptions& node = config.service.node;
  toml::table root = toml::parse(shared.text);
  if (node.executors != 0) {
    root.insert_or_assign("executors", static_cast<std::int64_t>(node.executors));
  }
  if (config.shards) root.insert_or_assign("shards", std::int64_t{*config.shards});
  root.insert_or_assign("store_size", static_cast<std::int64_t>(node.store_size));
  root.insert_or_assign("spill_quota", static_cast<std::int64_t>(node.spill_quota));
  root.insert_or_assign("log_format", config.log_format == LogFormat::json ? "json" : "plain");
  if (!config.service.plugins.empty())
    root.insert_or_assign("plugins", texts_of(config.service.plugins));
  if (const fs::path& key = config.secret_key_file; !key.empty()) {
    root.insert_or_assign("secret_key_file", key.string());
  }
  root.erase("tls");
  if (toml::table* sandbox = root["sandbox"].as_table()) {
    // A node would hide only its own part of the data folder, and not the token or the keys.
    std::vector<fs::path> hidden = config.sandbox.secrets;
    hidden.push_back(data_folder);
    for (const auto& [key, paths] : {std::pair{"read_only", config.sandbox.read_only},
                                     {"writable", config.sandbox.writable},
                                     {"hidden", hidden}}) {
      if (!paths.empty()) sandbox->insert_or_assign(key, texts_of(paths));
    }
  }
  if (toml::table* edge = root["edge"].as_table()) {
    for (const char* key : {"listen", "tls_listen", "certificates"}) edge->erase(key);
    if (const auto& file = config.edge.origin_authority) {
      edge->insert_or_assign("origin_ca_file", file->string());
    }
  }
  return root;
}

}  // namespace

LocalFolder::LocalFolder(const fs::path& data_folder, std::span<const LocalPlace> places)
    : path_{fs::absolute(data_folder) / "cluster"} {
  std::error_code error;
  fs::create_directories(path_, error);
  if (!error) fs::permissions(path_, fs::perms::owner_all, error);
  if (error) throw Error{"cannot make the folder " + path_.string() + ": " + error.message()};
  lock_ = lock_data_folder(path_.parent_path());

  const fs::path password = path_ / "password";
  for (const fs::path& file : {password, path_.parent_path() / "token"}) ensure_token_file(file);
  std::vector<CertifiedNode> certified{{stores_name, {"127.0.0.1"}}};
  for (const LocalPlace& place : places) certified.push_back({place.node});
  fs::remove_all(path_ / "certs");
  make_certificates(path_ / "certs", certified);
  const NodeTlsFiles tls = tls_files_of(path_ / "certs", stores_name);
  access_ = {"root", parse_token(read_file(password), password),
             TlsFiles{tls.authority, tls.certificate, tls.key}};
}

fs::path LocalFolder::set_up_node(const LocalPlace& place, const SharedConfig& shared,
                                  const std::string& etcd, const std::string& postgres) const {
  fs::create_directory(path_ / place.node);
  fs::remove(path_ / place.node / "token");
  fs::create_symlink("../../token", path_ / place.node / "token");

  toml::table root = common_settings(shared, path_.parent_path());
  root.insert_or_assign("listen", to_string(place.listen));
  root.insert_or_assign("data_dir", place.node);
  if (place.is_first) add_first_ports(root, shared.config);
  toml::table& cluster = table_in(root, "cluster");
  cluster.insert("node", place.node);
  cluster.insert("tls", "certs");
  cluster.insert("etcd", toml::table{{"address", etcd},
                                     {"user", access_.user},
                                     {"password_file", "password"},
                                     {"tls", "certs"}});
  cluster.insert("postgres", postgres);

  std::ostringstream text;
  text << "# `sakia cluster up` writes this anew at each start.\n" << root << "\n";
  fs::path file = path_ / (place.node + ".toml");
  replace_file(file, text.str());
  return file;
}

}  // namespace sakia::impl
